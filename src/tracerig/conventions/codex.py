"""Codex's telemetry: the spans of its own functions, and log records. No request is in them."""

from collections import defaultdict
from collections.abc import Sequence

from tracerig.conventions import genai
from tracerig.conventions.otlp import Attributes, Record, Span
from tracerig.conventions.reported import Reported
from tracerig.conventions.shapes import tool_call

# One attempt to get a reply, with the running of the tools that it asks for.
_CALL = "try_run_sampling_request"
_COUNTS = {
    "gen_ai.usage.reasoning.output_tokens": "codex.usage.reasoning_output_tokens",
    "gen_ai.usage.total_tokens": "codex.usage.total_tokens",
}


def calls(spans: Sequence[Span], records: Sequence[Record]) -> list[Reported]:
    children, logged = defaultdict(list), defaultdict(list)
    for span in spans:
        children[span.parent].append(span)
    for record in records:
        logged[record.span].append(record)

    def read(span: Span) -> Reported:
        under = [span]
        for each in under:
            # Taken out, so that parents that go round in a circle are followed once.
            under += children.pop(each.id, [])
        within = sorted((record for each in under for record in logged[each.id]), key=lambda r: r.time_ns)
        return _read(span, under, [record.attributes for record in within])

    return [read(span) for span in spans if span.name == _CALL and span.scope.startswith("codex")]


def _read(span: Span, under: list[Span], events: list[Attributes]) -> Reported:
    counted = next((each.attributes for each in under if "gen_ai.usage.input_tokens" in each.attributes), {})
    attributes = counted | {key: counted.get(own) for key, own in _COUNTS.items()}
    attributes["gen_ai.request.model"] = span.attributes.get("model")
    parts = []
    for event in events:
        match event.get("event.name"):
            case "codex.api_request":
                # It is written as a number or as a string.
                status = str(event.get("http.response.status_code"))
                attributes["http.response.status_code"] = int(status) if status.isdecimal() else None
            case "codex.agent_response":
                parts.append({"type": "text", "content": event.get("response")})
            case "codex.tool_result":
                parts.append(tool_call(event.get("call_id"), event.get("tool_name"), event.get("arguments")))
    attributes["gen_ai.output.messages"] = [{"role": "assistant", "parts": parts}] if parts else None
    return genai.translated(span, attributes, either_model=False)
