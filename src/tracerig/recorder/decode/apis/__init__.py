"""The LLM APIs. To add one, write a module with a Dialect and list it here."""

from tracerig.recorder.decode.apis import embeddings
from tracerig.recorder.decode.apis.anthropic_messages import AnthropicMessages
from tracerig.recorder.decode.apis.base import Dialect
from tracerig.recorder.decode.apis.bedrock_converse import BedrockConverse
from tracerig.recorder.decode.apis.bedrock_invoke import BedrockInvoke
from tracerig.recorder.decode.apis.cohere import Cohere
from tracerig.recorder.decode.apis.gemini import Gemini
from tracerig.recorder.decode.apis.gemini_interactions import GeminiInteractions
from tracerig.recorder.decode.apis.ollama import Ollama
from tracerig.recorder.decode.apis.openai_chat import OpenAiChat
from tracerig.recorder.decode.apis.openai_completions import OpenAiCompletions
from tracerig.recorder.decode.apis.openai_realtime import OpenAiRealtime
from tracerig.recorder.decode.apis.openai_responses import OpenAiResponses

__all__ = ["Dialect", "dialect_for", "keeper_of", "route_of"]

# The first that fits a route reads it.
_DIALECTS: tuple[type[Dialect], ...] = (
    *(OpenAiChat, OpenAiResponses, AnthropicMessages, Gemini, GeminiInteractions, OpenAiCompletions),
    *(OpenAiRealtime, BedrockConverse, BedrockInvoke, Ollama, Cohere, embeddings.OllamaEmbeddings),
    *(embeddings.OpenAiEmbeddings, embeddings.CohereEmbeddings, embeddings.GeminiEmbeddings),
)


def route_of(path: str | None) -> str:
    """A path as the dialects match it."""
    return (path or "").partition("?")[0].rstrip("/").replace("%3A", ":")


def dialect_for(route: str) -> type[Dialect] | None:
    return next((dialect for dialect in _DIALECTS if dialect.takes(route)), None)


def keeper_of(route: str) -> type[Dialect] | None:
    """The API in which that route fetches or cancels an earlier call's reply."""
    return next((each for each in _DIALECTS if each.stored_path and each.stored_path.search(route)), None)
