"""Messages, read by Anthropic's SDK."""

from typing import Any

import msgspec

from tracerig.model.llm import Reply, ToolCall, Usage
from tracerig.provider.readers.base import Reading, Readings, Replay, added

_APART = ("compaction", "advisor_message")


def read(replay: Replay) -> Readings:
    import anthropic

    messages, last = replay.client(anthropic.Anthropic).messages, Reading()
    if not replay.streamed:
        message = messages.create(model="", messages=[], max_tokens=1)
        yield last.then(_reply(message, {}), message.model, message.id).ending("success")
        return
    # The snapshot holds a tool's input parsed, which loses the part before a cut.
    arguments: dict[int, str] = {}
    try:
        with messages.stream(model="", messages=[], max_tokens=1) as stream:
            for event in stream:
                if event.type == "content_block_delta" and event.delta.type == "input_json_delta":
                    arguments[event.index] = arguments.get(event.index, "") + event.delta.partial_json
                message = stream.current_message_snapshot
                if passes := getattr(getattr(event, "usage", None), "iterations", None):
                    message.usage.iterations = passes
                yield (last := last.then(_reply(message, arguments), message.model, message.id))
    except anthropic.APIStatusError:
        yield last.ending("error")


def _reply(message: Any, arguments: dict[int, str]) -> Reply:
    usage, blocks = message.usage, message.content
    # The counts at the top leave out compaction and the advisor.
    passes = [each for each in getattr(usage, "iterations", None) or () if each.get("type") in _APART]

    def count(name: str) -> int | None:
        return added(getattr(usage, name), *(each.get(name) for each in passes))

    cached = count("cache_read_input_tokens"), count("cache_creation_input_tokens")
    thinking = getattr(usage.output_tokens_details, "thinking_tokens", None)
    return Reply(
        text="".join(block.text for block in blocks if block.type == "text"),
        reasoning="".join(block.thinking for block in blocks if block.type == "thinking"),
        tool_calls=tuple(
            ToolCall(block.id, block.name, arguments.get(index) or msgspec.json.encode(block.input).decode())
            for index, block in enumerate(blocks)
            if block.type == "tool_use"
        ),
        usage=Usage(added(count("input_tokens"), *cached), count("output_tokens"), *cached, thinking),
        finish_reason=message.stop_reason,
    )
