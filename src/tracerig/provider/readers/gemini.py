"""generateContent, read by Google's SDK."""

from typing import Any

import msgspec

from tracerig.model.llm import Reply, ToolCall, Usage
from tracerig.provider.readers.base import NOWHERE, Reading, Readings, Replay, added, joined


def read(replay: Replay) -> Readings:
    from google import genai

    if not replay.streamed:  # one chunk, or an array of them
        chunks = msgspec.json.decode(b"".join(replay.pieces), type=dict[str, Any] | list[Any])
        listed = chunks if isinstance(chunks, list) else [chunks]
        replay = Replay([b"data: %b\n\n" % msgspec.json.encode(chunk) for chunk in listed], True)
    options = genai.types.HttpOptions(base_url=NOWHERE, httpx_client=replay.http_client())
    client, last = genai.Client(api_key="unused", vertexai=False, http_options=options), Reading()
    try:
        for chunk in client.models.generate_content_stream(model="unused", contents=""):
            yield (
                last := last.then(joined([last.reply, _reply(chunk)]), chunk.model_version, chunk.response_id)
            )
    except genai.errors.APIError:
        yield last.ending("error")


def _reply(chunk: Any) -> Reply:
    first = next((each for each in chunk.candidates or () if not each.index), None)
    parts = (first and first.content and first.content.parts) or ()
    reason = (first and first.finish_reason) or (chunk.prompt_feedback and chunk.prompt_feedback.block_reason)
    return Reply(
        text="".join(part.text or "" for part in parts if not part.thought),
        reasoning="".join(part.text or "" for part in parts if part.thought),
        tool_calls=tuple(
            ToolCall(call.id, call.name, msgspec.json.encode(call.args or {}).decode())
            for part in parts
            if (call := part.function_call)
        ),
        usage=_usage(chunk.usage_metadata),
        finish_reason=reason.value if reason else None,
    )


def _usage(counts: Any) -> Usage:
    if not counts:
        return Usage()
    return Usage(
        added(counts.prompt_token_count, counts.tool_use_prompt_token_count),
        added(counts.candidates_token_count, counts.thoughts_token_count),
        cache_read_tokens=counts.cached_content_token_count,
        reasoning_tokens=counts.thoughts_token_count,
    )
