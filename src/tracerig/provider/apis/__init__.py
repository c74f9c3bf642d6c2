"""The LLM APIs that the provider speaks. To add one, write a `base.Dialect` module and list it here."""

from tracerig.provider.apis import anthropic_messages, gemini, openai_chat, openai_responses
from tracerig.provider.apis.base import Dialect

DIALECTS: tuple[Dialect, ...] = (openai_chat, openai_responses, anthropic_messages, gemini)


def dialect_for(path: str) -> Dialect | None:
    return next((dialect for dialect in DIALECTS if dialect.matches(path)), None)
