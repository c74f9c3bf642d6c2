"""Where the GenAI conventions once had a call's content: in numbered attributes, or in an event a message."""

from collections.abc import Sequence
from typing import Any

from tracerig.conventions.otlp import Attributes, Record, Span
from tracerig.conventions.shapes import message, numbered, parsed, parts_or_text, table

_ROLES = {f"gen_ai.{role}.message": role for role in ("system", "user", "assistant", "tool")}
_CHOICE = "gen_ai.choice"


def content(span: Span, records: Sequence[Record]) -> Attributes:
    """The attributes that would hold it today. `records` are those that were made in the span."""
    # An event of a span has no body, so the body is JSON in an attribute, or its fields are attributes.
    events = [
        (each.name, table(each.attributes.get("gen_ai.event.content", each.attributes)))
        for each in span.events
    ]
    events += [(each.name, table(each.body)) for each in records]
    asked = [_of_event(_ROLES[name], body) for name, body in events if name in _ROLES]
    choices = [body for name, body in events if name == _CHOICE]
    answered = [_of_choice(body) for body in choices]
    found = {
        "gen_ai.input.messages": _with_content(asked) or _numbered(span, "gen_ai.prompt", "user"),
        "gen_ai.output.messages": _with_content(answered)
        or _numbered(span, "gen_ai.completion", "assistant"),
        "gen_ai.request.stream": span.attributes.get("llm.is_streaming"),
        "gen_ai.usage.total_tokens": span.attributes.get("llm.usage.total_tokens"),
        "gen_ai.tool.definitions": numbered(span.attributes, "llm.request.functions"),
    }
    return {key: value for key, value in found.items() if value not in (None, [])}


def _with_content(messages: list[Any]) -> list[Any]:
    """With the capture of content off, the events are still sent, and are empty."""
    return messages if any(each["parts"] for each in messages) else []


def _of_event(role: str, body: Attributes) -> Any:
    fields = {"content": body.get("content"), "tool_calls": parsed(body.get("tool_calls"))}
    return message(fields | {"role": body.get("role") or role, "tool_call_id": body.get("id")})


def _of_choice(body: Attributes) -> Any:
    # Some wrote the tool calls beside the message.
    said = {"tool_calls": body.get("tool_calls")} | table(body.get("message"))
    return _of_event("assistant", said) | {"finish_reason": body.get("finish_reason")}


def _numbered(span: Span, prefix: str, role: str) -> list[Any]:
    return [_of_attributes(each, role) for each in numbered(span.attributes, prefix)]


def _of_attributes(own: Attributes, role: str) -> Any:
    held = parts_or_text(own.get("content"))
    # Anthropic's tool calls are among the parts too.
    among = [table(part).get("id") for part in held] if isinstance(held, list) else []
    calls = [each for each in numbered(own, "tool_calls") if each.get("id", "") not in among]
    said = {
        "role": own.get("role") or role,
        "content": held,
        "reasoning": own.get("reasoning"),
        "tool_call_id": own.get("tool_call_id"),
        "tool_calls": [{"id": each.get("id"), "function": each} for each in calls],
    }
    if said["role"] == "thinking":
        said = {"role": "assistant", "reasoning": held}
    return message(said) | {"finish_reason": own.get("finish_reason")}
