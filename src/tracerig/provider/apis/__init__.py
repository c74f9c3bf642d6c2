"""The LLM APIs that the provider speaks. To add one, write a `base.Dialect` module and list it here."""

from tracerig.provider.apis import (
    anthropic_messages,
    bedrock_converse,
    bedrock_invoke,
    gemini,
    ollama,
    ollama_embeddings,
    openai_chat,
    openai_embeddings,
    openai_responses,
)
from tracerig.provider.apis.base import Dialect

DIALECTS: tuple[Dialect, ...] = (
    openai_chat,
    openai_responses,
    anthropic_messages,
    gemini,
    bedrock_converse,
    bedrock_invoke,
    ollama,
    openai_embeddings,
    ollama_embeddings,
)


def dialect_for(path: str) -> Dialect | None:
    return next((dialect for dialect in DIALECTS if dialect.matches(path)), None)
