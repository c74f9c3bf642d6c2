"""OpenInference's conventions: a span of the kind `LLM` for each call, with numbered attributes."""

from collections.abc import Iterator, Sequence

from tracerig.conventions import genai
from tracerig.conventions.otlp import Attributes, Record, Span
from tracerig.conventions.reported import Reported
from tracerig.conventions.shapes import numbered, parsed, table, tool_call, tool_result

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
    found = numbered(own, prefix)
    return [{"role": each.get("message.role", ""), "parts": [*_parts(each)]} for each in found] or None


def _parts(message: Attributes) -> Iterator[Attributes]:
    contents, text = numbered(message, "message.contents"), message.get("message.content")
    parts = [{"type": "text", "content": text}] if text is not None else []
    for each in contents:
        if (kind := each.get("message_content.type", "text")) in ("text", "reasoning"):
            parts.append({"type": kind, "content": each.get("message_content.text")})
        elif kind == "image":
            parts.append({"type": "uri", "uri": each.get("message_content.image.image.url")})
    if message.get("message.role") == "tool" or "message.tool_call_id" in message:
        yield tool_result(message.get("message.tool_call_id"), parts)
    else:
        yield from parts
    # A tool call may be among the contents too, which gives its place.
    for each in numbered(message, "message.tool_calls") or contents:
        call = [each.get(f"tool_call.{key}") for key in ("id", "function.name", "function.arguments")]
        if any(call):
            yield tool_call(*call)
