"""What the dialects share in reading a request into the neutral form of a conversation."""

from collections.abc import Callable, Iterable, Iterator
from typing import Any

from tracerig.model.conversation import Media, Part, Text, ToolResult, ToolUse, Turn
from tracerig.recorder.decode.jsonvalue import Object, as_json, as_objects, as_text

ReadPart = Callable[[Object], Part | None]


def text_of(content: Any, between: str = "") -> str:
    """Content is text, or a list of parts of which some have text."""
    texts = (part.get("text") for part in as_objects(content))
    return as_text(content) or between.join(text for text in texts if isinstance(text, str))


def text_part(part: Object) -> Part | None:
    return Text(part["text"]) if isinstance(part.get("text"), str) else None


def turn(role: Any, content: Any, read: ReadPart = text_part, more: Iterable[Part] = ()) -> Turn:
    """One message. Unless it holds tools' results, it has a text, if only an empty one."""
    parts: list[Part] = (
        [Text(content)] if isinstance(content, str) else [*filter(None, map(read, as_objects(content)))]
    )
    parts += more
    if not any(isinstance(part, Text | ToolResult) for part in parts):
        parts.insert(0, Text(""))
    return Turn(as_text(role), tuple(parts))


def system_prompt(content: Any) -> list[Turn]:
    return [turn("system", content)] if text_of(content) else []


def chat(body: Object, read: ReadPart) -> list[Turn]:
    """For an API that has `messages`, and `system` apart from them."""
    asked = (turn(each.get("role"), each.get("content"), read) for each in as_objects(body.get("messages")))
    return [*system_prompt(body.get("system")), *asked]


def blocks(body: Object) -> Iterator[Object]:
    return (block for each in as_objects(body.get("messages")) for block in as_objects(each.get("content")))


def texts(value: Any) -> list[Turn]:
    """For an API that takes a text, or a list of them."""
    listed = value if isinstance(value, list) else [value]
    return [turn("user", each) for each in listed if isinstance(each, str)]


def tool_use(name: Any, arguments: Any, call_id: Any) -> ToolUse:
    return ToolUse(as_text(name), as_json(arguments), as_text(call_id) or None)


def tool_result(content: Any, call_id: Any) -> ToolResult:
    return ToolResult(text_of(content, between="\n"), as_text(call_id) or None)


def inline(media_type: Any, encoded: Any) -> Media:
    kind = as_text(media_type)
    return Media(kind or None, uri=f"data:{kind};base64,{as_text(encoded)}")


def linked(place: Any, media_type: Any = None) -> Media:
    return Media(as_text(media_type) or None, uri=as_text(place) or None)
