"""report.html: one file, with no script and nothing fetched."""

import functools

import jinja2

from tracerig.model.result import Results
from tracerig.report.board import board
from tracerig.report.text import label, printable, tally


def page(results: Results) -> str:
    columns, lines = board(results)
    html = _template().render(
        results=results, columns=columns, lines=lines, tally=tally(results), label=label
    )
    return printable(html)


@functools.cache
def _template() -> jinja2.Template:
    environment = jinja2.Environment(
        loader=jinja2.PackageLoader(__package__, "."),
        autoescape=True,
        undefined=jinja2.StrictUndefined,
        trim_blocks=True,
        lstrip_blocks=True,
    )
    return environment.get_template("page.html")
