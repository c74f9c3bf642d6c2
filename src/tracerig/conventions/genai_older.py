"""Where the GenAI conventions once had a call's content: whole, numbered, or in an event a message."""

from collections.abc import Iterator, Sequence
from typing import Any

from tracerig.conventions.otlp import Attributes, Record, Span
from tracerig.conventions.shapes import (
    conversation,
    flat_message,
    message,
    numbered,
    parsed,
    parts_or_text,
    table,
)

_ROLES = {f"gen_ai.{role}.message": role for role in ("system", "user", "assistant", "tool")}
_CHOICE = "gen_ai.choice"
PROMPT, _COMPLETION = FREE_IN_FORM = ("gen_ai.prompt", "gen_ai.completion")
# traceAI numbers its messages under today's names.
_ASKED, _ANSWERED = (PROMPT, "gen_ai.input.messages"), (_COMPLETION, "gen_ai.output.messages")


def is_content(key: str) -> bool:
    return key in (*_ROLES, _CHOICE) or f"{key}.".startswith(tuple(f"{name}." for name in _ASKED + _ANSWERED))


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
    own = dict(pair for name, body in events for pair in _as_attributes(name, body)) | span.attributes
    request, reply = table(own.get(PROMPT)), table(own.get(_COMPLETION))
    # An item of a reply has an id too, but only the whole has both.
    whole = reply if reply.keys() >= {"id", "model"} else {}
    found = {
        "gen_ai.request.model": request.get("model"),
        "gen_ai.response.model": whole.get("model"),
        "gen_ai.response.id": whole.get("id"),
        "gen_ai.input.messages": _with_content(asked) or _in_attributes(own, _ASKED, "user"),
        "gen_ai.output.messages": _with_content(answered) or _in_attributes(own, _ANSWERED, "assistant"),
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


def _as_attributes(name: str, body: Attributes) -> Iterator[tuple[str, Any]]:
    """What an event holds that a span might have had, such as the `role` of the event `gen_ai.prompt.0`."""
    half, _, number = name.rpartition(".")
    if half in FREE_IN_FORM and number.isdecimal():
        yield from ((f"{name}.{key.removeprefix(f'{half}.')}", value) for key, value in body.items())
    else:
        yield from ((key, value) for key, value in body.items() if key in FREE_IN_FORM)


def _in_attributes(own: Attributes, keys: tuple[str, str], role: str) -> list[Any] | None:
    found = numbered(own, keys[0]) or numbered(own, keys[1])
    return [_of_attributes(each, role) for each in found] or conversation(own.get(keys[0]), role)


def _of_attributes(own: Attributes, role: str) -> Any:
    if any(key.startswith("message.") for key in own):
        return flat_message({"message.role": role} | own)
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
