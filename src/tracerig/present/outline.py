"""A trace as lines for a person. They hold captured text as it is: a terminal needs `harmless`."""

from collections.abc import Iterator

from tracerig.present.text import command_line, count_of, ending, tally_of, title
from tracerig.tracefile.reader import Trace
from tracerig.tracefile.records import Action, Call, Exec, HttpMessage, Invocation, LlmCall

_WIDTH = 160
_INDENT = "  "
# A chain of execs can be thousands deep.
_DEEPEST = 16


def outline(trace: Trace, *, full: bool) -> Iterator[str]:
    run = trace.run
    width = None if full else _WIDTH
    yield f"{run.name}: {count_of(tally_of(trace.calls()))}, health {trace.health}"
    state = trace.state if run.returncode is None else ending(run.returncode)
    yield f"{_shorten(command_line(run.command), width)}  [{state}, {_seconds(trace.end_ns - run.start_ns)}]"
    for diagnostic in trace.diagnostics:
        yield f"{'!' if diagnostic.degrades else '-'} {diagnostic}"
    yield ""
    pending = [(id, 0) for id in reversed(trace.children(None))]
    while pending:
        id, depth = pending.pop()
        action = trace.action(id)
        indent = _INDENT * min(depth, _DEEPEST)
        first, *rest = _lines(trace, action, width)
        yield f"{_seconds(action.start_ns - run.start_ns):>10}  {indent}{action.kind}  {first}"
        yield from (f"{'':10}  {indent}{_INDENT}{line}" for line in rest)
        if not isinstance(action.detail, LlmCall):  # its lines already tell of its request and response
            pending += ((child, depth + 1) for child in reversed(trace.children(id)))


def _lines(trace: Trace, action: Action, width: int | None) -> Iterator[str]:
    match detail := action.detail:
        case Invocation():
            yield f"{title(action)}  [pid {action.pid}]"
        case Exec():
            end = "" if detail.returncode is None else f", {ending(detail.returncode)}"
            yield f"{_shorten(command_line(detail.argv), width)}  [pid {action.pid}{end}]"
        case HttpMessage():
            facts = filter(None, (detail.authority, f"{detail.body_size} bytes", detail.problem))
            yield f"{_shorten(title(action), width)}  [{', '.join(facts)}]"
        case LlmCall():
            yield from _call_lines(trace, trace.call(action), width)


def _call_lines(trace: Trace, call: Call, width: int | None) -> Iterator[str]:
    unanswered = "no response" if call.end_ns else "still open"
    facts = [call.api, call.library, f"HTTP {call.http_status}" if call.http_status else unanswered]
    tokens = {"in": call.usage.input_tokens, "out": call.usage.output_tokens}
    facts += (f"{count} {way}" for way, count in tokens.items() if count is not None)
    if call.end_ns:
        facts.append(_seconds(call.end_ns - call.start_ns))
    yield f"{call.model or '?'}  {'prewarm' if call.prewarm else call.status}  [{', '.join(facts)}]"
    said = [(message.role, message.text) for message in trace.request(call).messages]
    if width:  # only what is new in this call
        said = [(role, text) for role, text in said if role not in ("system", "developer")][-1:]
    said += [("reasoning", call.reasoning), ("reply", call.text)]
    said += [("tool call", f"{tool.name} {tool.arguments}") for tool in call.tool_calls]
    for label, text in [*said, ("problem", call.reason)]:
        lines = [_shorten(text, width)] if width else text.split("\n")
        if text:
            yield f"{label}: {lines[0]}"
            yield from (f"{_INDENT}| {line}" for line in lines[1:])


def _shorten(text: str, width: int | None) -> str:
    return text if width is None or len(text) <= width else f"{text[:width]}..."


def _seconds(nanoseconds: int) -> str:
    return f"{nanoseconds / 1e9:.3f} s"
