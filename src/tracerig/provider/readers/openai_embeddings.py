"""Embeddings, read by OpenAI's SDK."""

from tracerig.model.llm import Reply, Usage
from tracerig.provider.readers.base import Reading, Readings, Replay


def read(replay: Replay) -> Readings:
    import openai

    answer = replay.client(openai.OpenAI).embeddings.create(model="", input="")
    usage = Usage(answer.usage and answer.usage.prompt_tokens)
    yield Reading(Reply(usage=usage), "success", answer.model, getattr(answer, "id", None))
