"""Amazon Bedrock's Converse and ConverseStream."""

import re
from collections.abc import Iterator
from typing import Any
from urllib.parse import unquote

from tracerig.model import conversation as said
from tracerig.model.llm import Api, ToolCall, Usage
from tracerig.provider.apis import base, framings, parts
from tracerig.provider.apis.base import Choice, Event, Json, Prompt, ToolUse, Turn

NAME: Api = "bedrock-converse"
FRAMING = framings.AMAZON
SNAPSHOT: str | None = None
REQUEST_ID: str | None = "x-amzn-requestid"

_ROUTE = re.compile(r"/model/(?P<model>.+)/converse(?P<stream>-stream)?$")
_EXCEPTIONS = {400: "validation", 429: "throttling", 503: "serviceUnavailable"}


def matches(path: str) -> bool:
    return _ROUTE.search(path) is not None


def response_id(turn: Turn) -> None:
    return None


def read(body: Json, target: str) -> Prompt:
    route = _ROUTE.search(target.partition("?")[0])
    assert route is not None
    turns = parts.system(body.get("system"), _part)
    for message in base.required_list(body, "messages"):
        turns.append(said.Turn(str(message.get("role")), parts.of(message.get("content"), _part)))
    config = base.member(body, "toolConfig")
    specs = (base.member(tool, "toolSpec") for tool in base.objects(config.get("tools")))
    choice = base.member(config, "toolChoice")
    names = (str(base.member(choice, "tool").get("name")),) if "tool" in choice else ()
    return Prompt(
        model=unquote(route["model"]),
        messages=parts.messages(turns),
        conversation=tuple(turns),
        tools=base.offered((spec | base.member(spec, "inputSchema") for spec in specs if spec), "json"),
        stream=bool(route["stream"]),
        choice=Choice("required" if names or "any" in choice else "auto", names),
    )


def _part(block: Json) -> said.Part | None:
    if use := base.member(block, "toolUse"):
        arguments = parts.json_text(use.get("input"))
        return said.ToolUse(str(use.get("name")), arguments, parts.string(use.get("toolUseId")))
    if result := base.member(block, "toolResult"):
        given = (each.get("json", each.get("text")) for each in base.objects(result.get("content")))
        text = "\n".join(parts.json_text(each) for each in given if each is not None)
        return said.ToolResult(text, parts.string(result.get("toolUseId")))
    if thought := parts.text(base.member(base.member(block, "reasoningContent"), "reasoningText")):
        return said.Reasoning(thought.text)
    if image := base.member(block, "image"):
        return parts.inline(f"image/{image.get('format')}", base.member(image, "source").get("bytes"))
    return parts.text(block)


def events(turn: Turn) -> Iterator[Event]:
    yield Event({"role": "assistant"}, "messageStart")
    blocks = [
        [_delta({"reasoningContent": {"text": piece}}, reasoning=piece) for piece in turn.reasoning],
        [_delta({"text": piece}, text=piece) for piece in turn.text],
        *map(_tool_events, turn.tools),
    ]
    for index, block in enumerate(filter(None, blocks)):
        for name, data, adds in (*block, ("contentBlockStop", {}, {})):
            yield Event(data | {"contentBlockIndex": index}, name, **adds)
    yield Event({"stopReason": _stop_reason(turn)}, "messageStop", finish_reason=_stop_reason(turn))
    tokens = turn.tokens
    usage = Usage(tokens.input, tokens.output, tokens.cached - tokens.written, tokens.written)
    yield Event(_metadata(turn), "metadata", usage=usage)


def whole(turn: Turn, target: str) -> Json:
    thought = {"reasoningText": {"text": "".join(turn.reasoning), "signature": turn.id}}
    content: list[Json] = [{"reasoningContent": thought}] if turn.reasoning else []
    if turn.text or not turn.tools:
        content.append({"text": "".join(turn.text)})
    content += ({"toolUse": _named(tool) | {"input": tool.as_object}} for tool in turn.tools)
    message = {"role": "assistant", "content": content}
    return {"output": {"message": message}, "stopReason": _stop_reason(turn)} | _metadata(turn)


def error(status: int, message: str) -> Json:
    return {"message": message}


def error_event(turn: Turn, sent: int, status: int, message: str) -> Event:
    return Event(error(status, message), f"{_EXCEPTIONS.get(status, 'internalServer')}Exception")


def _delta(delta: Json, **adds: Any) -> tuple[str, Json, Json]:
    return "contentBlockDelta", {"delta": delta}, adds


def _named(tool: ToolUse) -> Json:
    return {"toolUseId": f"tooluse_{tool.id}", "name": tool.name}


def _tool_events(tool: ToolUse) -> list[tuple[str, Json, Json]]:
    named = _named(tool)
    start = (
        "contentBlockStart",
        {"start": {"toolUse": named}},
        {"tool": ToolCall(named["toolUseId"], tool.name, "")},
    )
    pieces = (ToolCall(named["toolUseId"], tool.name, piece) for piece in tool.deltas)
    return [start, *(_delta({"toolUse": {"input": piece.arguments}}, tool=piece) for piece in pieces)]


def _stop_reason(turn: Turn) -> str:
    return "tool_use" if turn.tools else "end_turn"


def _metadata(turn: Turn) -> Json:
    tokens = turn.tokens
    usage = {
        # It leaves out what was read from the cache and what was written to it.
        "inputTokens": tokens.input - tokens.cached,
        "outputTokens": tokens.output,
        "totalTokens": tokens.input + tokens.output,
        "cacheReadInputTokens": tokens.cached - tokens.written,
        "cacheWriteInputTokens": tokens.written,
    }
    return {"usage": usage, "metrics": {"latencyMs": 1}}
