"""The neutral form of what a request tells the model, whichever API or tracer spelled it."""

from msgspec import Struct


class _Part(Struct, frozen=True, omit_defaults=True, tag_field="type"):
    pass


class Text(_Part, frozen=True, tag="text"):
    text: str


class Reasoning(_Part, frozen=True, tag="reasoning"):
    """An earlier reply's reasoning, sent back in the clear."""

    text: str


class ToolUse(_Part, frozen=True, tag="tool_call"):
    """A tool call of an earlier reply. `arguments` is JSON text, or a tool's free text."""

    name: str
    arguments: str
    id: str | None = None


class ToolResult(_Part, frozen=True, tag="tool_result"):
    """What a tool returned: its text parts a line apart or, if it is an object, as JSON."""

    text: str
    # Of the call that it answers.
    id: str | None = None


class Media(_Part, frozen=True, tag="media"):
    """An image, a sound or a file: the hash of its bytes if they were sent, or else where it is."""

    media_type: str | None = None
    sha256: str | None = None
    uri: str | None = None


Part = Text | Reasoning | ToolUse | ToolResult | Media


class Turn(Struct, frozen=True):
    """One message. A system prompt that the API keeps apart comes first, with the role `system`."""

    # system, developer, user, assistant or tool. A tool's result may have `tool` or its API's own role.
    role: str
    parts: tuple[Part, ...]
