"""Langfuse's attributes: a span of the type `generation` for each call, with the API's own JSON in them."""

from collections.abc import Sequence
from typing import Any

from msgspec.structs import replace

from tracerig.conventions import genai
from tracerig.conventions.otlp import Attributes, Record, Span
from tracerig.conventions.reported import Reported
from tracerig.conventions.shapes import conversation, table

_PREFIX = "langfuse.observation."


def calls(spans: Sequence[Span], _records: Sequence[Record]) -> list[Reported]:
    return [_read(span) for span in spans if span.attributes.get(f"{_PREFIX}type") == "generation"]


def _read(span: Span) -> Reported:
    own = {key.removeprefix(_PREFIX): value for key, value in span.attributes.items()}
    settings = genai.settings_of(table(own.get("model.parameters")))
    reason = own.get("metadata.finish_reason") or own.get("metadata.status")
    attributes = {
        # A limit that the request left out is written as "Infinity".
        **{f"gen_ai.request.{name}": value for name, value in settings.items() if value != "Infinity"},
        **{f"gen_ai.usage.{name}": count for name, count in _counts(table(own.get("usage_details"))).items()},
        "gen_ai.request.model": own.get("model.name"),
        "gen_ai.response.id": _word(own.get("metadata.id")),
        # Of a Responses stream it keeps the last status, which is this until the reply ends.
        "gen_ai.response.finish_reasons": [word]
        if (word := _word(reason)) not in (None, "in_progress")
        else None,
        "gen_ai.tool.definitions": table(own.get("input")).get("tools"),
        "gen_ai.input.messages": conversation(own.get("input"), "user"),
        "gen_ai.output.messages": conversation(own.get("output"), "assistant"),
    }
    failed = span.failed or own.get("level") == "ERROR"
    return genai.translated(replace(span, failed=failed), attributes, either_model=True)


def _word(value: Any) -> Any:
    """A value of the metadata is JSON in some releases, and plain in others."""
    return value.strip('"') if isinstance(value, str) else value


def _counts(usage: Attributes) -> Attributes:
    """Under the names of either of OpenAI's APIs, or under Langfuse's own."""

    def first(*keys: str) -> Any:
        return next((usage[key] for key in keys if usage.get(key) is not None), None)

    read = table(first("prompt_tokens_details", "input_tokens_details"))
    written = table(first("completion_tokens_details", "output_tokens_details"))
    return {
        "input_tokens": first("prompt_tokens", "input_tokens", "input"),
        "output_tokens": first("completion_tokens", "output_tokens", "output"),
        "total_tokens": first("total_tokens", "total"),
        "cache_read.input_tokens": read.get("cached_tokens"),
        "cache_write.input_tokens": read.get("cache_write_tokens"),
        "reasoning.output_tokens": written.get("reasoning_tokens"),
    }
