"""generateContent, read by Google's SDK."""

import re
from typing import Any

import msgspec

from tracerig.model.llm import Reply, ToolCall, Usage
from tracerig.provider.apis.parts import json_text
from tracerig.provider.readers.base import NOWHERE, Reading, Readings, Replay, added, joined


def read(replay: Replay) -> Readings:
    from google import genai

    if not replay.streamed:  # one chunk, or an array of them
        chunks = msgspec.json.decode(b"".join(replay.pieces), type=dict[str, Any] | list[Any])
        listed = chunks if isinstance(chunks, list) else [chunks]
        replay = Replay([b"data: %b\n\n" % msgspec.json.encode(chunk) for chunk in listed], True)
    options = genai.types.HttpOptions(base_url=NOWHERE, httpx_client=replay.http_client())
    client, last = genai.Client(api_key="unused", vertexai=False, http_options=options), Reading()
    calls: list[Any] = []
    try:
        for chunk in client.models.generate_content_stream(model="unused", contents=""):
            reply = joined([last.reply, _reply(chunk, calls)])
            made = tuple(ToolCall(call.id, call.name, json_text(call.args)) for call in calls)
            reply = msgspec.structs.replace(reply, tool_calls=made)
            yield (last := last.then(reply, chunk.model_version, chunk.response_id))
    except genai.errors.APIError:
        yield last.ending("error")


def _reply(chunk: Any, calls: list[Any]) -> Reply:
    """What a chunk says, but for its tool calls, which go into `calls`."""
    first = next((each for each in chunk.candidates or () if not each.index), None)
    parts = (first and first.content and first.content.parts) or ()
    reason = (first and first.finish_reason) or (chunk.prompt_feedback and chunk.prompt_feedback.block_reason)
    for call in filter(None, (part.function_call for part in parts)):
        _take(call, calls)
    return Reply(
        text="".join(part.text or "" for part in parts if not part.thought),
        reasoning="".join(part.text or "" for part in parts if part.thought),
        usage=_usage(chunk.usage_metadata),
        finish_reason=reason.value if reason else None,
    )


def _take(call: Any, calls: list[Any]) -> None:
    """The SDK hands over the pieces of a streamed call as they are. Only the first has a name."""
    if call.name:
        call.args = call.args or {}
        calls.append(call)
    for piece in call.partial_args or ():
        found = re.findall(r"""\[(\d+)\]|\[(['"])((?:\\.|[^\\])*?)\2\]|\.([^.\[]+)""", piece.json_path)
        path = [
            int(n) if n else re.sub(r"\\(['\"\\/])", r"\1", quoted) or name for n, _, quoted, name in found
        ]
        calls[-1].args = _with(calls[-1].args, path, piece)


def _with(value: Any, path: list[Any], piece: Any) -> Any:
    """`value`, with the piece put at `path` in it. A piece of a string goes after the pieces before it."""
    if not path:
        if piece.string_value is not None:
            return (value or "") + piece.string_value
        if (number := piece.number_value) is not None:
            return int(number) if number.is_integer() else number
        return value if piece.bool_value is None else piece.bool_value
    key, *rest = path
    if isinstance(key, str):
        return (value or {}) | {key: _with((value or {}).get(key), rest, piece)}
    items = value or []
    return [*items[:key], _with(items[key] if key != len(items) else None, rest, piece), *items[key + 1 :]]


def _usage(counts: Any) -> Usage:
    if not counts:
        return Usage()
    return Usage(
        added(counts.prompt_token_count, counts.tool_use_prompt_token_count),
        added(counts.candidates_token_count, counts.thoughts_token_count),
        cache_read_tokens=counts.cached_content_token_count,
        reasoning_tokens=counts.thoughts_token_count,
    )
