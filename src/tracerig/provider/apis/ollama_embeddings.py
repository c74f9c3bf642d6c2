"""Ollama's own API for embeddings."""

from tracerig.model.llm import Api
from tracerig.provider.apis import ollama, openai_embeddings
from tracerig.provider.apis.base import Json, Turn

NAME: Api = "ollama-embeddings"
FRAMING = ollama.FRAMING
SNAPSHOT = ollama.SNAPSHOT
REQUEST_ID = ollama.REQUEST_ID

response_id = ollama.response_id
read = openai_embeddings.read
events = openai_embeddings.events
error = ollama.error
error_event = ollama.error_event


def matches(path: str) -> bool:
    return path.endswith("/api/embed")


def whole(turn: Turn, target: str) -> Json:
    vectors = list(openai_embeddings.vectors(turn))
    return {"model": turn.prompt.model, "embeddings": vectors, "prompt_eval_count": turn.tokens.input}
