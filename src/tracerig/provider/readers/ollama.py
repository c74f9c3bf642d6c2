"""Ollama's own API, read by the types of its client."""

import msgspec

from tracerig.model.llm import Reply, ToolCall, Usage
from tracerig.provider.apis.parts import json_text
from tracerig.provider.readers.base import Reading, Readings, Replay, joined


def read(replay: Replay) -> Readings:
    from ollama import ChatResponse

    last = Reading()
    for line in (
        line for piece in replay.play() for line in (piece.splitlines() if replay.streamed else [piece])
    ):
        sent = msgspec.json.decode(line)
        if sent.get("error"):
            yield last.ending("error")
            return
        chunk = ChatResponse(**sent)
        # The client's type has no place for the id that newer servers give a call.
        ids = (call.get("id") for call in sent["message"].get("tool_calls") or ())
        functions = (call.function for call in chunk.message.tool_calls or ())
        piece = Reply(
            text=chunk.message.content or "",
            reasoning=chunk.message.thinking or "",
            tool_calls=tuple(ToolCall(next(ids), each.name, json_text(each.arguments)) for each in functions),
            usage=Usage(chunk.prompt_eval_count, chunk.eval_count),
            finish_reason=chunk.done_reason,
        )
        last = last.then(joined([last.reply, piece]), chunk.model)
        yield last.ending("success") if chunk.done else last


def read_embeddings(replay: Replay) -> Readings:
    from ollama import EmbedResponse

    answer = EmbedResponse.model_validate_json(b"".join(replay.pieces))
    yield Reading(Reply(usage=Usage(answer.prompt_eval_count)), "success", answer.model)
