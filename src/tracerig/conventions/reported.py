"""One model call as a tracer's spans report it, whichever convention they follow."""

from collections.abc import Iterator, Mapping
from typing import Any, TypeVar

import msgspec
from msgspec import Struct

from tracerig.conventions.otlp import Kind, Span
from tracerig.conventions.shapes import looks_like_json
from tracerig.model.conversation import Part, Reasoning, Text, ToolResult, ToolUse, Turn
from tracerig.model.evidence import Action, Request, Server
from tracerig.model.llm import Message, Outcome, Reply, ToolCall, Usage

T = TypeVar("T")


class Reported(Struct, frozen=True, kw_only=True):
    """What the spans leave out is None."""

    span: Span
    # The ids of further spans that are part of this call.
    also: tuple[str, ...] = ()
    # The kind that the convention gives the span of a call to another process, if it says.
    kind: Kind | None = None
    model: str | None = None
    # The convention has one place for the model, which may hold the one that the reply names.
    either_model: bool = False
    conversation: tuple[Turn, ...] | None = None
    # The request's `max_tokens`, `temperature`, `top_p` and `stream`.
    settings: Mapping[str, float] = {}
    # The names of the tools that the request offered.
    tools: tuple[str, ...] | None = None
    answer: tuple[Part, ...] | None = None
    usage: Usage = Usage()
    total_tokens: int | None = None
    # A convention may have more than one place for it.
    finish_reasons: tuple[str, ...] = ()
    response_model: str | None = None
    response_id: str | None = None
    http_status: int | None = None
    # An exception's name, or an HTTP status.
    error_type: str | None = None
    server: Server | None = None
    first_chunk_seconds: float | None = None
    # A sentence for each value that is there but cannot be read.
    problems: tuple[str, ...] = ()

    def actions(self, name: str) -> tuple[Action, Action, Action]:
        """Its `llm.call`, with the id `name`, its `llm.request` and its `llm.response`."""
        status: Outcome = "error" if self.span.failed else "success"
        call = Action(
            id=name,
            kind="llm.call",
            status=status,
            coarse_status=True,
            start_ns=self.span.start_ns,
            end_ns=self.span.end_ns,
            server=self.server,
            http_status=self.http_status,
        )
        messages = tuple(each for turn in self.conversation or () for each in _messages(turn))
        asked = Request(
            model=self.model,
            either_model=self.either_model,
            messages=messages,
            conversation=self.conversation,
        )
        response = Action(
            id=f"{name}.response",
            kind="llm.response",
            status=status,
            coarse_status=True,
            response=self._reply(),
            response_model=self.response_model,
            response_id=self.response_id,
        )
        return call, Action(id=f"{name}.request", kind="llm.request", request=asked), response

    def _reply(self) -> Reply:
        parts = self.answer or ()
        return Reply(
            text="".join(part.text for part in parts if isinstance(part, Text)),
            reasoning="".join(part.text for part in parts if isinstance(part, Reasoning)),
            tool_calls=tuple(
                ToolCall(part.id, part.name, part.arguments) for part in parts if isinstance(part, ToolUse)
            ),
            usage=self.usage,
            finish_reason=next(iter(self.finish_reasons), None),
        )


class Values:
    """Typed access to attributes. One of the wrong type is noted in `problems`, and counts as missing."""

    def __init__(self, attributes: Mapping[str, Any]) -> None:
        self._attributes = attributes
        self.problems: list[str] = []

    def get(self, kind: type[T], *keys: str) -> T | None:
        """The first of `keys` that is there. A list or a table may be JSON in a string."""
        key = next((each for each in keys if self._attributes.get(each) is not None), None)
        if key is None:
            return None
        value = self._attributes[key]
        try:
            if kind not in (str, int, float, bool) and looks_like_json(value):
                return msgspec.json.decode(value, type=kind)
            whole = kind is int and isinstance(value, float) and value.is_integer()
            return msgspec.convert(int(value) if whole else value, kind)
        except (msgspec.DecodeError, UnicodeError, RecursionError) as error:
            self.problems.append(f"`{key}` cannot be read: {error}")
            return None

    def each(self, kind: type[T], key: str) -> list[T] | None:
        """A list, in which an item that cannot be read costs no other its place."""
        if (items := self.get(list[Any], key)) is None:
            return None
        found = []
        for item in items:
            try:
                found.append(msgspec.convert(item, kind))
            except msgspec.ValidationError as error:
                if (problem := f"an item of `{key}` cannot be read: {error}") not in self.problems:
                    self.problems.append(problem)
        return found

    def server(self) -> Server | None:
        server = Server(host=self.get(str, "server.address"), port=self.get(int, "server.port"))
        return None if server == Server() else server

    def http_status(self) -> int | None:
        return self.get(int, "http.response.status_code", "http.status_code")


def tool_names(definitions: object) -> Iterator[str]:
    """Of tools as any API defines them, or as the conventions do."""
    match definitions:
        case {"name": str(name)}:
            yield name
        case dict() | list():
            for each in definitions.values() if isinstance(definitions, dict) else definitions:
                yield from tool_names(each)


def json_text(value: object) -> str:
    return value if isinstance(value, str) else msgspec.json.encode(value).decode()


def _messages(turn: Turn) -> list[Message]:
    texts = [part.text for part in turn.parts if isinstance(part, Text | ToolResult) and part.text]
    # Results that are JSON can be compared by value only while they are apart.
    apart = len(texts) > 1 and any(isinstance(part, ToolResult) for part in turn.parts)
    return [Message(turn.role, text) for text in (texts if apart else ["\n".join(texts)])]
