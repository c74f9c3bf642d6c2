"""Two ways in which other conventions hold messages, turned into those of the GenAI conventions.

One is a flat list of numbered attributes. The other is the JSON of a vendor's API, kept as it was.
"""

import contextlib
from collections import defaultdict
from collections.abc import Iterator
from typing import Any

import msgspec

from tracerig.conventions.otlp import Attributes

_HOLDERS = {"user": ("messages", "input", "contents"), "assistant": ("choices", "output", "candidates")}
_INSTRUCTIONS = ("system", "instructions", "system_instruction", "systemInstruction")


def numbered(attributes: Attributes, prefix: str) -> list[Attributes]:
    """For each N in order, the attributes `prefix.N.KEY` by their KEY."""
    found: dict[tuple[int, str], Attributes] = defaultdict(dict)
    for key, value in attributes.items():
        number, _, rest = key.removeprefix(f"{prefix}.").partition(".")
        if key.startswith(f"{prefix}.") and number.isdecimal():
            found[len(number), number][rest] = value
    return [found[number] for number in sorted(found)]


def looks_like_json(value: Any) -> bool:
    return isinstance(value, str) and value.lstrip().startswith(("[", "{"))


def parsed(value: Any) -> Any:
    """A list or a table that is JSON in a string. Anything else stays as it is."""
    if looks_like_json(value):
        with contextlib.suppress(msgspec.DecodeError, UnicodeError, RecursionError):
            return msgspec.json.decode(value)
    return value


def table(value: Any) -> Attributes:
    return found if isinstance(found := parsed(value), dict) else {}


def tool_call(call_id: Any, name: Any, arguments: Any) -> Attributes:
    return {"type": "tool_call", "id": call_id, "name": name, "arguments": arguments}


def tool_result(call_id: Any, result: Any) -> Attributes:
    return {"type": "tool_call_response", "id": call_id, "response": result}


def flat_message(own: Attributes) -> Attributes:
    """One of OpenInference's numbered messages, whose attributes all begin with `message.`."""
    return {"role": own.get("message.role", ""), "parts": [*_flat_parts(own)]}


def _flat_parts(own: Attributes) -> Iterator[Attributes]:
    contents, text = numbered(own, "message.contents"), own.get("message.content")
    parts = [{"type": "text", "content": text}] if text is not None else []
    for each in contents:
        if (kind := each.get("message_content.type", "text")) in ("text", "reasoning"):
            parts.append({"type": kind, "content": each.get("message_content.text")})
        elif kind == "image":
            parts.append({"type": "uri", "uri": each.get("message_content.image.image.url")})
    if own.get("message.role") == "tool" or "message.tool_call_id" in own:
        yield tool_result(own.get("message.tool_call_id"), parts)
    else:
        yield from parts
    # A tool call may be among the contents too, which gives its place.
    for each in numbered(own, "message.tool_calls") or contents:
        call = [each.get(f"tool_call.{key}") for key in ("id", "function.name", "function.arguments")]
        if any(call):
            yield tool_call(*call)


def messages(value: Any) -> Any:
    """A list, or JSON of one, of what `message` takes. The reader refuses all else."""
    return [message(each) for each in items] if isinstance(items := parsed(value), list) else value


def conversation(value: Any, role: str) -> list[Any] | None:
    """The messages in a whole request or reply of any API, in a list, or in a bare text of `role`'s."""
    # LangWatch wraps a value with the name of its type, sometimes twice.
    while (body := table(value)).keys() == {"type", "value"}:
        value = body["value"]
    # For a call that got no reply, LangSmith writes a body with nothing in it.
    if value is None or parsed(value) in ({}, {"output": None}):
        return None
    held = next((body[key] for key in _HOLDERS[role] if body.get(key) is not None), parsed(value))
    items = held if isinstance(held, list) else [held]
    if items and not any(map(_is_message, items)):
        # A reply's text may itself be JSON, with any keys.
        items = [{"role": role, "content": held if isinstance(held, str) and role == "user" else value}]
    system = next(filter(None, map((body | table(body.get("config"))).get, _INSTRUCTIONS)), None)
    if system and role == "user":
        items = [{"role": "system", "content": table(system).get("parts", system)}, *items]
    return [message(each, role) for each in items]


def _is_message(item: Any) -> bool:
    match item:
        case (
            {"role": _}
            | {"type": _}
            | {"message": dict()}
            | {"content": {"parts": _}}
            | {"parts": [dict(), *_]}
        ):
            return True
    # LangSmith leaves the role out of a streamed reply of Gemini's.
    return isinstance(item, dict) and item.keys() >= {"content", "usage_metadata"}


def parts_or_text(value: Any) -> Any:
    """A message's content in a string, which is JSON if it has several parts."""
    parts = parsed(value)
    typed = isinstance(parts, list) and parts and all("type" in table(each) for each in parts)
    return parts if typed else value


def message(item: Any, role: str | None = None) -> Any:
    """A message of the conventions or of any API, an item of Responses, or a choice that holds a message.

    `role` is for a message that names none.
    """
    match item:
        case {"message": dict(held)} | {"content": {"parts": _} as held} if "role" not in item:
            found = _message({"role": "assistant"} | held)
        case dict():
            found = _message({"role": role} | item if role and "type" not in item else item)
        case _:
            return item
    reason = item.get("finish_reason") or item.get("finishReason") or item.get("stop_reason")
    return found | {"finish_reason": reason}


def _message(item: Attributes) -> Attributes:
    match item:
        case {"parts": parts}:
            return item | {"parts": [*map(_part, parts)] if isinstance(parts, list) else parts}
        case {"type": "function_call" | "custom_tool_call"}:
            call = tool_call(item.get("call_id"), item.get("name"), item.get("arguments", item.get("input")))
            return {"role": "assistant", "parts": [call]}
        case {"type": "function_call_output" | "custom_tool_call_output"}:
            return {"role": "tool", "parts": [tool_result(item.get("call_id"), item.get("output"))]}
        case {"type": "reasoning"}:
            texts = (part for key in ("summary", "content") for part in _list(item.get(key)))
            thoughts = [{"type": "reasoning", "content": table(part).get("text")} for part in texts]
            return {"role": "assistant", "parts": thoughts}
        case {"role": "tool"}:
            return {"role": "tool", "parts": [tool_result(item.get("tool_call_id"), item.get("content"))]}
        case {"role": role}:
            return {"role": role, "parts": [*_said(item)]}
        case {"type": str()}:
            # An item of a tool that the API has built in.
            return {"role": "assistant", "parts": []}
    return item


def _said(item: Attributes) -> Iterator[Any]:
    if thought := item.get("reasoning_content") or item.get("reasoning"):
        yield {"type": "reasoning", "content": thought}
    content = item.get("content")
    yield from map(_part, filter(None, content if isinstance(content, list) else [content]))
    for call in map(table, _list(item.get("tool_calls"))):
        function = table(call.get("function"))
        yield tool_call(call.get("id"), function.get("name"), function.get("arguments"))


def _part(part: Any) -> Any:
    match part:
        case str(text) | {"type": "text" | "input_text" | "output_text", "text": text}:
            return {"type": "text", "content": text}
        case {"type": "thinking", "thinking": text}:
            return {"type": "reasoning", "content": text}
        case {"type": "tool_use"}:
            return tool_call(part.get("id"), part.get("name"), part.get("input"))
        case {"type": "tool_result"}:
            return tool_result(part.get("tool_use_id"), part.get("content"))
        case {"image_url": {"url": uri} | str(uri)} | {"source": {"url": uri}}:
            return {"type": "uri", "uri": uri}
        case {"source": {"data": data} as source}:
            return {"type": "blob", "mime_type": source.get("media_type"), "content": data}
        case dict() if "type" not in part:
            return _gemini_part(part)
    return part


def _gemini_part(part: Attributes) -> Attributes:
    """It has no type, but one field that is not null. The REST API and the Python SDK spell them apart."""
    match part:
        case {"functionCall": dict(call)} | {"function_call": dict(call)}:
            return tool_call(call.get("id"), call.get("name"), call.get("args"))
        case {"functionResponse": dict(result)} | {"function_response": dict(result)}:
            return tool_result(result.get("id"), result.get("response"))
        case {"inlineData": dict(blob)} | {"inline_data": dict(blob)}:
            media_type = blob.get("mimeType", blob.get("mime_type"))
            return {"type": "blob", "mime_type": media_type, "content": blob.get("data")}
        case {"fileData": {"fileUri": uri}} | {"file_data": {"file_uri": uri}}:
            return {"type": "uri", "uri": uri}
        case {"text": str(text)}:
            return {"type": "reasoning" if part.get("thought") else "text", "content": text}
    return part


def _list(value: Any) -> list[Any]:
    return value if isinstance(value, list) else []
