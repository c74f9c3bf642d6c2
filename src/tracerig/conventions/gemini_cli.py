"""Gemini CLI's telemetry: an `llm_call` span for each call, and two GenAI events that hold its content."""

from collections.abc import Sequence

from msgspec.structs import replace

from tracerig.conventions import genai
from tracerig.conventions.otlp import Attributes, Record, Span
from tracerig.conventions.reported import Reported

_DETAILS = "gen_ai.client.inference.operation.details"
_ASKED = "gen_ai.input.messages"
# The span has these in the shapes of Gemini's API, and the events in those of the conventions.
_CONTENT = (_ASKED, "gen_ai.output.messages", "gen_ai.system_instructions")
_OWN = {
    "gen_ai.usage.cache_read.input_tokens": "cached_content_token_count",
    "gen_ai.usage.reasoning.output_tokens": "thoughts_token_count",
    "gen_ai.usage.total_tokens": "total_token_count",
    "http.status_code": "http.status_code",
}


def calls(spans: Sequence[Span], records: Sequence[Record]) -> list[Reported]:
    details = [each for each in records if each.name == _DETAILS]
    loose = [each.attributes for each in details if each.span is None]
    ends = [
        each.attributes
        for each in records
        if each.name in ("gemini_cli.api_response", "gemini_cli.api_error")
    ]

    def read(span: Span) -> Reported:
        events = [each.attributes for each in details if each.span == span.id]
        # The second event of a stream names no span, but repeats the request.
        if len(events) == 1 and (second := _like(events[0], _ASKED, loose)):
            loose.remove(second)
            events.append(second)
        ending = _like(events[-1], "event.timestamp", ends) if len(events) > 1 else {}
        own = {key: value for key, value in span.attributes.items() if key not in _CONTENT}
        logged = {key: value for each in events for key, value in each.items()}
        attributes = {key: ending.get(name) for key, name in _OWN.items()} | logged | own
        return replace(genai.read(span, attributes), kind=None)

    return [read(span) for span in spans if span.attributes.get("gen_ai.operation.name") == "llm_call"]


def _like(event: Attributes, key: str, others: list[Attributes]) -> Attributes:
    return next((each for each in others if each.get(key) == event.get(key)), {})
