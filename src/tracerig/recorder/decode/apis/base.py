"""What a module for an LLM API provides, and the parts that those modules share."""

import re
from abc import ABC, abstractmethod
from typing import Any, ClassVar

from tracerig.model.llm import Api, Message, Reply, ToolCall, Usage
from tracerig.recorder.decode import limits
from tracerig.recorder.decode.jsonvalue import Object, as_count, as_json, as_object, as_objects, as_text

TEXT, REASONING, TOOL, OTHER = "text", "reasoning", "tool", "other"


class Part:
    """Text, reasoning or a tool call's arguments, as it grows."""

    __slots__ = ("default", "id", "kind", "name", "pieces")

    def __init__(self, kind: str, start: Any = None, *, call_id: Any = None, name: Any = None) -> None:
        self.kind = kind
        self.id = as_text(call_id) or None
        self.name = as_text(name)
        self.pieces: list[str] = []
        # The arguments of a tool call that gets no piece.
        self.default = ""
        self.add(start)

    def add(self, piece: Any) -> None:
        if piece and isinstance(piece, str):
            self.pieces.append(piece)


class Dialect(ABC):
    """The class knows an API's requests. An instance gathers one reply."""

    api: ClassVar[Api]
    # In OpenTelemetry's words. A provider is known only by the API that it speaks, as the conventions allow.
    operation: ClassVar[str] = "chat"
    provider: ClassVar[str]
    # Searched for in a request's path, less its query.
    path: ClassVar[re.Pattern[str]]
    # Stands in for `is_request` when the body cannot be read, so it must fit no other kind of service.
    certain_path: ClassVar[re.Pattern[str]]
    # The `type` of the WebSocket message that starts a call, if the API has one.
    websocket_request: ClassVar[str | None] = None
    # Whether `[DONE]` is a terminal event. Gateways append it to any API's stream, even to one that broke.
    ends_with_done: ClassVar[bool] = False
    # Whether a stream may hold JSON outside any event, as Gemini's does when it fails.
    sends_bare_json: ClassVar[bool] = False

    def __init__(self) -> None:
        self.model: str | None = None
        self.id: str | None = None
        self.parts: list[Part] = []
        self.usage = Usage()
        self.finish_reason: str | None = None
        # A terminal event, or a whole reply, has come.
        self.finished = False
        self.error: str | None = None

    @staticmethod
    @abstractmethod
    def is_request(body: Object) -> bool: ...

    @staticmethod
    @abstractmethod
    def messages(body: Object) -> list[Message]: ...

    @classmethod
    def request_model(cls, path: str, body: Object) -> str | None:
        """The body's model, or else the group named `model` in `path`."""
        match = cls.path.search(path)
        return as_text(body.get("model")) or (match.groupdict().get("model") if match else None)

    @staticmethod
    def is_prewarm(body: Object) -> bool:
        return False

    @abstractmethod
    def read_event(self, event: Object) -> None:
        """Take one event of a streamed reply."""

    @abstractmethod
    def read_whole(self, body: Object) -> None:
        """Take a reply that was not streamed."""

    def read_text_delta(self, payload: bytes) -> bool:
        """An optional short cut: take an event that only adds text, and say whether it was one."""
        return False

    def take_event(self, event: Object) -> None:
        """`read_event`, within the limit. Raises Unreadable."""
        self.read_event(event)
        if len(self.parts) > limits.REPLY_PARTS:
            del self.parts[limits.REPLY_PARTS :]
            raise limits.Unreadable(f"the reply has more parts than the limit of {limits.REPLY_PARTS:,}")

    def read_error(self, holder: Object) -> None:
        """Take the `error` member, which all these APIs report a failure in."""
        if error := holder.get("error"):
            self.error = self.error or as_text(as_object(error).get("message")) or as_json(error)

    def identify(self, model: Any, response_id: Any) -> None:
        self.model = as_text(model) or self.model
        self.id = self.id or as_text(response_id) or None

    def reply(self) -> Reply:
        parts = self.parts
        return Reply(
            text="".join(piece for part in parts if part.kind == TEXT for piece in part.pieces),
            reasoning="".join(piece for part in parts if part.kind == REASONING for piece in part.pieces),
            tool_calls=tuple(
                ToolCall(part.id, part.name, "".join(part.pieces) or part.default)
                for part in parts
                if part.kind == TOOL
            ),
            usage=self.usage,
            finish_reason=self.finish_reason,
        )


def text_of(content: Any, between: str = "") -> str:
    """Content is text, or a list of parts of which some have text."""
    texts = (part.get("text") for part in as_objects(content))
    return as_text(content) or between.join(text for text in texts if isinstance(text, str))


def message_of(role: Any, content: Any) -> Message:
    return Message(as_text(role), text_of(content, between="\n"))


def system_prompt(content: Any) -> list[Message]:
    prompt = message_of("system", content)
    return [prompt] if prompt.text else []


def turn(role: Any, content: Any, tool_results: list[Any]) -> list[Message]:
    """For an API that puts tool results inside a user's message: each becomes a message of its own."""
    said = message_of(role, content)
    results = [message_of("tool", result) for result in tool_results]
    return [*results, said] if said.text or not results else results


def openai_usage(counts: Object, read: str, written: str) -> Usage:
    """OpenAI's two APIs differ only in their names for the input and the output."""
    cache = as_object(counts.get(f"{read}_details"))
    return Usage(
        total(counts, read),
        total(counts, written),
        total(cache, "cached_tokens"),
        total(cache, "cache_write_tokens"),
        total(as_object(counts.get(f"{written}_details")), "reasoning_tokens"),
    )


def total(counts: Object, *names: str) -> int | None:
    """The sum of those counts that were sent."""
    sent = [count for name in names if (count := as_count(counts.get(name))) is not None]
    return sum(sent) if sent else None
