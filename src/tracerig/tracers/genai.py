"""The evidence of a tracer that only sends spans. What the spans leave out stays out."""

from typing import Any

from tracerig.conventions import read_calls, read_export
from tracerig.model.evidence import Action, Evidence, Link


def from_spans(otlp: dict[str, Any], logs: dict[str, Any] | None = None) -> Evidence:
    spans, records, faults = read_export(otlp, logs)
    actions: list[Action] = []
    links: list[Link] = []
    for reported in read_calls(spans, records):
        call, *halves = reported.actions(reported.span.span_id)
        actions += [call, *halves]
        links += [Link(parent=call.id, child=half.id, role=f"llm.call.{half.kind[4:]}") for half in halves]
        faults += [f"in {reported.span}, {problem}" for problem in reported.problems]
    return Evidence(
        version=1,
        diagnostics=tuple(f"the spans do not follow the conventions: {fault}" for fault in faults),
        actions=tuple(actions),
        links=tuple(links),
        roots=tuple(action.id for action in actions if action.kind == "llm.call"),
        otlp=otlp,
        otlp_logs=logs,
    )
