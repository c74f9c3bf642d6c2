"""OpenTelemetry's GenAI conventions: a span for each call, with messages that are lists of typed parts."""

import base64
import contextlib
import hashlib
from collections.abc import Iterable, Iterator, Sequence
from typing import Any

from msgspec import Struct
from msgspec.structs import replace

from tracerig.conventions import genai_older
from tracerig.conventions.otlp import Attributes, Record, Span
from tracerig.conventions.reported import Reported, Values, json_text, tool_names
from tracerig.conventions.shapes import message, messages, parts_or_text
from tracerig.model.conversation import Media, Part, Reasoning, Text, ToolResult, ToolUse, Turn
from tracerig.model.llm import Usage

_DETAILS = "gen_ai.client.inference.operation.details"
_SYSTEM, _ASKED, _ANSWERED = "gen_ai.system_instructions", "gen_ai.input.messages", "gen_ai.output.messages"
_ANSWERING = ("assistant", "model", "ai")
_SETTINGS: dict[str, type[float]] = {"max_tokens": int, "temperature": float, "top_p": float, "stream": bool}


class _Part(Struct):
    type: str
    content: Any = None
    id: str | None = None
    name: str | None = None
    arguments: Any = None
    response: Any = None
    # What early versions of the conventions called `response`.
    result: Any = None
    mime_type: str | None = None
    uri: str | None = None
    file_id: str | None = None


class _Message(Struct):
    role: str
    parts: list[_Part] = []
    finish_reason: str | None = None


def is_content(key: str) -> bool:
    """Whether the attribute or event is one in which these conventions have, or had, a call's messages."""
    return key in (_SYSTEM, _DETAILS) or genai_older.is_content(key)


def with_content(span: Span, records: Sequence[Record]) -> Attributes:
    """The content may be in an event, which is a log record or a part of the span."""
    events = [event.attributes for event in span.events if event.name == _DETAILS]
    logged = [record.attributes for record in records if record.name == _DETAILS]
    older = genai_older.content(span, records)
    found = {key: value for each in (older, *logged, *events, span.attributes) for key, value in each.items()}
    # Laminar writes both forms, and has Responses' instructions only in the older one.
    match older.get(_ASKED), messages(found.get(_ASKED)):
        case [{"role": "system", "parts": parts}, *_], [{"role": "user"}, *_]:
            found.setdefault(_SYSTEM, parts)
    return found


def translated(span: Span, attributes: Attributes, *, either_model: bool) -> Reported:
    """For a convention that asks for no span kind. `attributes` are what its own would be in this one."""
    return replace(read(span, span.attributes | attributes), kind=None, either_model=either_model)


def settings_of(parameters: Attributes) -> Attributes:
    """Those that are judged, among the parameters of a request to any API."""
    limits = (parameters.get(f"max_{word}tokens") for word in ("", "completion_", "output_"))
    return {name: parameters.get(name) for name in _SETTINGS} | {
        "max_tokens": next(filter(None, limits), None)
    }


def read(span: Span, attributes: Attributes) -> Reported:
    """`attributes` are the span's or, from another convention, what they would be in this one."""
    # Many tracers keep these in the shapes of the API that they saw.
    shaped = {key: messages(attributes.get(key)) for key in (_ASKED, _ANSWERED)}
    shaped[_SYSTEM] = message({"role": "system", "content": parts_or_text(attributes.get(_SYSTEM))})["parts"]
    values = Values(attributes | shaped)
    system = values.get(list[_Part], _SYSTEM)
    asked, answered = values.each(_Message, _ASKED), values.each(_Message, _ANSWERED)
    turns = [Turn(each.role, _parts(each.parts)) for each in asked or ()]
    # OpenLIT gives a system message in both places.
    if system and (instructions := Turn("system", _parts(system))) not in turns[:1]:
        turns.insert(0, instructions)
    # With one choice, several messages are the items or the chunks of one reply.
    if answered and (values.get(int, "gen_ai.request.choice.count") or 1) > 1:
        del answered[1:]
    for role in {each.role for each in answered or () if each.role.lower() not in _ANSWERING}:
        values.problems.append(f"`gen_ai.output.messages` has the role `{role}`, not the model's")
    reasons = (values.get(list[str], "gen_ai.response.finish_reasons") or [])[-1:]
    reasons += [each.finish_reason or "" for each in (answered or [])[-1:]]
    settings = {name: values.get(kind, f"gen_ai.request.{name}") for name, kind in _SETTINGS.items()}
    answer = None if answered is None else _parts(part for each in answered for part in each.parts)
    # OpenLIT keeps a stream's reasoning apart from its messages.
    thought = values.get(str, "gen_ai.content.reasoning")
    if thought and not any(isinstance(part, Reasoning) for part in answer or ()):
        answer = (Reasoning(thought), *(answer or ()))
    offered = values.get(list[Any], "gen_ai.tool.definitions")
    return Reported(
        span=span,
        kind="CLIENT",
        model=values.get(str, "gen_ai.request.model"),
        conversation=None if asked is None else tuple(turns),
        settings={name: value for name, value in settings.items() if value is not None},
        tools=None if offered is None else tuple(tool_names(offered)),
        answer=answer,
        usage=usage(values),
        total_tokens=values.get(int, "gen_ai.usage.total_tokens"),
        finish_reasons=tuple(dict.fromkeys(filter(None, reasons))),
        response_model=values.get(str, "gen_ai.response.model"),
        response_id=values.get(str, "gen_ai.response.id"),
        http_status=values.http_status(),
        error_type=values.get(str, "error.type"),
        server=values.server(),
        first_chunk_seconds=values.get(float, "gen_ai.response.time_to_first_chunk"),
        problems=tuple(values.problems),
    )


def usage(values: Values) -> Usage:
    def count(*names: str) -> int | None:
        return values.get(int, *(f"gen_ai.usage.{name}" for name in names))

    return Usage(
        count("input_tokens", "prompt_tokens"),
        count("output_tokens", "completion_tokens"),
        count("cache_read.input_tokens", "cache_read_input_tokens"),
        count("cache_write.input_tokens", "cache_creation.input_tokens", "cache_creation_input_tokens"),
        count("reasoning.output_tokens", "reasoning_tokens"),
    )


def _parts(parts: Iterable[_Part]) -> tuple[Part, ...]:
    return tuple(found for part in parts for found in _part(part))


def _part(part: _Part) -> Iterator[Part]:
    """The conventions let a tracer add types of its own, which say nothing that can be compared."""
    match part.type:
        case "text":
            yield Text(_text(part.content))
        case "reasoning" | "thinking":
            yield Reasoning(_text(part.content))
        case "tool_call":
            yield ToolUse(
                part.name or "", "" if part.arguments is None else json_text(part.arguments), part.id
            )
        case "tool_call_response":
            yield ToolResult(_text(part.result if part.response is None else part.response), part.id)
        case "blob":
            yield Media(part.mime_type, _sha256(part.content))
        case "uri" | "file":
            yield _linked(part.uri or part.file_id, part.mime_type)


def _text(value: Any) -> str:
    """A tool's result is left as the client gave it: text, the API's own parts, or any JSON."""
    if isinstance(value, list) and all(isinstance(each, dict) and "type" in each for each in value):
        texts = (each.get("text", each.get("content")) for each in value if "text" in str(each["type"]))
        return "\n".join(text for text in texts if isinstance(text, str))
    return "" if value is None else json_text(value)


def _linked(uri: str | None, media_type: str | None) -> Media:
    head, inline, content = (uri or "").partition(";base64,")
    if inline and head.startswith("data:"):
        return Media(head.removeprefix("data:"), _sha256(content))
    return Media(media_type, uri=uri)


def _sha256(content: object) -> str | None:
    with contextlib.suppress(ValueError):
        if content and isinstance(content, str):
            return hashlib.sha256(base64.b64decode(content, altchars=b"-_")).hexdigest()
    return None
