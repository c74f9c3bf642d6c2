"""Ollama's own API for chat. It streams unless it is told not to."""

from collections.abc import Iterator
from datetime import UTC, datetime

from tracerig.model import conversation as said
from tracerig.model.llm import Api, ToolCall, Usage
from tracerig.provider.apis import base, framings, parts
from tracerig.provider.apis.base import Event, Json, Prompt, ToolUse, Turn

NAME: Api = "ollama"
FRAMING = framings.LINES
SNAPSHOT: str | None = ""
REQUEST_ID: str | None = None


def matches(path: str) -> bool:
    return path.endswith("/api/chat")


def response_id(turn: Turn) -> None:
    return None


def read(body: Json, target: str) -> Prompt:
    turns = [*map(_turn, base.required_list(body, "messages"))]
    tools = (base.member(tool, "function") for tool in base.objects(body.get("tools")))
    return Prompt(
        model=base.model_of(body),
        messages=parts.messages(turns),
        conversation=tuple(turns),
        tools=base.offered(tools, "parameters"),
        stream=body.get("stream") is not False,
        schema=base.ANY_OBJECT if body.get("format") == "json" else base.member(body, "format") or None,
    )


def _turn(message: Json) -> said.Turn:
    role, text = str(message.get("role")), base.text_of(message.get("content"))
    if role == "tool":
        return said.Turn(role, (said.ToolResult(text),))
    found: list[said.Part] = [said.Text(text)]
    if thought := parts.string(message.get("thinking")):
        found.append(said.Reasoning(thought))
    if isinstance(images := message.get("images"), list):
        found += (parts.inline(None, image) for image in images)
    for call in base.objects(message.get("tool_calls")):
        function = base.member(call, "function")
        found.append(said.ToolUse(str(function.get("name")), parts.json_text(function.get("arguments"))))
    return said.Turn(role, tuple(found))


def events(turn: Turn) -> Iterator[Event]:
    for piece in turn.reasoning:
        yield Event(_chunk(turn, thinking=piece), reasoning=piece)
    for piece in turn.text:
        yield Event(_chunk(turn, content=piece), text=piece)
    for tool in turn.tools:
        yield Event(_chunk(turn, tool_calls=[_call(tool)]), tool=ToolCall(None, tool.name, tool.arguments))
    usage = Usage(turn.tokens.input, turn.tokens.output)
    yield Event(_chunk(turn) | _ending(turn), usage=usage, finish_reason="stop")


def whole(turn: Turn, target: str) -> Json:
    more = {"thinking": "".join(turn.reasoning), "tool_calls": [*map(_call, turn.tools)]}
    sent = {name: value for name, value in more.items() if value}
    return _chunk(turn, content="".join(turn.text), **sent) | _ending(turn)


def error(status: int, message: str) -> Json:
    return {"error": message}


def error_event(turn: Turn, sent: int, status: int, message: str) -> Event:
    return Event(error(status, message))


def _call(tool: ToolUse) -> Json:
    return {"function": {"name": tool.name, "arguments": tool.as_object}}


def _chunk(turn: Turn, **members: object) -> Json:
    return {
        "model": turn.prompt.model,
        "created_at": datetime.fromtimestamp(turn.created, UTC),
        "message": {"role": "assistant", "content": ""} | members,
        "done": False,
    }


def _ending(turn: Turn) -> Json:
    counts = {"prompt_eval_count": turn.tokens.input, "eval_count": turn.tokens.output}
    return {"done": True, "done_reason": "stop"} | counts
