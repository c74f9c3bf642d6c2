"""Anthropic Messages."""

import hashlib
from collections.abc import Iterator
from typing import Any

from tracerig.model import conversation as said
from tracerig.model.llm import Api, ToolCall, Usage
from tracerig.provider.apis import base, framings, parts
from tracerig.provider.apis.base import Choice, Event, Json, Prompt, Turn

NAME: Api = "anthropic-messages"
FRAMING = framings.server_sent()
SNAPSHOT: str | None = "-20260115"
REQUEST_ID: str | None = "request-id"

_ERRORS = {
    401: "authentication_error",
    402: "billing_error",
    403: "permission_error",
    404: "not_found_error",
    413: "request_too_large",
    429: "rate_limit_error",
    503: "overloaded_error",
    504: "timeout_error",
    529: "overloaded_error",
}


def matches(path: str) -> bool:
    return path.endswith("/messages")


def response_id(turn: Turn) -> str:
    return f"msg_{turn.id}"


def read(body: Json, target: str) -> Prompt:
    turns = parts.system(body.get("system"), _part)
    for message in base.required_list(body, "messages"):
        turns.append(said.Turn(str(message.get("role")), parts.of(message.get("content"), _part)))
    form = base.member(base.member(body, "output_config"), "format") or base.member(body, "output_format")
    return Prompt(
        model=base.model_of(body),
        messages=parts.messages(turns),
        conversation=tuple(turns),
        tools=base.offered(base.objects(body.get("tools")), "input_schema"),
        stream=body.get("stream") is True,
        choice=_choice(base.member(body, "tool_choice")),
        schema=base.member(form, "schema") or None,
    )


def _choice(given: Json) -> Choice:
    kind, parallel = given.get("type"), given.get("disable_parallel_tool_use") is not True
    names = (str(given.get("name")),) if kind == "tool" else ()
    return Choice(
        "required" if kind in ("any", "tool") else "none" if kind == "none" else "auto", names, parallel
    )


def _part(block: Json) -> said.Part | None:
    match block.get("type"):
        case "thinking":
            return said.Reasoning(parts.string(block.get("thinking")) or "")
        case "tool_use":
            arguments = parts.json_text(block.get("input"))
            return said.ToolUse(str(block.get("name")), arguments, parts.string(block.get("id")))
        case "tool_result":
            return parts.result(block.get("content"), block.get("tool_use_id"))
        case "image" | "document":
            source = base.member(block, "source")
            if source.get("type") == "base64":
                return parts.inline(source.get("media_type"), source.get("data"))
            if source.get("type") == "text":
                return said.Media("text/plain", hashlib.sha256(str(source.get("data")).encode()).hexdigest())
            return parts.linked(source.get("url") or source.get("file_id"))
    return parts.text(block)


def events(turn: Turn) -> Iterator[Event]:
    start = _message(turn) | {"usage": _input_usage(turn) | {"output_tokens": 1}}
    yield _event("message_start", {"message": start}, usage=_counts(start["usage"]))
    yield _event("ping", {})
    for index, block in enumerate(_content(turn)):
        yield from _block_events(turn, index, block)
        yield _event("content_block_stop", {"index": index})
    reason = _stop_reason(turn)
    end = {"delta": {"stop_reason": reason, "stop_sequence": None}, "usage": _usage(turn)}
    yield _event("message_delta", end, usage=_counts(end["usage"]), finish_reason=reason)
    yield _event("message_stop", {})


def whole(turn: Turn, target: str) -> Json:
    ending = {"content": _content(turn), "stop_reason": _stop_reason(turn), "usage": _usage(turn)}
    return _message(turn) | ending


def error(status: int, message: str) -> Json:
    kind = _ERRORS.get(status, "invalid_request_error" if status < 500 else "api_error")
    return {"type": "error", "error": {"type": kind, "message": message}}


def error_event(turn: Turn, sent: int, status: int, message: str) -> Event:
    return Event(error(status, message), "error")


def _event(name: str, fields: Json, **adds: Any) -> Event:
    return Event({"type": name} | fields, name, **adds)


def _block_events(turn: Turn, index: int, block: Json) -> Iterator[Event]:
    def start(empty: Json, **adds: Any) -> Event:
        return _event("content_block_start", {"index": index, "content_block": block | empty}, **adds)

    def delta(kind: str, fields: Json, **adds: Any) -> Event:
        return _event("content_block_delta", {"index": index, "delta": {"type": kind} | fields}, **adds)

    if block["type"] == "thinking":
        yield start({"thinking": "", "signature": ""})
        for piece in turn.reasoning:
            yield delta("thinking_delta", {"thinking": piece}, reasoning=piece)
        yield delta("signature_delta", {"signature": block["signature"]})
    elif block["type"] == "tool_use":
        tool = next(each for each in turn.tools if block["id"] == f"toolu_{each.id}")
        yield start({"input": {}}, tool=ToolCall(block["id"], tool.name, ""))
        for piece in tool.deltas:
            yield delta(
                "input_json_delta", {"partial_json": piece}, tool=ToolCall(block["id"], tool.name, piece)
            )
    else:
        yield start({"text": ""})
        for piece in turn.text:
            yield delta("text_delta", {"text": piece}, text=piece)


def _content(turn: Turn) -> list[Json]:
    blocks: list[Json] = []
    if turn.reasoning:
        blocks.append({"type": "thinking", "thinking": "".join(turn.reasoning), "signature": turn.id})
    if turn.text or not turn.tools:
        blocks.append({"type": "text", "text": "".join(turn.text)})
    for tool in turn.tools:
        blocks.append(
            {"type": "tool_use", "id": f"toolu_{tool.id}", "name": tool.name, "input": tool.as_object}
        )
    return blocks


def _message(turn: Turn) -> Json:
    return {
        "id": response_id(turn),
        "type": "message",
        "role": "assistant",
        "model": turn.model(SNAPSHOT),
        "content": [],
        "stop_reason": None,
        "stop_sequence": None,
    }


def _stop_reason(turn: Turn) -> str:
    return "tool_use" if turn.tools else "end_turn"


def _counts(sent: Json) -> Usage:
    read, written = sent["cache_read_input_tokens"], sent["cache_creation_input_tokens"]
    thinking = base.member(sent, "output_tokens_details").get("thinking_tokens")
    return Usage(sent["input_tokens"] + read + written, sent["output_tokens"], read, written, thinking)


def _input_usage(turn: Turn) -> Json:
    # Here `input_tokens` leaves out what was read from the cache and what was written to it.
    tokens = turn.tokens
    return {
        "input_tokens": tokens.input - tokens.cached,
        "cache_creation_input_tokens": tokens.written,
        "cache_read_input_tokens": tokens.cached - tokens.written,
    }


def _usage(turn: Turn) -> Json:
    details = {"output_tokens_details": {"thinking_tokens": turn.tokens.reasoning}} if turn.faithful else {}
    return _input_usage(turn) | {"output_tokens": turn.tokens.output} | details
