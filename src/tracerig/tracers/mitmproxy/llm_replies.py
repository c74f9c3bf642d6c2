"""The addon's readers for Chat Completions, Responses, Anthropic Messages and Gemini.

Each takes a stream's events, or a whole body as the only event, and returns the outcome and the reply.
"""

import contextlib
import json
from collections.abc import Callable, Iterable, Iterator
from typing import Any

Json = dict[str, Any]
Reading = tuple[str, Json]


def reader_for(path: str) -> Callable[[list[Json]], Reading] | None:
    readers = {"/chat/completions": _chat, "/responses": _responses, "/messages": _anthropic}
    readers |= {":generateContent": _gemini, ":streamGenerateContent": _gemini}
    return next((read for ending, read in readers.items() if path.endswith(ending)), None)


def event_data(stream: bytes) -> Iterator[bytes]:
    """The data of each whole server-sent event."""
    data: list[bytes] = []
    for line in stream.splitlines():
        if line.startswith(b"data:"):
            data.append(line[5:])
        elif not line:
            yield b"\n".join(data)
            data = []
    # Gemini ends a stream that fails with an error that is in no event.
    if (bare := stream.rfind(b"\n{")) >= 0:
        yield stream[bare:]


def objects(texts: Iterable[bytes]) -> Iterator[Json]:
    """Those of `texts` that are JSON objects."""
    for text in texts:
        with contextlib.suppress(ValueError):
            if isinstance(value := json.loads(text), dict):
                yield value


class _Reply:
    def __init__(self) -> None:
        self.outcome = "incomplete"
        self.text: list[str] = []
        self.reasoning: list[str] = []
        self.tools: dict[int, Json] = {}
        self.usage: Json = {}

    def call_tool(self, index: int, call_id: str | None, name: str | None, arguments: str | None) -> None:
        """Begin a tool call, or add to its arguments."""
        tool = self.tools.setdefault(index, {"id": call_id, "name": name or "", "arguments": ""})
        tool["arguments"] += arguments or ""

    def reading(self, inputs: Iterable[str], output: str) -> Reading:
        counts = [self.usage[name] for name in inputs if self.usage.get(name) is not None]
        return self.outcome, {
            "text": "".join(self.text),
            "reasoning": "".join(self.reasoning),
            "tool_calls": list(self.tools.values()),
            "usage": {
                "input_tokens": sum(counts) if counts else None,
                "output_tokens": self.usage.get(output),
            },
        }


def _chat(events: list[Json]) -> Reading:
    reply = _Reply()
    for event in events:
        reply.usage |= event.get("usage") or {}
        for choice in event.get("choices") or ():
            if choice.get("index"):
                continue
            said = choice.get("delta") or choice.get("message") or {}
            reply.text.append(said.get("content") or "")
            reply.reasoning.append(said.get("reasoning_content") or said.get("reasoning") or "")
            for position, tool in enumerate(said.get("tool_calls") or ()):
                function = tool.get("function") or {}
                index = tool.get("index", position)
                reply.call_tool(index, tool.get("id"), function.get("name"), function.get("arguments"))
            if choice.get("finish_reason"):
                reply.outcome = "success"
        if event.get("error"):
            reply.outcome = "error"
    return reply.reading(["prompt_tokens"], "completion_tokens")


def _responses(events: list[Json]) -> Reading:
    reply = _Reply()
    for event in events:
        match event.get("type", "").removeprefix("response."):
            case "" if "output" in event:
                reply = _whole_response(event)
            case "completed" | "incomplete":
                reply = _whole_response(event["response"])
            case "output_text.delta":
                reply.text.append(event["delta"])
            case "reasoning_text.delta" | "reasoning_summary_text.delta":
                reply.reasoning.append(event["delta"])
            case "output_item.added" if "call_id" in (item := event["item"]):
                reply.call_tool(event["output_index"], item["call_id"], item.get("name"), "")
            case "function_call_arguments.delta" | "custom_tool_call_input.delta":
                reply.call_tool(event["output_index"], None, None, event["delta"])
            case "failed" | "error":
                reply.outcome = "error"
    return reply.reading(["input_tokens"], "output_tokens")


def _whole_response(response: Json) -> _Reply:
    reply = _Reply()
    reply.outcome = "error" if response.get("error") else "success"
    reply.usage = response.get("usage") or {}
    for index, item in enumerate(response.get("output") or ()):
        texts = [part.get("text", "") for part in item.get("content") or item.get("summary") or ()]
        if "call_id" in item:
            reply.call_tool(
                index, item["call_id"], item.get("name"), item.get("arguments") or item.get("input")
            )
        else:
            (reply.reasoning if item.get("type") == "reasoning" else reply.text).extend(texts)
    return reply


def _gemini(events: list[Json]) -> Reading:
    reply = _Reply()
    for event in events:
        if counts := event.get("usageMetadata"):
            output = counts.get("candidatesTokenCount", 0) + counts.get("thoughtsTokenCount", 0)
            reply.usage = counts | {"output": output}
        for candidate in (event.get("candidates") or ())[:1]:
            for part in candidate.get("content", {}).get("parts", ()):
                (reply.reasoning if part.get("thought") else reply.text).append(part.get("text", ""))
                if call := part.get("functionCall"):
                    arguments = json.dumps(call.get("args") or {})
                    reply.call_tool(len(reply.tools), call.get("id"), call.get("name"), arguments)
            if candidate.get("finishReason"):
                reply.outcome = "success"
        if event.get("error"):
            reply.outcome = "error"
    return reply.reading(["promptTokenCount", "toolUsePromptTokenCount"], "output")


def _anthropic(events: list[Json]) -> Reading:
    reply = _Reply()
    for event in events:
        usage = event.get("usage") or event.get("message", {}).get("usage") or {}
        reply.usage |= {name: count for name, count in usage.items() if count is not None}
        match event.get("type"):
            case "message":
                for index, block in enumerate(event["content"]):
                    _add_block(reply, index, block, json.dumps(block.get("input")))
                reply.outcome = "success"
            case "content_block_start":
                _add_block(reply, event["index"], event["content_block"], "")
            case "content_block_delta":
                _add_block(reply, event["index"], event["delta"], event["delta"].get("partial_json"))
            case "content_block_stop" if tool := reply.tools.get(event["index"]):
                tool["arguments"] = tool["arguments"] or "{}"
            case "message_stop":
                reply.outcome = "success"
            case "error":
                reply.outcome = "error"
    inputs = ["input_tokens", "cache_read_input_tokens", "cache_creation_input_tokens"]
    return reply.reading(inputs, "output_tokens")


def _add_block(reply: _Reply, index: int, block: Json, arguments: str | None) -> None:
    reply.text.append(block.get("text", ""))
    reply.reasoning.append(block.get("thinking", ""))
    if block["type"] in ("tool_use", "input_json_delta"):
        reply.call_tool(index, block.get("id"), block.get("name"), arguments)
