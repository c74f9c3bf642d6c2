"""The spans of tools, agents and HTTP requests that follow OpenTelemetry's conventions."""

from collections import Counter
from collections.abc import Iterator, Sequence
from urllib.parse import urlsplit

from tracerig.checks.calls.values import by_value
from tracerig.checks.circumstances import Clock
from tracerig.checks.comparison import Comparison
from tracerig.checks.failure import Failure
from tracerig.checks.spans.tree import Tree
from tracerig.checks.trial import Trial
from tracerig.conventions import Span
from tracerig.conventions.reported import Values, json_text


def operation(span: Span) -> object:
    return span.attributes.get("gen_ai.operation.name")


def of_tools(trial: Trial, spans: Sequence[Span]) -> Iterator[Failure]:
    """An agent may also run tools that no reply asked for, of which the ledger knows nothing."""
    asked = {
        tool.id: (tool, made) for made in trial.truth.made for tool in made.call.reply.tool_calls if tool.id
    }
    ran = [
        (span, span.attributes.get("gen_ai.tool.call.id"))
        for span in spans
        if operation(span) == "execute_tool"
    ]
    claimed = {str(given) for _, given in ran}
    unclaimed = {tool.name: key for key, (tool, _) in asked.items() if key not in claimed}
    for span, given in ran:
        named = span.attributes.get("gen_ai.tool.name")
        if given is None or not (key := str(given) if str(given) in asked else unclaimed.get(str(named))):
            continue
        into, holder, (tool, made) = Comparison(), str(span), asked[key]
        into.require(holder, "tool call id", key, given)
        into.offer(holder, "tool name", tool.name, named)
        if (arguments := span.attributes.get("gen_ai.tool.call.arguments")) is not None:
            into.require(holder, "tool arguments", by_value(tool.arguments), by_value(json_text(arguments)))
        clock = Clock(into, holder, (span.start_ns, span.end_ns))
        clock.within(trial.subject.window)
        clock.began_hearing(made.call.times)
        yield from (wrong.failure(made, made.call.index) for wrong in into.wrong)


def of_agents(trial: Trial, tree: Tree, calls: Sequence[Span]) -> Iterator[Failure]:
    """No call lies inside another, and none begins before the agent that makes it."""
    are_calls = {span.id for span in calls}
    first: dict[str, Span] = {}
    for call in sorted(calls, key=lambda span: span.start_ns):
        if call.parent in are_calls:
            yield Failure(f"{call} is under {tree.parent(call)}, which is another call", field="parent")
        for above in tree.ancestors(call):
            if first.setdefault(above.id, call) is not call:
                break
    for span in tree.spans:
        if operation(span) == "invoke_agent":
            clock = Clock(into := Comparison(), str(span), (span.start_ns, span.end_ns))
            clock.within(trial.subject.window)
            if below := first.get(span.id):
                clock.not_after("start", below.start_ns, f"that of {below}, which is under it")
            yield from (wrong.failure("an agent") for wrong in into.wrong)


def of_requests(trial: Trial, spans: Sequence[Span]) -> Iterator[Failure]:
    """Each HTTP client span that has the provider's port and a status is one of the ledger's exchanges."""
    connections = trial.truth.connections
    left = Counter((e.method, e.path.partition("?")[0], e.status) for c in connections for e in c.exchanges)
    for span in spans:
        values = Values(span.attributes)
        method, status = values.get(str, "http.request.method", "http.method"), values.http_status()
        try:
            url = urlsplit(values.get(str, "url.full", "http.url") or "")
            ours = url.port in trial.peers.provider_ports
        except ValueError:
            continue
        if span.kind == "CLIENT" and ours and method and status and not operation(span):
            left[line := (method, url.path, status)] -= 1
            if left[line] < 0:
                yield Failure(
                    f"{span} stands for no exchange in the ledger: {method} {url.path} got {status}"
                )
