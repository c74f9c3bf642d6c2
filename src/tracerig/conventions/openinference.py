"""OpenInference's conventions: a span of the kind `LLM` for each call, with numbered attributes."""

from collections.abc import Sequence

from tracerig.conventions import genai
from tracerig.conventions.otlp import Attributes, Record, Span
from tracerig.conventions.reported import Reported
from tracerig.conventions.shapes import flat_message, numbered, parsed, table

_COUNTS = {
    "input_tokens": "prompt",
    "output_tokens": "completion",
    "total_tokens": "total",
    "cache_read.input_tokens": "prompt_details.cache_read",
    "cache_write.input_tokens": "prompt_details.cache_write",
    "reasoning.output_tokens": "completion_details.reasoning",
}


def calls(spans: Sequence[Span], _records: Sequence[Record]) -> list[Reported]:
    return [_read(span) for span in spans if span.attributes.get("openinference.span.kind") == "LLM"]


def _read(span: Span) -> Reported:
    own = span.attributes
    parameters, named = table(own.get("llm.invocation_parameters")), own.get("llm.model_name")
    asked = own.get("llm.request.model_name") or parameters.get("model")
    # `llm.model_name` is the model that was asked for until a reply names another.
    served = own.get("llm.response.model_name") or (named if asked and named != asked else None)
    tools = [parsed(each.get("tool.json_schema")) for each in numbered(own, "llm.tools")]
    attributes = {
        **{f"gen_ai.request.{name}": value for name, value in genai.settings_of(parameters).items()},
        **{f"gen_ai.usage.{name}": own.get(f"llm.token_count.{key}") for name, key in _COUNTS.items()},
        "gen_ai.request.model": asked or named,
        "gen_ai.request.choice.count": parameters.get("n"),
        "gen_ai.response.model": served,
        "gen_ai.response.finish_reasons": [own["llm.finish_reason"]] if "llm.finish_reason" in own else None,
        "gen_ai.tool.definitions": tools or None,
        "gen_ai.input.messages": _messages(own, "llm.input_messages"),
        "gen_ai.output.messages": _messages(own, "llm.output_messages"),
    }
    return genai.translated(span, attributes, either_model=not asked)


def _messages(own: Attributes, prefix: str) -> list[Attributes] | None:
    return [flat_message(each) for each in numbered(own, prefix)] or None
