"""What every LLM API is asked, what it is told to say, and the interface between the two."""

from collections.abc import Iterable, Iterator
from typing import Any, Literal, Protocol

import msgspec
from msgspec import Struct

from tracerig.model import conversation
from tracerig.model.llm import Api, Message, Reply, ToolCall, Usage
from tracerig.provider.apis.framings import Framing

Json = dict[str, Any]
ANY_OBJECT: Json = {"type": "object"}


class BadRequest(Exception):
    """A request that the real API would answer with status 400."""


class Choice(Struct, frozen=True):
    """What a request says about calling its tools."""

    mode: Literal["auto", "none", "required"] = "auto"
    # The only tools that may be called, if it names any.
    names: tuple[str, ...] = ()
    parallel: bool = True


class Embed(Struct, frozen=True):
    """What a request for embeddings asks."""

    inputs: tuple[str, ...]
    dimensions: int
    # As base64, and not as numbers.
    packed: bool


class Prompt(Struct, frozen=True, kw_only=True):
    """A request, reduced to what decides the reply."""

    model: str
    messages: tuple[Message, ...]
    conversation: tuple[conversation.Turn, ...]
    # The name of each tool on offer, and the schema of its arguments. None for a tool of free text.
    tools: dict[str, Json | None]
    # For a tool that is offered in a namespace, its name.
    namespaces: dict[str, str] = {}
    stream: bool
    choice: Choice = Choice()
    # What the reply must fit, if it is to be JSON.
    schema: Json | None = None
    # The ids of earlier replies' items that stand in the request in their place, by position.
    references: tuple[tuple[int, str], ...] = ()
    # The id of a response whose conversation this request continues.
    previous: str | None = None
    wants_usage: bool = False
    embed: Embed | None = None

    @property
    def tool_results(self) -> tuple[str, ...]:
        return tuple(message.text for message in self.messages if message.role == "tool")


class Tokens(Struct, frozen=True, kw_only=True):
    """Input includes cached input and output includes reasoning. Each API splits them its own way."""

    input: int
    cached: int
    output: int
    reasoning: int

    @property
    def written(self) -> int:
        """The part of `cached` that was written to the cache, for an API that tells it from what was read."""
        return self.cached // 3


class ToolUse(Struct, frozen=True, kw_only=True):
    # Without the API's prefix.
    id: str
    name: str
    deltas: tuple[str, ...]
    free_text: bool = False

    @property
    def arguments(self) -> str:
        return "".join(self.deltas)

    @property
    def as_object(self) -> Json:
        """For an API whose tools take nothing but an object."""
        if self.free_text:
            raise BadRequest(f"The script gives the tool {self.name} free text, which this API cannot carry.")
        return msgspec.json.decode(self.arguments, type=Json)


class Turn(Struct, frozen=True, kw_only=True):
    """What the model says, delta by delta: reasoning, then text, then tool calls."""

    id: str
    created: int
    prompt: Prompt
    tokens: Tokens
    reasoning: tuple[str, ...] = ()
    text: tuple[str, ...] = ()
    tools: tuple[ToolUse, ...] = ()
    send_done: bool = False
    faithful: bool = False

    def model(self, snapshot: str | None) -> str | None:
        """A real service answers to an alias with the name of a snapshot."""
        return None if snapshot is None else self.prompt.model + (snapshot if self.faithful else "")


class Event(Struct, frozen=True):
    """One event of a stream, and what it adds to the reply."""

    data: Json | msgspec.Raw
    name: str | None = None
    # Sent as it is, and not as a server-sent event.
    bare: bool = False
    text: str = ""
    reasoning: str = ""
    # Names a call and adds to its arguments. A call with no id is whole.
    tool: ToolCall | None = None
    usage: Usage | None = None
    finish_reason: str | None = None

    @property
    def is_delta(self) -> bool:
        return bool(self.text or self.reasoning or (self.tool and self.tool.arguments))


class Dialect(Protocol):
    """One LLM API. Each module of this package is one."""

    NAME: Api
    FRAMING: Framing
    # What a faithful reply adds to the model's name, or None if replies name no model.
    SNAPSHOT: str | None
    # The header in which a faithful reply names the request.
    REQUEST_ID: str | None

    def matches(self, path: str) -> bool:
        """Whether a POST to this path, whatever its prefix, is a call."""

    def read(self, body: Json, target: str) -> Prompt:
        """Raises BadRequest."""

    def response_id(self, turn: Turn) -> str | None: ...

    def events(self, turn: Turn) -> Iterator[Event]:
        """The streamed reply. Its last event is the terminal one."""

    def whole(self, turn: Turn, target: str) -> Json | list[Json]:
        """The same reply, not streamed."""

    def error(self, status: int, message: str) -> Json:
        """The body of a refusal."""

    def error_event(self, turn: Turn, sent: int, status: int, message: str) -> Event:
        """The end of a stream that fails after `sent` events."""


def meaning(events: Iterable[Event]) -> Reply:
    """What a client has been told by these events."""
    text, reasoning, usage, finish_reason = [], [], Usage(), None
    tools: dict[str | int, ToolCall] = {}
    for event in events:
        text.append(event.text)
        reasoning.append(event.reasoning)
        if tool := event.tool:
            key = tool.id or len(tools)
            so_far = tools[key].arguments if key in tools else ""
            tools[key] = ToolCall(tool.id, tool.name, so_far + tool.arguments)
        usage = event.usage or usage
        finish_reason = event.finish_reason or finish_reason
    return Reply(
        text="".join(text),
        reasoning="".join(reasoning),
        tool_calls=tuple(tools.values()),
        usage=usage,
        finish_reason=finish_reason,
    )


def model_of(body: Json) -> str:
    if not isinstance(model := body.get("model"), str):
        raise BadRequest("'model' must be a string.")
    return model


def required_list(body: Json, key: str) -> list[Json]:
    if not isinstance(body.get(key), list):
        raise BadRequest(f"'{key}' must be an array.")
    return objects(body[key])


def objects(value: object) -> list[Json]:
    """The objects in a JSON array. Agents send parts of many kinds, and the unknown are no error."""
    return [item for item in value if isinstance(item, dict)] if isinstance(value, list) else []


def member(holder: Json, key: str) -> Json:
    return value if isinstance(value := holder.get(key), dict) else {}


def text_of(content: object) -> str:
    """A string, or the text parts of an array, a line apart."""
    if isinstance(content, str):
        return content
    return "\n".join(part["text"] for part in objects(content) if isinstance(part.get("text"), str))


def system(content: object) -> list[Message]:
    """The system prompt of an API that keeps it outside the messages."""
    return [Message("system", text)] if (text := text_of(content)) else []


def offered(tools: Iterable[Json], *schema_keys: str) -> dict[str, Json | None]:
    """Each tool's name, and the schema under one of `schema_keys`."""
    return {
        str(tool.get("name", tool.get("type"))): None
        if tool.get("type") == "custom" and "input_schema" not in tool
        else next(filter(None, (member(tool, key) for key in schema_keys)), ANY_OBJECT)
        for tool in tools
    }
