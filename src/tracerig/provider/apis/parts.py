"""What the APIs share in reading a request into the neutral form of a conversation."""

import base64
import hashlib
from collections.abc import Callable, Iterable
from urllib.parse import unquote_to_bytes

import msgspec

from tracerig.model.conversation import Media, Part, Text, ToolResult, Turn
from tracerig.model.llm import Message
from tracerig.provider.apis.base import Json, objects, text_of

ReadPart = Callable[[Json], Part | None]


def of(content: object, read: ReadPart) -> tuple[Part, ...]:
    """A string is one text. In an array, a part that `read` does not know is left out."""
    if isinstance(content, str):
        return (Text(content),)
    return tuple(part for each in objects(content) if (part := read(each)))


def system(content: object, read: ReadPart) -> list[Turn]:
    return [Turn("system", of(content, read))] if text_of(content) else []


def messages(turns: Iterable[Turn]) -> tuple[Message, ...]:
    """Each result of a tool, and then the turn's text."""
    found: list[Message] = []
    for turn in turns:
        results = [Message("tool", part.text) for part in turn.parts if isinstance(part, ToolResult)]
        words = "\n".join(part.text for part in turn.parts if isinstance(part, Text))
        found += results + [Message(turn.role, words)] * bool(words or not results)
    return tuple(found)


def string(value: object) -> str | None:
    return value if isinstance(value, str) else None


def text(part: Json) -> Text | None:
    return Text(part["text"]) if isinstance(part.get("text"), str) else None


def json_text(value: object) -> str:
    """Text as it is, and any other value as JSON."""
    return (value or "") if isinstance(value, str | None) else msgspec.json.encode(value).decode()


def result(output: object, call_id: object) -> ToolResult:
    is_content = isinstance(output, list) and all(isinstance(p, dict) and "type" in p for p in output)
    return ToolResult(text_of(output) if is_content else json_text(output), string(call_id))


def inline(media_type: object, encoded: object) -> Media:
    """Media in base64 of either alphabet, padded or not."""
    try:
        data = base64.urlsafe_b64decode(f"{encoded}==") if isinstance(encoded, str) else None
    except ValueError:
        data = None
    return Media(string(media_type), None if data is None else hashlib.sha256(data).hexdigest())


def linked(place: object) -> Media:
    """Media in a `data:` URL, or at any other URL or file id."""
    if not isinstance(place, str) or not place.startswith("data:"):
        return Media(uri=string(place))
    head, _, data = place.removeprefix("data:").partition(",")
    media_type = head.partition(";")[0] or None
    if head.endswith(";base64"):
        return inline(media_type, data)
    return Media(media_type, hashlib.sha256(unquote_to_bytes(data)).hexdigest())
