"""Spans that follow OpenTelemetry's GenAI conventions, in the evidence's words.

A client span is one call with its request and its response. What the span leaves out stays out.
"""

from collections.abc import Iterator
from typing import Any

import msgspec
from msgspec import Struct

from tracerig.model.evidence import Action, Evidence, Link, Request
from tracerig.model.llm import Message, Outcome, Reply, ToolCall, Usage

_INFERENCE = ("chat", "generate_content", "text_completion")
_CLIENT = (3, "SPAN_KIND_CLIENT")
_ERROR = (2, "STATUS_CODE_ERROR")


class _Part(Struct):
    type: str
    content: Any = None
    id: str | None = None
    name: str = ""
    arguments: Any = None


class _Message(Struct):
    role: str
    parts: list[_Part] = []
    finish_reason: str | None = None


class _Attributes(Struct, kw_only=True):
    model: str | None = msgspec.field(name="gen_ai.request.model", default=None)
    system: list[_Part] = msgspec.field(name="gen_ai.system_instructions", default_factory=list)
    asked: list[_Message] = msgspec.field(name="gen_ai.input.messages", default_factory=list)
    answered: list[_Message] = msgspec.field(name="gen_ai.output.messages", default_factory=list)
    input_tokens: int | None = msgspec.field(name="gen_ai.usage.input_tokens", default=None)
    output_tokens: int | None = msgspec.field(name="gen_ai.usage.output_tokens", default=None)


def from_spans(otlp: dict[str, Any]) -> Evidence:
    actions: list[Action] = []
    links: list[Link] = []
    diagnostics = []
    try:
        for span in _spans(otlp):
            if found := _actions(span):
                call, *halves = found
                actions += found
                links += [
                    Link(parent=call.id, child=half.id, role=f"llm.call.{half.kind[4:]}") for half in halves
                ]
    # The spans come from outside in any shape, and it is for the checks to fail them.
    except (AttributeError, KeyError, TypeError, ValueError, msgspec.DecodeError) as error:
        diagnostics.append(f"the spans do not follow the GenAI conventions: {error!r}")
    return Evidence(
        version=1,
        diagnostics=tuple(diagnostics),
        actions=tuple(actions),
        links=tuple(links),
        roots=tuple(action.id for action in actions if action.kind == "llm.call"),
        otlp=otlp,
    )


def _spans(otlp: dict[str, Any]) -> Iterator[dict[str, Any]]:
    for resource in otlp["resourceSpans"]:
        for scope in resource.get("scopeSpans", ()):
            yield from scope.get("spans", ())


def _actions(span: dict[str, Any]) -> list[Action]:
    values = _table(span.get("attributes", []))
    if span.get("kind") not in _CLIENT or values.get("gen_ai.operation.name") not in _INFERENCE:
        return []
    # Where an SDK has no structured attributes, content is JSON in a string.
    for key in ("gen_ai.system_instructions", "gen_ai.input.messages", "gen_ai.output.messages"):
        if isinstance(values.get(key), str):
            values[key] = msgspec.json.decode(values[key])
    said = msgspec.convert(values, _Attributes)
    asked = [_Message("system", said.system), *said.asked] if said.system else said.asked
    request = Request(model=said.model, messages=tuple(Message(m.role, _text(m, "text")) for m in asked))
    status: Outcome = "error" if span.get("status", {}).get("code") in _ERROR else "success"
    name = span["spanId"]
    return [
        Action(id=str(name), kind="llm.call", status=status),
        Action(id=f"{name}.request", kind="llm.request", request=request),
        Action(id=f"{name}.response", kind="llm.response", status=status, response=_reply(said)),
    ]


def _reply(said: _Attributes) -> Reply:
    first = next(iter(said.answered), _Message("assistant"))
    return Reply(
        text=_text(first, "text"),
        reasoning=_text(first, "reasoning"),
        tool_calls=tuple(
            ToolCall(part.id, part.name, _json_text(part.arguments))
            for part in first.parts
            if part.type == "tool_call"
        ),
        usage=Usage(said.input_tokens, said.output_tokens),
        finish_reason=first.finish_reason,
    )


def _text(message: _Message, kind: str) -> str:
    return "".join(part.content or "" for part in message.parts if part.type == kind)


def _json_text(value: Any) -> str:
    return value if isinstance(value, str) else msgspec.json.encode(value).decode()


def _table(pairs: list[dict[str, Any]]) -> dict[str, Any]:
    return {pair["key"]: _value(pair.get("value", {})) for pair in pairs}


def _value(boxed: dict[str, Any]) -> Any:
    match boxed:
        case {"intValue": number}:
            return int(number)
        case {"arrayValue": array}:
            return [_value(item) for item in array.get("values", ())]
        case {"kvlistValue": table}:
            return _table(table.get("values", []))
    return next(iter(boxed.values()), None)
