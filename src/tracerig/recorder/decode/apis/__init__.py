"""The LLM APIs. To add one, write a module with a Dialect and list it here."""

from tracerig.recorder.decode.apis.anthropic_messages import AnthropicMessages
from tracerig.recorder.decode.apis.base import Dialect
from tracerig.recorder.decode.apis.gemini import Gemini
from tracerig.recorder.decode.apis.openai_chat import OpenAiChat
from tracerig.recorder.decode.apis.openai_responses import OpenAiResponses

__all__ = ["Dialect", "dialect_for", "route_of"]

_DIALECTS: tuple[type[Dialect], ...] = (OpenAiChat, OpenAiResponses, AnthropicMessages, Gemini)


def route_of(path: str | None) -> str:
    """A path as the dialects match it."""
    return (path or "").partition("?")[0].rstrip("/").replace("%3A", ":")


def dialect_for(route: str) -> type[Dialect] | None:
    return next((dialect for dialect in _DIALECTS if dialect.path.search(route)), None)
