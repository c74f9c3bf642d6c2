"""The words in which both a ledger and a tracer describe an LLM call."""

from typing import Literal

from msgspec import Struct

Api = Literal[
    "openai-chat", "openai-responses", "openai-completions", "openai-embeddings", "openai-realtime",
    "anthropic-messages", "gemini", "gemini-interactions", "gemini-embeddings", "bedrock-converse",
    "bedrock-invoke", "ollama", "ollama-embeddings", "cohere-chat", "cohere-embeddings",
]  # fmt: skip
Outcome = Literal["success", "error", "incomplete"]


class Message(Struct, frozen=True):
    """A request message, reduced to what every API and every tracer has."""

    role: str
    text: str


class ToolCall(Struct, frozen=True):
    id: str | None
    name: str
    # JSON text, or the raw input of a tool that takes free text.
    arguments: str


class Usage(Struct, frozen=True):
    """Counts as in OpenTelemetry's GenAI conventions: cached input is input. None when not sent."""

    input_tokens: int | None = None
    output_tokens: int | None = None
    # The first two are parts of the input, and the last is a part of the output.
    cache_read_tokens: int | None = None
    cache_write_tokens: int | None = None
    reasoning_tokens: int | None = None


class Reply(Struct, frozen=True, kw_only=True):
    """What the model said. After a cut or an error, the part that was sent."""

    text: str = ""
    reasoning: str = ""
    tool_calls: tuple[ToolCall, ...] = ()
    usage: Usage = Usage()
    finish_reason: str | None = None
