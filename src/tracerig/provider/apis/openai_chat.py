"""OpenAI Chat Completions, with reasoning in `reasoning_content` as compatible providers send it."""

from collections.abc import Iterator

import msgspec

from tracerig.model import conversation as said
from tracerig.model.llm import Api, Message, ToolCall, Usage
from tracerig.provider.apis import base, framings, parts
from tracerig.provider.apis.base import Choice, Event, Json, Prompt, ToolUse, Turn

NAME: Api = "openai-chat"
FRAMING = framings.server_sent()
SNAPSHOT: str | None = "-2026-01-15"
REQUEST_ID: str | None = "x-request-id"

_ERRORS = {
    401: ("invalid_request_error", "invalid_api_key"),
    404: ("invalid_request_error", "model_not_found"),
    429: ("requests", "rate_limit_exceeded"),
    503: ("service_unavailable_error", "server_is_overloaded"),
}


def matches(path: str) -> bool:
    return path.endswith("/chat/completions")


def response_id(turn: Turn) -> str:
    return f"chatcmpl-{turn.id}"


def read(body: Json, target: str) -> Prompt:
    tools = map(_flat, base.objects(body.get("tools")))
    options = base.member(body, "stream_options")
    return Prompt(
        model=base.model_of(body),
        messages=tuple(
            Message(str(message.get("role")), base.text_of(message.get("content")))
            for message in base.required_list(body, "messages")
        ),
        conversation=tuple(map(_turn, base.required_list(body, "messages"))),
        tools=base.offered(tools, "parameters"),
        stream=body.get("stream") is True,
        choice=read_choice(body),
        schema=read_format(_flat(base.member(body, "response_format"))),
        wants_usage=body.get("stream") is not True or options.get("include_usage") is True,
    )


def _flat(typed: Json) -> Json:
    """Chat keeps a thing's fields under the name of its type. Responses has them beside the type."""
    return typed | base.member(typed, str(typed.get("type", "function")))


def read_choice(body: Json) -> Choice:
    given, parallel = body.get("tool_choice"), body.get("parallel_tool_calls") is not False
    if not isinstance(given, dict):
        return Choice(given if given in ("none", "required") else "auto", (), parallel)
    listed = base.objects(_flat(given).get("tools")) or [given]
    names = tuple(str(_flat(tool).get("name", tool.get("type"))) for tool in listed)
    return Choice("auto" if _flat(given).get("mode") == "auto" else "required", names, parallel)


def read_format(form: Json) -> Json | None:
    is_json = form.get("type") in ("json_schema", "json_object")
    return base.member(form, "schema") or base.ANY_OBJECT if is_json else None


def _turn(message: Json) -> said.Turn:
    role = str(message.get("role"))
    if role in ("tool", "function"):
        return said.Turn(role, (parts.result(message.get("content"), message.get("tool_call_id")),))
    thought = parts.string(message.get("reasoning_content") or message.get("reasoning"))
    calls = base.objects(message.get("tool_calls"))
    if legacy := base.member(message, "function_call"):
        calls.append({"function": legacy})
    reasoning = [said.Reasoning(thought)] if thought else []
    return said.Turn(role, (*reasoning, *parts.of(message.get("content"), read_part), *map(_tool_use, calls)))


def _tool_use(call: Json) -> said.ToolUse:
    target = base.member(call, "function") or base.member(call, "custom")
    arguments = parts.json_text(target.get("arguments", target.get("input")))
    return said.ToolUse(str(target.get("name")), arguments, parts.string(call.get("id")))


def read_part(part: Json) -> said.Part | None:
    """Responses has the same parts, with their fields one level up."""
    match part.get("type"):
        case "image_url" | "input_image":
            image = base.member(part, "image_url")
            return parts.linked(image.get("url") or part.get("image_url") or part.get("file_id"))
        case "input_audio":
            audio = base.member(part, "input_audio")
            return parts.inline(audio.get("format") and f"audio/{audio['format']}", audio.get("data"))
        case "file" | "input_file":
            file = base.member(part, "file") or part
            if (data := parts.string(file.get("file_data"))) and not data.startswith("data:"):
                return parts.inline(None, data)
            return parts.linked(data or file.get("file_url") or file.get("file_id"))
    return parts.text(part)


def events(turn: Turn) -> Iterator[Event]:
    head, asked = _head(turn, "chat.completion.chunk"), turn.prompt.wants_usage
    if turn.faithful and asked:
        head["usage"] = None

    def chunk(delta: Json, finish_reason: str | None = None) -> Json:
        return head | {"choices": [{"index": 0, "delta": delta, "finish_reason": finish_reason}]}

    yield Event(chunk({"role": "assistant", "content": ""}))
    for piece in turn.reasoning:
        yield Event(chunk({"reasoning_content": piece}), reasoning=piece)
    for piece in turn.text:
        yield Event(chunk({"content": piece}), text=piece)
    for index, tool in enumerate(turn.tools):
        call = _tool_call(tool, "")
        yield Event(
            chunk({"tool_calls": [{"index": index} | call]}), tool=ToolCall(call["id"], tool.name, "")
        )
        for piece in tool.deltas:
            delta = {"tool_calls": [{"index": index, "function": {"arguments": piece}}]}
            yield Event(chunk(delta), tool=ToolCall(call["id"], tool.name, piece))

    reason, usage = _finish_reason(turn), {"usage": _usage(turn)}
    # With no [DONE] the finish_reason chunk ends the stream, so usage cannot come after it.
    if turn.faithful or (turn.send_done and asked):
        yield Event(chunk({}, reason), finish_reason=reason)
        if asked:
            yield Event(head | {"choices": []} | usage, usage=counts(turn))
    else:
        yield Event(chunk({}, reason) | usage, finish_reason=reason, usage=counts(turn))
    if turn.send_done:
        yield Event(msgspec.Raw(b"[DONE]"))


def whole(turn: Turn, target: str) -> Json:
    message: Json = {"role": "assistant", "content": "".join(turn.text) or (None if turn.tools else "")}
    if turn.reasoning:
        message["reasoning_content"] = "".join(turn.reasoning)
    if turn.tools:
        message["tool_calls"] = [_tool_call(tool, tool.arguments) for tool in turn.tools]
    choice = {"index": 0, "message": message, "finish_reason": _finish_reason(turn)}
    return _head(turn, "chat.completion") | {"choices": [choice], "usage": _usage(turn)}


def error(status: int, message: str) -> Json:
    kind, code = _ERRORS.get(status, ("invalid_request_error" if status < 500 else "server_error", None))
    return {"error": {"message": message, "type": kind, "param": None, "code": code}}


def error_event(turn: Turn, sent: int, status: int, message: str) -> Event:
    return Event(error(status, message))


def _head(turn: Turn, kind: str) -> Json:
    return {"id": response_id(turn), "object": kind, "created": turn.created, "model": turn.model(SNAPSHOT)}


def _tool_call(tool: ToolUse, arguments: str) -> Json:
    return {
        "id": f"call_{tool.id}",
        "type": "function",
        "function": {"name": tool.name, "arguments": arguments},
    }


def _finish_reason(turn: Turn) -> str:
    return "tool_calls" if turn.tools else "stop"


def counts(turn: Turn, unwritten: int | None = None) -> Usage:
    """Only a faithful reply writes to the cache. Any other says `unwritten`."""
    tokens = turn.tokens
    written = tokens.written if turn.faithful else unwritten
    return Usage(tokens.input, tokens.output, tokens.cached - (written or 0), written, tokens.reasoning)


def cache_details(usage: Usage) -> Json:
    written = {} if usage.cache_write_tokens is None else {"cache_write_tokens": usage.cache_write_tokens}
    return {"cached_tokens": usage.cache_read_tokens} | written


def _usage(turn: Turn) -> Json:
    tokens = turn.tokens
    return {
        "prompt_tokens": tokens.input,
        "completion_tokens": tokens.output,
        "total_tokens": tokens.input + tokens.output,
        "prompt_tokens_details": cache_details(counts(turn)),
        "completion_tokens_details": {"reasoning_tokens": tokens.reasoning},
    }
