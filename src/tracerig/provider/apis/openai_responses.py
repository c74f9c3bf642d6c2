"""OpenAI Responses. Its events are the same over SSE and over a WebSocket."""

from collections.abc import Iterator
from typing import Any

from tracerig.model import conversation as said
from tracerig.model.llm import Api, Message, ToolCall
from tracerig.provider.apis import base, framings, openai_chat, parts
from tracerig.provider.apis.base import BadRequest, Event, Json, Prompt, ToolUse, Turn

NAME: Api = "openai-responses"
FRAMING = framings.server_sent()
SNAPSHOT: str | None = openai_chat.SNAPSHOT
REQUEST_ID = openai_chat.REQUEST_ID

error = openai_chat.error

# The tools of OpenAI's own that the client runs, and where a call of each has its arguments.
_BUILT_IN_CALLS = {
    "shell_call": ("action",),
    "local_shell_call": ("action",),
    "apply_patch_call": ("operation",),
    "computer_call": ("action", "actions"),
    "tool_search_call": ("arguments",),
}


def matches(path: str) -> bool:
    return path.endswith("/responses")


def response_id(turn: Turn) -> str:
    return f"resp_{turn.id}"


def read(body: Json, target: str) -> Prompt:
    given = body.get("input", [])
    items = [{"role": "user", "content": given}] if isinstance(given, str) else base.objects(given)
    messages = base.system(body.get("instructions"))
    for item in items:
        if str(item.get("type")).endswith("_call_output"):
            messages.append(Message("tool", base.text_of(item.get("output"))))
        elif item.get("type", "message") == "message":
            messages.append(Message(str(item.get("role")), base.text_of(item.get("content"))))
    if not isinstance(previous := body.get("previous_response_id"), str | None):
        raise BadRequest("'previous_response_id' must be a string.")
    turns, references = parts.system(body.get("instructions"), openai_chat.read_part), []
    for item in items:
        if item.get("type") == "item_reference":
            references.append((len(turns), str(item.get("id"))))
        elif turn := item_turn(item):
            turns.append(turn)
    return Prompt(
        model=base.model_of(body),
        messages=tuple(messages),
        conversation=tuple(turns),
        # Tools may also travel in an input item.
        tools=base.offered((tool for holder in (body, *items) for tool in _tools(holder)), "parameters"),
        stream=body.get("stream") is True,
        choice=openai_chat.read_choice(body),
        schema=openai_chat.read_format(base.member(base.member(body, "text"), "format")),
        namespaces={
            str(tool.get("name")): str(group.get("name"))
            for group in base.objects(body.get("tools"))
            for tool in base.objects(group.get("tools"))
        },
        references=tuple(references),
        previous=previous,
    )


def tool_use(item: Json) -> said.ToolUse | None:
    """The call in an item, if it is one for the client to run."""
    kind, call_id = str(item.get("type")), parts.string(item.get("call_id"))
    if kind in ("function_call", "custom_tool_call"):
        arguments = item.get("arguments", item.get("input"))
        return said.ToolUse(str(item.get("name")), parts.json_text(arguments), call_id)
    hosted = base.member(item, "environment").get("type") == "container_reference"
    if kind not in _BUILT_IN_CALLS or hosted or item.get("execution") == "server":
        return None
    arguments = next((item[key] for key in _BUILT_IN_CALLS[kind] if item.get(key)), {})
    return said.ToolUse(kind.removesuffix("_call"), parts.json_text(arguments), call_id)


def item_turn(item: Json) -> said.Turn | None:
    kind = str(item.get("type", "message"))
    if kind == "message":
        return said.Turn(str(item.get("role")), parts.of(item.get("content"), openai_chat.read_part))
    if kind.endswith("_call_output"):
        # A local shell's output names its call in `id`.
        return said.Turn("tool", (parts.result(item.get("output"), item.get("call_id", item.get("id"))),))
    if kind == "tool_search_output" and item.get("execution") == "client":
        return said.Turn(
            "tool", (said.ToolResult(parts.json_text(item.get("tools")), parts.string(item.get("call_id"))),)
        )
    if kind == "reasoning":
        texts = map(parts.text, base.objects(item.get("summary")) + base.objects(item.get("content")))
        thoughts = tuple(said.Reasoning(each.text) for each in texts if each)
        return said.Turn("assistant", thoughts) if thoughts else None
    return said.Turn("assistant", (use,)) if (use := tool_use(item)) else None


def events(turn: Turn) -> Iterator[Event]:
    for number, event in enumerate(_events(turn)):
        assert isinstance(event.data, dict)
        event.data["sequence_number"] = number
        yield event


def whole(turn: Turn, target: str) -> Json:
    return _response(turn, "completed") | {"output": output(turn), "usage": _usage(turn)}


def error_event(turn: Turn, sent: int, status: int, message: str) -> Event:
    cause = {"code": "rate_limit_exceeded" if status == 429 else "server_error", "message": message}
    fields = {"response": _response(turn, "failed") | {"error": cause}, "sequence_number": sent}
    return _event("failed", fields, finish_reason="failed")


def socket_error(status: int, message: str, headers: dict[str, str]) -> Json:
    """A refusal inside a WebSocket, where there is no status line to carry it."""
    return {"type": "error", "status": status, "headers": headers} | error(status, message)


def _tools(holder: Json) -> Iterator[Json]:
    for tool in base.objects(holder.get("tools")):
        yield from base.objects(tool.get("tools")) if tool.get("type") == "namespace" else [tool]


def _event(kind: str, fields: Json, **adds: Any) -> Event:
    return Event({"type": f"response.{kind}"} | fields, f"response.{kind}", **adds)


def _events(turn: Turn) -> Iterator[Event]:
    yield _event("created", {"response": _response(turn, "in_progress")})
    yield _event("in_progress", {"response": _response(turn, "in_progress")})
    tools = iter(turn.tools)
    for index, item in enumerate(output(turn)):
        place = {"output_index": index}
        if item["type"] == "reasoning":
            yield from _reasoning_events(turn, item, place)
        elif item["type"] == "message":
            yield from _text_events(turn, item, place)
        else:
            yield from _tool_events(next(tools), item, place)
        yield _event("output_item.done", place | {"item": item})
    yield _event(
        "completed",
        {"response": whole(turn, "")},
        usage=openai_chat.counts(turn, 0),
        finish_reason="completed",
    )


def _reasoning_events(turn: Turn, item: Json, place: Json) -> Iterator[Event]:
    yield _event("output_item.added", place | {"item": item | {"summary": []}})
    place, part = place | {"item_id": item["id"], "summary_index": 0}, item["summary"][0]
    yield _event("reasoning_summary_part.added", place | {"part": part | {"text": ""}})
    for piece in turn.reasoning:
        yield _event("reasoning_summary_text.delta", place | {"delta": piece}, reasoning=piece)
    yield _event("reasoning_summary_text.done", place | {"text": part["text"]})
    yield _event("reasoning_summary_part.done", place | {"part": part})


def _text_events(turn: Turn, item: Json, place: Json) -> Iterator[Event]:
    yield _event("output_item.added", place | {"item": item | {"status": "in_progress", "content": []}})
    place, part = place | {"item_id": item["id"], "content_index": 0}, item["content"][0]
    yield _event("content_part.added", place | {"part": part | {"text": ""}})
    for piece in turn.text:
        yield _event("output_text.delta", place | {"delta": piece, "logprobs": []}, text=piece)
    yield _event("output_text.done", place | {"text": part["text"], "logprobs": []})
    yield _event("content_part.done", place | {"part": part})


def _tool_events(tool: ToolUse, item: Json, place: Json) -> Iterator[Event]:
    field = "input" if tool.free_text else "arguments"
    begun = item | {"status": "in_progress", field: ""}
    yield _event("output_item.added", place | {"item": begun}, tool=ToolCall(item["call_id"], tool.name, ""))
    place, kind = place | {"item_id": item["id"]}, f"{item['type']}_{field}"
    for piece in tool.deltas:
        yield _event(
            f"{kind}.delta", place | {"delta": piece}, tool=ToolCall(item["call_id"], tool.name, piece)
        )
    yield _event(f"{kind}.done", place | {"name": tool.name, field: tool.arguments})


def output(turn: Turn) -> list[Json]:
    items: list[Json] = []
    if turn.reasoning:
        summary = {"type": "summary_text", "text": "".join(turn.reasoning)}
        sealed = {"encrypted_content": f"sealed-{turn.id}"} if turn.faithful else {}
        items.append({"id": f"rs_{turn.id}", "type": "reasoning", "summary": [summary]} | sealed)
    if turn.text:
        part = {"type": "output_text", "text": "".join(turn.text), "annotations": []}
        message = {"id": f"msg_{turn.id}", "type": "message", "status": "completed", "role": "assistant"}
        phase = {"phase": "commentary" if turn.tools else "final_answer"} if turn.faithful else {}
        items.append(message | phase | {"content": [part]})
    for tool in turn.tools:
        call = {"status": "completed", "call_id": f"call_{tool.id}", "name": tool.name}
        if namespace := turn.prompt.namespaces.get(tool.name):
            call["namespace"] = namespace
        if tool.free_text:
            items.append({"id": f"ctc_{tool.id}", "type": "custom_tool_call", "input": tool.arguments} | call)
        else:
            items.append({"id": f"fc_{tool.id}", "type": "function_call", "arguments": tool.arguments} | call)
    return items


def _response(turn: Turn, status: str) -> Json:
    return {
        "id": response_id(turn),
        "object": "response",
        "created_at": turn.created,
        "status": status,
        "error": None,
        "model": turn.model(SNAPSHOT),
        "previous_response_id": turn.prompt.previous,
        "output": [],
        "parallel_tool_calls": True,
        "tool_choice": "auto",
        "tools": [],
        "usage": None,
    }


def _usage(turn: Turn) -> Json:
    tokens = turn.tokens
    return {
        "input_tokens": tokens.input,
        "input_tokens_details": openai_chat.cache_details(openai_chat.counts(turn, 0)),
        "output_tokens": tokens.output,
        "output_tokens_details": {"reasoning_tokens": tokens.reasoning},
        "total_tokens": tokens.input + tokens.output,
    }
