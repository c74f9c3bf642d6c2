"""What a module for an LLM API provides, and the parts that those modules share."""

import re
from abc import ABC, abstractmethod
from typing import Any, ClassVar, Literal
from urllib.parse import unquote

from tracerig.model.conversation import Turn
from tracerig.model.llm import Api, Reply, ToolCall, Usage
from tracerig.recorder.decode import limits
from tracerig.recorder.decode.events import Headers
from tracerig.recorder.decode.jsonvalue import Object, as_count, as_json, as_object, as_text

TEXT, REASONING, TOOL, OTHER = "text", "reasoning", "tool", "other"
# Where DeepSeek, Moonshot, Mistral and gateways to Anthropic count what was read from the cache.
_OTHER_CACHED = ("prompt_cache_hit_tokens", "cached_tokens", "num_cached_tokens", "cache_read_input_tokens")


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
    # Where the reply of a call that goes on in the background is fetched or cancelled.
    stored_path: ClassVar[re.Pattern[str] | None] = None
    # How it streams, beside server-sent events: as lines of JSON, or as Amazon's event stream.
    framing: ClassVar[Literal["lines", "aws"] | None] = None
    # Members of a whole reply that are never parsed.
    unread: ClassVar[tuple[str, ...]] = ()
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
    def conversation(body: Object) -> list[Turn]: ...

    @staticmethod
    def failed_tools(body: Object) -> dict[str, bool]:
        """Whether each tool whose result it carries failed, in an API that has a flag for that."""
        return {}

    @classmethod
    def takes(cls, route: str) -> bool:
        return cls.path.search(route) is not None

    @classmethod
    def operation_of(cls, route: str, body: Object) -> str:
        return cls.operation

    @classmethod
    def streams(cls, route: str, body: Object) -> bool:
        """By the body, or else by the group named `stream` in `path`."""
        match = cls.path.search(route)
        return body.get("stream") is True or bool(match and match.groupdict().get("stream"))

    @classmethod
    def request_model(cls, path: str, body: Object) -> str | None:
        """The body's model, or else the group named `model` in `path`."""
        match = cls.path.search(path)
        return as_text(body.get("model")) or unquote((match and match.groupdict().get("model")) or "") or None

    @staticmethod
    def is_prewarm(body: Object) -> bool:
        return False

    @abstractmethod
    def read_event(self, event: Object) -> None:
        """Take one event of a streamed reply."""

    @abstractmethod
    def read_whole(self, body: Object) -> None:
        """Take a reply that was not streamed."""

    def read_head(self, headers: Headers) -> None:  # noqa: B027
        """Take the response's headers."""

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
        """Take the `error` member, which most of these APIs report a failure in."""
        if error := holder.get("error"):
            self.error = self.error or as_text(as_object(error).get("message")) or as_json(error)

    def end_with(self, reason: str, *, failed: bool = False) -> None:
        self.finished, self.finish_reason = True, reason or None
        if failed:
            self.error = self.error or f"the reply ended with `{reason}`"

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


def openai_usage(counts: Object, read: str, written: str) -> Usage:
    """OpenAI's two APIs differ only in their names for the input and the output."""
    cache = as_object(counts.get(f"{read}_details"))
    given, made = total(counts, read), total(counts, written)
    thought = _first(
        total(as_object(counts.get(f"{written}_details")), "reasoning_tokens"),
        total(counts, "reasoning_tokens"),
    )
    # xAI, and Gemini behind OpenAI's API, count reasoning in the total and not in the output.
    if (
        given is not None
        and made is not None
        and (rest := (total(counts, "total_tokens") or 0) - given - made) > 0
    ):
        made, thought = (made + rest, rest) if thought in (None, rest) else (made, thought)
    cached = total(cache, "cached_tokens"), *(total(counts, name) for name in _OTHER_CACHED)
    stored = total(cache, "cache_write_tokens"), total(counts, "cache_creation_input_tokens")
    return Usage(given, made, _first(*cached), _first(*stored), thought)


def _first(*counts: int | None) -> int | None:
    return next((count for count in counts if count is not None), None)


def total(counts: Object, *names: str) -> int | None:
    """The sum of those counts that were sent."""
    sent = [count for name in names if (count := as_count(counts.get(name))) is not None]
    return sum(sent) if sent else None
