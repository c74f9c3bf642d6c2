"""Chat Completions, read by OpenAI's SDK."""

import json
import re
from typing import Any

import msgspec

from tracerig.model.llm import Reply, ToolCall, Usage
from tracerig.provider.readers.base import Reading, Readings, Replay

# Outside OpenAI's types, as DeepSeek, Hugging Face and Mistral count what was read from the cache.
_CACHED = ("prompt_cache_hit_tokens", "cached_tokens", "num_cached_tokens", "cache_read_input_tokens")


def read(replay: Replay) -> Readings:
    import openai
    from openai.lib.streaming.chat import ChatCompletionStreamState

    answer = replay.client(openai.OpenAI).chat.completions.create(
        model="", messages=[], stream=replay.streamed
    )
    if not replay.streamed:
        whole = Reading().then(_reply(answer, _counts_in(answer)), answer.model, answer.id)
        yield whole if whole.outcome == "error" else whole.ending("success" if answer.choices else "error")
        return
    state, last, usage = ChatCompletionStreamState[Any](), Reading(), None
    try:
        for chunk in answer:
            _make_joinable(chunk, last.reply)
            state.handle_chunk(chunk)
            usage = _counts_in(chunk) or usage
            yield (last := last.then(_reply(state.current_completion_snapshot, usage), chunk.model, chunk.id))
    except openai.APIError:
        # The SDK drops the chunk that holds the error, in which OpenRouter also sends the usage.
        if counts := re.findall(rb'^data: ?(\{.*"usage".*)', b"".join(replay.pieces), re.MULTILINE):
            usage = openai.types.chat.ChatCompletionChunk.construct(**json.loads(counts[-1])).usage or usage
        yield last.then(msgspec.structs.replace(last.reply, usage=_usage(usage))).ending("error")
    else:
        # The SDK stops at [DONE] without saying so, and some providers send no finish_reason before it.
        if b"".join(replay.pieces).rstrip().endswith(b"[DONE]") and last.outcome != "error":
            yield last.ending("success")


def _make_joinable(chunk: Any, so_far: Reply) -> None:
    """The SDK joins strings. Some providers send parts, and some repeat a tool call's id and name."""
    known = {call.id for call in so_far.tool_calls}
    for choice in chunk.choices or ():
        choice.delta.reasoning_content, choice.delta.reasoning_details = _thought(choice.delta), None
        choice.delta.content = _text(choice.delta.content) + _spoken(choice.delta)
        choice.delta.audio = choice.delta.thinking_blocks = choice.delta.annotations = None
        for call in choice.delta.tool_calls or ():
            if call.function and call.id in known:
                call.id = call.function.name = ""


def _text(content: Any) -> str:
    return "".join(part.get("text", "") for part in content) if isinstance(content, list) else content or ""


def _spoken(message: Any) -> str:
    return str((message.to_dict(warnings=False).get("audio") or {}).get("transcript") or "")


def _thought(message: Any) -> str:
    """Outside OpenAI's types: each service has a place of its own, and some repeat it in several."""
    sent = message.to_dict(warnings=False)
    places = [sent.get(name) for name in ("reasoning_content", "reasoning", "reasoning_text", "thinking")]
    for name in ("reasoning_details", "thinking_blocks", "content"):
        parts = sent[name] if isinstance(sent.get(name), list) else []
        keys = ("thinking",) if name == "content" else ("text", "summary", "thinking")
        places.append("".join(_text(part.get(key)) for part in parts for key in keys))
    return next((place for place in places if place and isinstance(place, str)), "")


def _counts_in(answer: Any) -> Any:
    """Groq and Moonshot keep them elsewhere."""
    from openai.types import CompletionUsage

    sent = answer.to_dict(warnings=False)
    holders = (sent, sent.get("x_groq") or {}, *(sent.get("choices") or ())[:1])
    return next((CompletionUsage.construct(**each["usage"]) for each in holders if each.get("usage")), None)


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
    if not calls and (legacy := message.function_call) and legacy.name:
        calls = [ToolCall(None, legacy.name, legacy.arguments or "")]
    return Reply(
        text=_text(message.content) + (message.refusal or "") + _spoken(message),
        reasoning=_thought(message),
        tool_calls=tuple(calls),
        usage=_usage(usage),
        finish_reason=completion.choices[0].finish_reason or None,
    )


def _usage(usage: Any) -> Usage:
    if not usage:
        return Usage()
    given, made = usage.prompt_tokens, usage.completion_tokens
    places = [(usage.prompt_tokens_details, "cached_tokens"), *((usage, name) for name in _CACHED)]
    cached = next((count for place in places if (count := getattr(*place, None)) is not None), None)
    thought = getattr(usage.completion_tokens_details, "reasoning_tokens", None)
    # Some services count reasoning in the total alone.
    beside = (usage.total_tokens or 0) - given - made if None not in (given, made) else 0
    if beside > 0 and thought in (None, beside):
        made, thought = made + beside, beside
    return Usage(
        given,
        made,
        cached,
        getattr(usage.prompt_tokens_details, "cache_write_tokens", None),
        thought,
    )
