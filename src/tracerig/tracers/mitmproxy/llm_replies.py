"""Readers for Chat Completions, Responses, Anthropic Messages and Gemini, for proxies that keep bodies.

Each takes a stream's events, or a whole body as the only event, and returns the fields of an `llm.response`.
They run in a proxy's own virtualenv, and import nothing of tracerig's.
"""

import contextlib
import json
import re
from collections.abc import Callable, Iterable, Iterator
from typing import Any

Json = dict[str, Any]


def reader_for(path: str) -> Callable[[list[Json]], Json] | None:
    readers = {"/chat/completions": _chat, "/responses": _responses, "/messages": _anthropic}
    readers |= {":generateContent": _gemini, ":streamGenerateContent": _gemini}
    return next((read for ending, read in readers.items() if path.endswith(ending)), None)


def call(name: str, path: str, body: Json, response: Json, **more: object) -> tuple[list[Json], list[Json]]:
    """The actions and the links of one call. `more` is for its `llm.call`."""
    # Gemini names the model in the path.
    named = re.search(r"/models/([^/:]+):", path)
    halves = {"request": {"request": {"body": body, "model": named and named[1]}}, "response": response}
    actions = [{"id": name, "kind": "llm.call", "status": response["status"], **more}]
    actions += [{"id": f"{name}.{half}", "kind": f"llm.{half}", **fields} for half, fields in halves.items()]
    links = [{"parent": name, "child": f"{name}.{half}", "role": f"llm.call.{half}"} for half in halves]
    return actions, links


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
        self.finish_reason: str | None = None
        self.model: str | None = None
        self.id: str | None = None

    def identify(self, said: Json, model_key: str = "model", id_key: str = "id") -> None:
        self.model, self.id = said.get(model_key) or self.model, said.get(id_key) or self.id

    def call_tool(self, index: int, call_id: str | None, name: str | None, arguments: str | None) -> None:
        """Begin a tool call, or add to its arguments."""
        tool = self.tools.setdefault(index, {"id": call_id, "name": name or "", "arguments": ""})
        tool["arguments"] += arguments or ""

    def reading(self, **counts: str) -> Json:
        """Each of `counts` names the API's own counts that add up to it."""
        reply = {
            "text": "".join(self.text),
            "reasoning": "".join(self.reasoning),
            "tool_calls": list(self.tools.values()),
            "usage": {f"{name}_tokens": self._sum(paths.split()) for name, paths in counts.items()},
            "finish_reason": self.finish_reason,
        }
        return {
            "status": self.outcome,
            "response": reply,
            "response_model": self.model,
            "response_id": self.id,
        }

    def _sum(self, paths: list[str]) -> int | None:
        found: list[int] = []
        for table, _, name in (path.rpartition(".") for path in paths):
            if (count := ((self.usage.get(table) or {}) if table else self.usage).get(name)) is not None:
                found.append(count)
        return sum(found) if found else None


def _chat(events: list[Json]) -> Json:
    reply = _Reply()
    for event in events:
        reply.identify(event)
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
                reply.outcome, reply.finish_reason = "success", choice["finish_reason"]
        if event.get("error"):
            reply.outcome = "error"
    return reply.reading(
        input="prompt_tokens",
        output="completion_tokens",
        cache_read="prompt_tokens_details.cached_tokens",
        cache_write="prompt_tokens_details.cache_write_tokens",
        reasoning="completion_tokens_details.reasoning_tokens",
    )


def _responses(events: list[Json]) -> Json:
    reply = _Reply()
    for event in events:
        match event.get("type", "").removeprefix("response."):
            case "" if "output" in event:
                reply = _whole_response(event)
            case "created":
                reply.identify(event["response"])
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
            case "failed":
                reply.outcome, reply.finish_reason = "error", event["response"].get("status")
            case "error":
                reply.outcome = "error"
    return reply.reading(
        input="input_tokens",
        output="output_tokens",
        cache_read="input_tokens_details.cached_tokens",
        cache_write="input_tokens_details.cache_write_tokens",
        reasoning="output_tokens_details.reasoning_tokens",
    )


def _whole_response(response: Json) -> _Reply:
    reply = _Reply()
    reply.outcome = "error" if response.get("error") else "success"
    reply.identify(response)
    reply.usage = response.get("usage") or {}
    if (status := response.get("status")) != "in_progress":
        reply.finish_reason = (response.get("incomplete_details") or {}).get("reason") or status
    for index, item in enumerate(response.get("output") or ()):
        texts = [part.get("text", "") for part in item.get("content") or item.get("summary") or ()]
        if "call_id" in item:
            reply.call_tool(
                index, item["call_id"], item.get("name"), item.get("arguments") or item.get("input")
            )
        else:
            (reply.reasoning if item.get("type") == "reasoning" else reply.text).extend(texts)
    return reply


def _gemini(events: list[Json]) -> Json:
    reply = _Reply()
    for event in events:
        reply.identify(event, "modelVersion", "responseId")
        reply.usage = event.get("usageMetadata") or reply.usage
        for candidate in (event.get("candidates") or ())[:1]:
            for part in candidate.get("content", {}).get("parts", ()):
                (reply.reasoning if part.get("thought") else reply.text).append(part.get("text", ""))
                if tool := part.get("functionCall"):
                    arguments = json.dumps(tool.get("args") or {})
                    reply.call_tool(len(reply.tools), tool.get("id"), tool.get("name"), arguments)
            if candidate.get("finishReason"):
                reply.outcome, reply.finish_reason = "success", candidate["finishReason"]
        if event.get("error"):
            reply.outcome = "error"
    return reply.reading(
        input="promptTokenCount toolUsePromptTokenCount",
        output="candidatesTokenCount thoughtsTokenCount",
        cache_read="cachedContentTokenCount",
        reasoning="thoughtsTokenCount",
    )


def _anthropic(events: list[Json]) -> Json:
    reply = _Reply()
    for event in events:
        message = event.get("message") or event
        reply.identify(message)
        reply.finish_reason = (event.get("delta") or message).get("stop_reason") or reply.finish_reason
        usage = message.get("usage") or {}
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
    return reply.reading(
        input="input_tokens cache_read_input_tokens cache_creation_input_tokens",
        output="output_tokens",
        cache_read="cache_read_input_tokens",
        cache_write="cache_creation_input_tokens",
        reasoning="output_tokens_details.thinking_tokens",
    )


def _add_block(reply: _Reply, index: int, block: Json, arguments: str | None) -> None:
    reply.text.append(block.get("text", ""))
    reply.reasoning.append(block.get("thinking", ""))
    if block["type"] in ("tool_use", "input_json_delta"):
        reply.call_tool(index, block.get("id"), block.get("name"), arguments)
