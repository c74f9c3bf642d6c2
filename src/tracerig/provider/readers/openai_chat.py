"""Chat Completions, read by OpenAI's SDK."""

import json
import re
from typing import Any

import msgspec

from tracerig.model.llm import Reply, ToolCall, Usage
from tracerig.provider.readers.base import Reading, Readings, Replay


def read(replay: Replay) -> Readings:
    import openai
    from openai.lib.streaming.chat import ChatCompletionStreamState

    answer = replay.client(openai.OpenAI).chat.completions.create(
        model="", messages=[], stream=replay.streamed
    )
    if not replay.streamed:
        whole = Reading().then(_reply(answer, answer.usage), answer.model, answer.id)
        yield whole.ending("success" if answer.choices else "error")
        return
    state, last, usage = ChatCompletionStreamState[Any](), Reading(), None
    try:
        for chunk in answer:
            _make_joinable(chunk, last.reply)
            state.handle_chunk(chunk)
            usage = chunk.usage or usage
            yield (last := last.then(_reply(state.current_completion_snapshot, usage), chunk.model, chunk.id))
    except openai.APIError:
        # The SDK drops the chunk that holds the error, in which OpenRouter also sends the usage.
        if counts := re.findall(rb'^data: ?(\{.*"usage".*)', b"".join(replay.pieces), re.MULTILINE):
            usage = openai.types.chat.ChatCompletionChunk.construct(**json.loads(counts[-1])).usage or usage
        yield last.then(msgspec.structs.replace(last.reply, usage=_usage(usage))).ending("error")
    else:
        # The SDK stops at [DONE] without saying so, and some providers send no finish_reason before it.
        if b"".join(replay.pieces).rstrip().endswith(b"[DONE]"):
            yield last.ending("success")


def _make_joinable(chunk: Any, so_far: Reply) -> None:
    """The SDK joins strings. Some providers send parts, and some repeat a tool call's id and name."""
    known = {call.id for call in so_far.tool_calls}
    for choice in chunk.choices or ():
        choice.delta.content = _text(choice.delta.content)
        for call in choice.delta.tool_calls or ():
            if call.function and call.id in known:
                call.id = call.function.name = ""


def _text(content: Any) -> str:
    return "".join(part.get("text", "") for part in content) if isinstance(content, list) else content or ""


def _reply(completion: Any, usage: Any) -> Reply:
    if not completion.choices:
        return Reply(usage=_usage(usage))
    message = completion.choices[0].message
    calls = [
        ToolCall(call.id, call.custom.name, call.custom.input or "")
        if call.type == "custom"
        else ToolCall(call.id, call.function.name, call.function.arguments or "")
        for call in message.tool_calls or ()
    ]
    if legacy := message.function_call:
        calls = [ToolCall(None, legacy.name, legacy.arguments or "")]
    return Reply(
        text=_text(message.content),
        reasoning=getattr(message, "reasoning_content", None) or getattr(message, "reasoning", None) or "",
        tool_calls=tuple(calls),
        usage=_usage(usage),
        finish_reason=completion.choices[0].finish_reason,
    )


def _usage(usage: Any) -> Usage:
    if not usage:
        return Usage()
    return Usage(
        usage.prompt_tokens,
        usage.completion_tokens,
        getattr(usage.prompt_tokens_details, "cached_tokens", None),
        getattr(usage.prompt_tokens_details, "cache_write_tokens", None),
        getattr(usage.completion_tokens_details, "reasoning_tokens", None),
    )
