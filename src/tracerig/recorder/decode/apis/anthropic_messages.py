"""Anthropic Messages."""

import re

from tracerig.model import conversation as said
from tracerig.model.llm import Usage
from tracerig.recorder.decode.apis import turns
from tracerig.recorder.decode.apis.base import OTHER, REASONING, TEXT, TOOL, Dialect, Part, total
from tracerig.recorder.decode.jsonvalue import Object, as_count, as_json, as_object, as_objects, as_text

_INPUT_COUNTS = ("input_tokens", "cache_read_input_tokens", "cache_creation_input_tokens")
_COUNTED_APART = ("compaction", "advisor_message")
# The type of a delta: the kind of block that it extends, and the member that holds the piece.
_DELTAS = {
    "text_delta": (TEXT, "text"),
    "thinking_delta": (REASONING, "thinking"),
    "input_json_delta": (TOOL, "partial_json"),
}


class AnthropicMessages(Dialect):
    api = "anthropic-messages"
    provider = "anthropic"
    # The second form is Vertex AI's.
    path = re.compile(
        r"/messages$|/anthropic/models/(?!count-tokens:)(?P<model>[^/:]+):(?:streamR|r)awPredict$"
    )
    certain_path = re.compile(r"/v1/messages$|awPredict$")

    def __init__(self) -> None:
        super().__init__()
        self._block_by_index: dict[int | None, Part] = {}
        self._counts: Object = {}

    @staticmethod
    def is_request(body: Object) -> bool:
        return "messages" in body and ("model" in body or "anthropic_version" in body)

    @staticmethod
    def conversation(body: Object) -> list[said.Turn]:
        return turns.chat(body, _said)

    @staticmethod
    def failed_tools(body: Object) -> dict[str, bool]:
        results = (block for block in turns.blocks(body) if block.get("type") == "tool_result")
        return {as_text(block.get("tool_use_id")): bool(block.get("is_error")) for block in results}

    def read_event(self, event: Object) -> None:
        match event.get("type"):
            case "content_block_delta":
                self._read_delta(as_count(event.get("index")), as_object(event.get("delta")))
            case "content_block_start":
                self._open(as_count(event.get("index")), _block(as_object(event.get("content_block"))))
            case "message_start":
                self._read_message(as_object(event.get("message")))
            case "message_delta":
                self._read_ending(as_object(event.get("delta")), event)
            case "message_stop":
                self.finished = True
            case _:
                self.read_error(event)

    def read_whole(self, body: Object) -> None:
        self.read_error(body)
        self._read_message(body)
        self.finished = isinstance(body.get("content"), list)

    def _read_message(self, message: Object) -> None:
        self.identify(message.get("model"), message.get("id"))
        self.parts += map(_block, as_objects(message.get("content")))
        self._read_ending(message, message)

    def _read_ending(self, reason_holder: Object, usage_holder: Object) -> None:
        self.finish_reason = as_text(reason_holder.get("stop_reason")) or self.finish_reason
        # Counts are running totals: a later one replaces an earlier one.
        usage = as_object(usage_holder.get("usage"))
        for name in (*_INPUT_COUNTS, "output_tokens", "output_tokens_details", "iterations"):
            if usage.get(name) is not None:
                self._counts[name] = usage[name]
        # The counts at the top are those of the model's own messages alone.
        iterations = as_objects(self._counts.get("iterations"))
        parts = [self._counts, *(each for each in iterations if each.get("type") in _COUNTED_APART)]

        def added(*names: str) -> int | None:
            counts = [count for part in parts if (count := total(part, *names)) is not None]
            return sum(counts) if counts else None

        self.usage = Usage(
            added(*_INPUT_COUNTS),
            added("output_tokens"),
            added("cache_read_input_tokens"),
            added("cache_creation_input_tokens"),
            total(as_object(self._counts.get("output_tokens_details")), "thinking_tokens"),
        )

    def _open(self, index: int | None, block: Part) -> Part:
        self.parts.append(block)
        self._block_by_index[index] = block
        return block

    def _read_delta(self, index: int | None, delta: Object) -> None:
        if known := _DELTAS.get(as_text(delta.get("type"))):
            kind, member = known
            block = self._block_by_index.get(index) or self._open(index, Part(kind))
            block.add(delta.get(member))


def _block(block: Object) -> Part:
    match block.get("type"):
        case "text":
            return Part(TEXT, block.get("text"))
        case "thinking":
            return Part(REASONING, block.get("thinking"))
        case "tool_use":
            tool = Part(TOOL, call_id=block.get("id"), name=block.get("name"))
            tool.default = as_json(block.get("input"))
            return tool
    return Part(OTHER)


def _said(block: Object) -> said.Part | None:
    match block.get("type"):
        case "thinking":
            return said.Reasoning(as_text(block.get("thinking")))
        case "tool_use":
            return turns.tool_use(block.get("name"), block.get("input"), block.get("id"))
        case "tool_result":
            return turns.tool_result(block.get("content"), block.get("tool_use_id"))
        case "image" | "document":
            source = as_object(block.get("source"))
            if source.get("type") == "base64":
                return turns.inline(source.get("media_type"), source.get("data"))
            return turns.linked(source.get("url") or source.get("file_id"), source.get("media_type"))
    return turns.text_part(block)
