"""A trace as lines for a person. They hold captured text as it is: a terminal needs `harmless`."""

from collections.abc import Iterator

from tracerig.present import digest
from tracerig.present.lineage import Lineage, counted
from tracerig.present.summary import Tally
from tracerig.present.text import cost_of, count_of, shortened, tally_of
from tracerig.tracefile.kinds.base import Line
from tracerig.tracefile.kinds.process import command_line, ending
from tracerig.tracefile.kinds.tool import BASES
from tracerig.tracefile.reader import Trace
from tracerig.tracefile.records import Action

WIDTH = 160
_INDENT = "  "
# What stands before an action's texts, at the top of the tree.
GUTTER = " " * 14
# A chain of execs can be thousands deep.
_DEEPEST = 16


def heading(trace: Trace, *, full: bool) -> Iterator[str]:
    run, summary = trace.run, Tally().add(trace).summary()
    yield f"{run.name}: {count_of(tally_of(trace))}, health {trace.health}"
    state = ending(run.returncode) or trace.state
    command = shortened(command_line(run.command), None if full else WIDTH)
    yield f"{command}  [{state}, {_seconds(trace.end_ns - run.start_ns)}]"
    totals = {"cost": cost_of(trace.calls()), "tokens": digest.tokens(summary), "time": digest.time(summary)}
    yield from (f"{label}: {text}" for label, text in totals.items() if text and summary.calls)
    if full:
        yield f"captured: {', '.join(run.captured)}"
    for diagnostic in trace.diagnostics:
        yield f"{'!' if diagnostic.degrades else '-'} {diagnostic}"


def outline(trace: Trace, *, full: bool) -> Iterator[str]:
    yield from heading(trace, full=full)
    yield ""
    folds = {} if full else Lineage(trace).housekeeping()
    hidden = {action.id for group in folds.values() for action in group}
    firsts = {min(group, key=lambda each: (each.start_ns, each.id)).id: group for group in folds.values()}
    pending = [(id, 0) for id in reversed(trace.children(None))]
    while pending:
        id, depth = pending.pop()
        if id in hidden and id not in firsts:
            continue
        action = trace.action(id)
        if id in firsts:
            said = f"housekeeping  {shortened(counted(firsts[id]), WIDTH)}  [--full lists them]"
            yield _stamped(said, action.start_ns - trace.run.start_ns, depth)
            continue
        line = action.detail.line(action, trace, full=full)
        yield from drawn(action, line, trace, None if full else WIDTH, depth)
        if not action.detail.covers_children:
            pending += ((child, depth + 1) for child in reversed(trace.children(id)))


def drawn(
    action: Action, line: Line, trace: Trace, width: int | None, depth: int, time_ns: int | None = None
) -> Iterator[str]:
    basis = BASES.get(action.role or "", "inferred") if action.inferred else ""
    notes = ", ".join(filter(None, (*line.notes, basis)))
    first = "  ".join(filter(None, (action.kind, shortened(line.head, width), notes and f"[{notes}]")))
    yield _stamped(first, (time_ns or action.start_ns) - trace.run.start_ns, depth)
    indent = GUTTER + _INDENT * min(depth, _DEEPEST)
    for label, text in line.texts:
        lines = [shortened(text, width)] if width else text.split("\n")
        if text:
            yield f"{indent}{label}: {lines[0]}"
            yield from (f"{indent}{_INDENT}| {line}" for line in lines[1:])


def _stamped(text: str, nanoseconds: int, depth: int) -> str:
    return f"{_seconds(nanoseconds):>10}  {_INDENT * min(depth, _DEEPEST)}{text}"


def _seconds(nanoseconds: int) -> str:
    return f"{nanoseconds / 1e9:.3f} s"
