"""OpenAI Chat Completions, with reasoning in `reasoning_content` as compatible providers send it."""

from collections.abc import Iterator

import msgspec

from tracerig.model import conversation as said
from tracerig.model.llm import Api, Message, ToolCall
from tracerig.provider.apis import base, parts
from tracerig.provider.apis.base import Event, Json, Prompt, Tokens, Turn

NAME: Api = "openai-chat"
LINE_END = b"\n"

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
    tools = (tool.get("function", tool) for tool in base.objects(body.get("tools")))
    options = body.get("stream_options")
    return Prompt(
        model=base.model_of(body),
        messages=tuple(
            Message(str(message.get("role")), base.text_of(message.get("content")))
            for message in base.required_list(body, "messages")
        ),
        conversation=tuple(map(_turn, base.required_list(body, "messages"))),
        tools=base.offered(base.objects([*tools]), "parameters"),
        stream=body.get("stream") is True,
        wants_usage=isinstance(options, dict) and options.get("include_usage") is True,
    )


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
    head = _head(turn, "chat.completion.chunk")

    def chunk(delta: Json, finish_reason: str | None = None) -> Json:
        return head | {"choices": [{"index": 0, "delta": delta, "finish_reason": finish_reason}]}

    yield Event(chunk({"role": "assistant", "content": ""}))
    for piece in turn.reasoning:
        yield Event(chunk({"reasoning_content": piece}), reasoning=piece)
    for piece in turn.text:
        yield Event(chunk({"content": piece}), text=piece)
    if tool := turn.tool:
        call = _tool_call(turn, tool.name, "")
        yield Event(chunk({"tool_calls": [{"index": 0} | call]}), tool=ToolCall(call["id"], tool.name, ""))
        for piece in tool.deltas:
            delta = {"tool_calls": [{"index": 0, "function": {"arguments": piece}}]}
            yield Event(chunk(delta), tool=ToolCall(call["id"], tool.name, piece))

    reason, usage = _finish_reason(turn), {"usage": _usage(turn.tokens)}
    # With no [DONE] the finish_reason chunk ends the stream, so usage cannot come after it.
    if turn.send_done and turn.prompt.wants_usage:
        yield Event(chunk({}, reason), finish_reason=reason)
        yield Event(head | {"choices": []} | usage, usage=turn.tokens.usage())
    else:
        yield Event(chunk({}, reason) | usage, finish_reason=reason, usage=turn.tokens.usage())
    if turn.send_done:
        yield Event(msgspec.Raw(b"[DONE]"))


def whole(turn: Turn, target: str) -> Json:
    message: Json = {"role": "assistant", "content": None if turn.tool else "".join(turn.text)}
    if turn.reasoning:
        message["reasoning_content"] = "".join(turn.reasoning)
    if turn.tool:
        message["tool_calls"] = [_tool_call(turn, turn.tool.name, turn.tool.arguments)]
    choice = {"index": 0, "message": message, "finish_reason": _finish_reason(turn)}
    return _head(turn, "chat.completion") | {"choices": [choice], "usage": _usage(turn.tokens)}


def error(status: int, message: str) -> Json:
    kind, code = _ERRORS.get(status, ("invalid_request_error" if status < 500 else "server_error", None))
    return {"error": {"message": message, "type": kind, "param": None, "code": code}}


def error_event(turn: Turn, sent: int, status: int, message: str) -> Event:
    return Event(error(status, message))


def _head(turn: Turn, kind: str) -> Json:
    return {"id": response_id(turn), "object": kind, "created": turn.created, "model": turn.prompt.model}


def _tool_call(turn: Turn, name: str, arguments: str) -> Json:
    return {"id": f"call_{turn.id}", "type": "function", "function": {"name": name, "arguments": arguments}}


def _finish_reason(turn: Turn) -> str:
    return "tool_calls" if turn.tool else "stop"


def _usage(tokens: Tokens) -> Json:
    return {
        "prompt_tokens": tokens.input,
        "completion_tokens": tokens.output,
        "total_tokens": tokens.input + tokens.output,
        "prompt_tokens_details": {"cached_tokens": tokens.cached},
        "completion_tokens_details": {"reasoning_tokens": tokens.reasoning},
    }
