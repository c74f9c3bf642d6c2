"""report.html: one file, with nothing fetched."""

import base64
import functools
import hashlib
import shlex
from itertools import takewhile
from urllib.parse import quote

import jinja2

from tracerig.model.result import Difference, Result, Results, RunResult
from tracerig.report import board
from tracerig.report.text import printable, tally

# The page's only script. It works without it, but for the Escape key.
_SCRIPT = (
    'addEventListener("keydown", e => e.key == "Escape" && document.querySelector(":target .close")?.click())'
)


def page(results: Results) -> str:
    columns, lines = board.board(results)
    digest = base64.b64encode(hashlib.sha256(_SCRIPT.encode()).digest()).decode()
    html = _template().render(
        results=results, columns=columns, lines=lines, tally=tally(results), script=_SCRIPT, digest=digest
    )
    return printable(html)


def _pieces(difference: Difference) -> list[tuple[str, str, str]]:
    """Each excerpt as what the two share before they differ, what differs, and what they share after."""
    start, texts = difference.column or 0, (difference.expected, difference.seen)
    backwards = zip(*(reversed(text[start:]) for text in texts), strict=False)
    shared = sum(1 for _ in takewhile(lambda pair: pair[0] == pair[1], backwards))
    return [(text[:start], text[start : len(text) - shared], text[len(text) - shared :]) for text in texts]


def _link(result: Result, *names: str) -> str:
    return quote("/".join([result.folder, *names]), errors="surrogateescape")


def _repeat(result: Result, run: RunResult) -> str:
    words = [word for word in shlex.split(result.repeat) if not word.startswith("--run=")]
    return shlex.join([*words, f"--run={run.name}"]) if len(result.runs) > 1 else result.repeat


@functools.cache
def _template() -> jinja2.Template:
    environment = jinja2.Environment(
        loader=jinja2.PackageLoader(__package__, "."),
        autoescape=True,
        undefined=jinja2.StrictUndefined,
        trim_blocks=True,
        lstrip_blocks=True,
    )
    environment.filters["css"] = lambda word: word.replace(" ", "-")
    environment.globals.update(board=board, pieces=_pieces, link=_link, repeat=_repeat)
    return environment.get_template("page.html")
