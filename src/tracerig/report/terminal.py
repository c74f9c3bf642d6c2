"""Results as they arrive, on a terminal or in a log."""

from rich.console import Console
from rich.text import Text

from tracerig.model.result import Result
from tracerig.report.text import explain, label, printable, unreported

_COLOURS = {"pass": "green", "fail": "red", "error": "red", "known": "yellow", "skipped": "yellow"}
_MARKS = {"pass": "", "fail": "!", "error": "!", "skipped": "-", "unsupported": "-", "not judged": "?"}


def render(result: Result, width: int) -> Text:
    """A line for the case, with `width` columns for its name, then its runs and whatever went wrong."""
    word = label(result)
    text = Text.assemble(
        (f"{word.upper():<7} ", f"bold {_COLOURS.get(word, 'dim')}"),
        printable(f"{result.case:<{width}} {result.seconds:5.1f} s "),
    )
    if result.verdict in ("pass", "fail"):
        for check in result.checks:
            text.append(f" {_MARKS[check.verdict]}{check.name}", _COLOURS.get(check.verdict, "dim"))
    if len(result.runs) > 1:
        names = (run.name + ("" if run.verdict == "pass" else f" ({run.verdict})") for run in result.runs)
        text.append(printable(f"\n        runs: {', '.join(names)}"), "dim")
    for note in *result.notes, *unreported(result):
        text.append(f"\n        {printable(note)}", "dim")
    for line in explain(result):
        text.append(f"\n        {line}")
    return text


def console(stderr: bool = False) -> Console:
    """It neither wraps lines, which would spoil commands and excerpts, nor reads markup in them."""
    return Console(stderr=stderr, soft_wrap=True, markup=False, highlight=False, emoji=False)
