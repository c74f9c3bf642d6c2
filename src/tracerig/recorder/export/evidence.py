"""A trace in the published evidence format."""

from tracerig.model import evidence
from tracerig.recorder.export import otlp
from tracerig.recorder.store.reader import Trace
from tracerig.recorder.store.records import Action, Exec, HttpMessage, LlmRequest, LlmResponse


def as_evidence(trace: Trace, *, content: bool) -> evidence.Evidence:
    """`content` is about the OTLP inside it. The rows and actions always have all that was said."""
    actions, roots = [], []
    for action in trace.actions():
        actions.append(_action(action))
        if action.parent is None:
            roots.append(str(action.id))
    rows = (
        evidence.Row(
            stream=str(row.stream),
            direction=row.direction,
            source=trace.streams[row.stream].source,
            library=trace.streams[row.stream].library,
            data=row.data,
            symbol=row.symbol,
            pid=row.pid,
            complete=not row.lost,
        )
        for row in trace.rows()
    )
    return evidence.Evidence(
        version=1,
        health=trace.health,
        diagnostics=tuple(map(str, trace.diagnostics)),
        rows=tuple(rows),
        actions=tuple(actions),
        links=tuple(
            evidence.Link(parent=str(link.parent), child=str(link.child), role=link.role)
            for link in trace.links()
        ),
        roots=tuple(roots),
        otlp=otlp.request(trace, list(otlp.spans(trace, content=content))),
    )


def _action(action: Action) -> evidence.Action:
    http = request = response = program = None
    match detail := action.detail:
        case HttpMessage():
            http = evidence.Http(
                direction=detail.direction, method=detail.method, path=detail.path, status=detail.status
            )
        case LlmRequest():
            request = evidence.Request(model=detail.model, body=detail.body, messages=detail.messages)
        case LlmResponse():
            response = detail.reply
        case Exec():
            program = evidence.Program(executable=detail.executable, argv=detail.argv)
    return evidence.Action(
        id=str(action.id),
        kind=action.kind,
        pid=action.pid,
        status=action.status,
        http=http,
        request=request,
        response=response,
        program=program,
    )
