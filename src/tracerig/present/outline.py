"""A trace as lines for a person. They hold captured text as it is: a terminal needs `harmless`."""

from collections.abc import Iterator

from tracerig.present.text import cost_of, count_of, tally_of
from tracerig.tracefile.kinds.base import Line
from tracerig.tracefile.kinds.process import command_line, ending
from tracerig.tracefile.reader import Trace

_WIDTH = 160
_INDENT = "  "
# A chain of execs can be thousands deep.
_DEEPEST = 16


def outline(trace: Trace, *, full: bool) -> Iterator[str]:
    run = trace.run
    width = None if full else _WIDTH
    yield f"{run.name}: {count_of(tally_of(trace))}, health {trace.health}"
    state = ending(run.returncode) or trace.state
    yield f"{_shorten(command_line(run.command), width)}  [{state}, {_seconds(trace.end_ns - run.start_ns)}]"
    if cost := cost_of(trace.calls()):
        yield f"cost: {cost}"
    if full:
        yield f"captured: {', '.join(run.captured)}"
    for diagnostic in trace.diagnostics:
        yield f"{'!' if diagnostic.degrades else '-'} {diagnostic}"
    yield ""
    pending = [(id, 0) for id in reversed(trace.children(None))]
    while pending:
        id, depth = pending.pop()
        action = trace.action(id)
        indent = _INDENT * min(depth, _DEEPEST)
        first, *rest = _lines(action.detail.line(action, trace, full=full), width)
        yield f"{_seconds(action.start_ns - run.start_ns):>10}  {indent}{action.kind}  {first}".rstrip()
        yield from (f"{'':10}  {indent}{_INDENT}{line}" for line in rest)
        if not action.detail.covers_children:
            pending += ((child, depth + 1) for child in reversed(trace.children(id)))


def _lines(line: Line, width: int | None) -> Iterator[str]:
    notes = ", ".join(filter(None, line.notes))
    yield "  ".join(filter(None, (_shorten(line.head, width), notes and f"[{notes}]")))
    for label, text in line.texts:
        lines = [_shorten(text, width)] if width else text.split("\n")
        if text:
            yield f"{label}: {lines[0]}"
            yield from (f"{_INDENT}| {line}" for line in lines[1:])


def _shorten(text: str, width: int | None) -> str:
    return text if width is None or len(text) <= width else f"{text[:width]}..."


def _seconds(nanoseconds: int) -> str:
    return f"{nanoseconds / 1e9:.3f} s"
