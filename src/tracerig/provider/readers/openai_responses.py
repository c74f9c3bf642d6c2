"""Responses, read by OpenAI's SDK."""

from typing import Any

from tracerig.model.llm import Reply, ToolCall, Usage
from tracerig.provider.apis.openai_responses import tool_use
from tracerig.provider.readers.base import Reading, Readings, Replay, joined


def read(replay: Replay) -> Readings:
    import openai

    answer = replay.client(openai.OpenAI).responses.create(model="", input="", stream=replay.streamed)
    if not replay.streamed:
        yield _ended(Reading(), answer, [])
        return
    # An item is its deltas until it is done.
    items: dict[int, Reply] = {}
    begun, failed = Reading(), False
    try:
        for event in answer:
            if event.type in ("response.output_item.added", "response.output_item.done"):
                items[event.output_index] = _item(event.item)
            elif event.type.endswith(".delta") and (index := getattr(event, "output_index", None)) in items:
                items[index] = _with_delta(items[index], event.type, event.delta)
            elif event.type in ("response.completed", "response.incomplete", "response.failed"):
                yield _ended(begun, event.response, [*items.values()])
                return
            elif failed := event.type == "error":
                break
            elif response := getattr(event, "response", None):
                begun = begun.then(Reply(), response.model, response.id)
    except openai.APIError:
        failed = True
    yield begun.then(joined([*items.values()])).ending("error" if failed else "incomplete")


def _ended(begun: Reading, response: Any, streamed_items: list[Reply]) -> Reading:
    items = [*map(_item, response.output or ())] or streamed_items
    reason = getattr(response.incomplete_details, "reason", None) or response.status
    reply = joined([*items, Reply(usage=_usage(response.usage), finish_reason=reason)])
    reading = begun.then(reply, response.model, response.id)
    return reading.ending("error" if response.status == "failed" else "success")


def _usage(usage: Any) -> Usage:
    if not usage:
        return Usage()
    return Usage(
        usage.input_tokens,
        usage.output_tokens,
        getattr(usage.input_tokens_details, "cached_tokens", None),
        getattr(usage.input_tokens_details, "cache_write_tokens", None),
        getattr(usage.output_tokens_details, "reasoning_tokens", None),
    )


def _item(item: Any) -> Reply:
    if item.type == "message":
        return Reply(
            text="".join(part.refusal if part.type == "refusal" else part.text for part in item.content)
        )
    if item.type == "reasoning":
        return Reply(reasoning="".join(part.text for part in (*(item.summary or ()), *(item.content or ()))))
    use = tool_use(item.to_dict(warnings=False))
    return Reply(tool_calls=(ToolCall(use.id, use.name, use.arguments),) if use else ())


def _with_delta(item: Reply, kind: str, delta: str) -> Reply:
    if item.tool_calls and kind.endswith(("_arguments.delta", "_input.delta")):
        call = item.tool_calls[0]
        return Reply(tool_calls=(ToolCall(call.id, call.name, call.arguments + delta),))
    if kind.startswith("response.reasoning"):
        return Reply(reasoning=item.reasoning + delta)
    return Reply(text=item.text + delta) if kind.endswith(("output_text.delta", "refusal.delta")) else item
