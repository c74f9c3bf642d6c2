"""LiteLLM's tracing, in its second version: GenAI spans whose messages are in the shapes of the APIs."""

from collections.abc import Sequence

from tracerig.conventions import genai
from tracerig.conventions.otlp import Record, Span
from tracerig.conventions.reported import Reported
from tracerig.conventions.shapes import message, parsed


def calls(spans: Sequence[Span], _records: Sequence[Record]) -> list[Reported]:
    return [
        _read(span) for span in spans if "litellm.call_type" in span.attributes and genai.is_inference(span)
    ]


def _read(span: Span) -> Reported:
    attributes = dict(span.attributes)
    for key in "gen_ai.input.messages", "gen_ai.output.messages":
        if isinstance(items := parsed(attributes.get(key)), list):
            # Those that have parts follow the conventions already.
            attributes[key] = [
                each if isinstance(each, dict) and "parts" in each else message(each) for each in items
            ]
    return genai.read(span, attributes)
