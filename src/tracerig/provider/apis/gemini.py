"""The Gemini API's generateContent and streamGenerateContent."""

import re
from collections.abc import Iterator
from urllib.parse import parse_qs, unquote

import msgspec

from tracerig.model import conversation as said
from tracerig.model.llm import Api, Message, ToolCall, Usage
from tracerig.provider.apis import base, framings, parts
from tracerig.provider.apis.base import Choice, Event, Json, Prompt, ToolUse, Turn

NAME: Api = "gemini"
FRAMING = framings.server_sent(b"\r\n")
SNAPSHOT: str | None = "-001"
REQUEST_ID: str | None = None

_METHOD = re.compile(r"/models/(?P<model>[^/]+):(?:(?P<stream>streamG)|g)enerateContent$")
_ERRORS = {
    401: "UNAUTHENTICATED",
    403: "PERMISSION_DENIED",
    404: "NOT_FOUND",
    429: "RESOURCE_EXHAUSTED",
    503: "UNAVAILABLE",
    504: "DEADLINE_EXCEEDED",
}


def matches(path: str) -> bool:
    return _METHOD.search(unquote(path)) is not None


def response_id(turn: Turn) -> str:
    return turn.id


def read(body: Json, target: str) -> Prompt:
    instructions = base.objects([_field(body, "systemInstruction")])
    messages = [message for each in instructions for message in base.system(each.get("parts"))]
    turns = [turn for each in instructions for turn in parts.system(each.get("parts"), _part)]
    for content in base.required_list(body, "contents"):
        role = "assistant" if content.get("role") == "model" else "user"
        given = base.objects(content.get("parts"))
        turns.append(said.Turn(role, parts.of(given, _part)))
        results = base.objects([_field(part, "functionResponse") for part in given])
        messages += [Message("tool", msgspec.json.encode(each.get("response")).decode()) for each in results]
        if (text := base.text_of(given)) or not results:
            messages.append(Message(role, text))
    groups = (base.objects(_field(tool, "functionDeclarations")) for tool in base.objects(body.get("tools")))
    schemas = "parameters", "parametersJsonSchema", "parameters_json_schema"
    method = _method(target)
    return Prompt(
        model=method["model"],
        messages=tuple(messages),
        conversation=tuple(turns),
        tools=base.offered((tool for group in groups for tool in group), *schemas),
        stream=bool(method["stream"]) and parse_qs(target.partition("?")[2]).get("alt") == ["sse"],
        choice=_choice(_table(_table(body, "toolConfig"), "functionCallingConfig")),
        schema=_schema(_table(body, "generationConfig")),
    )


def _choice(config: Json) -> Choice:
    mode, names = str(config.get("mode", "AUTO")).upper(), _field(config, "allowedFunctionNames")
    allowed = tuple(map(str, names)) if isinstance(names, list) else ()
    return Choice("required" if mode == "ANY" else "none" if mode == "NONE" else "auto", allowed)


def _schema(config: Json) -> Json | None:
    if _field(config, "responseMimeType") != "application/json":
        return None
    return _table(config, "responseJsonSchema") or _table(config, "responseSchema") or base.ANY_OBJECT


def _part(part: Json) -> said.Part | None:
    if isinstance(call := _field(part, "functionCall"), dict):
        arguments = parts.json_text(call.get("args") or {})
        return said.ToolUse(str(call.get("name")), arguments, parts.string(call.get("id")))
    if isinstance(result := _field(part, "functionResponse"), dict):
        return parts.result(result.get("response"), result.get("id"))
    if isinstance(blob := _field(part, "inlineData"), dict):
        return parts.inline(_field(blob, "mimeType"), blob.get("data"))
    if isinstance(file := _field(part, "fileData"), dict):
        return said.Media(parts.string(_field(file, "mimeType")), uri=parts.string(_field(file, "fileUri")))
    text = parts.text(part)
    return said.Reasoning(text.text) if text and part.get("thought") else text


def events(turn: Turn) -> Iterator[Event]:
    for piece in turn.reasoning:
        yield Event(_chunk(turn, [{"text": piece, "thought": True}]), reasoning=piece)
    for piece in turn.text:
        yield Event(_chunk(turn, [{"text": piece}]), text=piece)
    for tool in turn.tools:
        yield Event(_chunk(turn, [_function_call(tool)]), tool=ToolCall(None, tool.name, tool.arguments))
    tokens = turn.tokens
    usage = Usage(tokens.input, tokens.output, tokens.cached, None, tokens.reasoning)
    yield Event(_last_chunk(turn, [{"text": ""}]), usage=usage, finish_reason="STOP")


def whole(turn: Turn, target: str) -> Json | list[Json]:
    parts: list[Json] = [{"text": "".join(turn.reasoning), "thought": True}] if turn.reasoning else []
    if turn.text or not turn.tools:
        parts.append({"text": "".join(turn.text)})
    parts += map(_function_call, turn.tools)
    # Without alt=sse, the streaming method answers with an array of chunks.
    return [_last_chunk(turn, parts)] if _method(target)["stream"] else _last_chunk(turn, parts)


def error(status: int, message: str) -> Json:
    name = _ERRORS.get(status, "INVALID_ARGUMENT" if status < 500 else "INTERNAL")
    return {"error": {"code": status, "message": message, "status": name}}


def error_event(turn: Turn, sent: int, status: int, message: str) -> Event:
    return Event(error(status, message), bare=turn.faithful)


def _method(target: str) -> re.Match[str]:
    method = _METHOD.search(unquote(target.partition("?")[0]))
    assert method is not None
    return method


def _field(holder: Json, name: str) -> object:
    """Protobuf's JSON takes a field in camelCase or in snake_case."""
    return holder.get(name, holder.get(re.sub("[A-Z]", r"_\g<0>", name).lower()))


def _table(holder: Json, name: str) -> Json:
    return value if isinstance(value := _field(holder, name), dict) else {}


def _function_call(tool: ToolUse) -> Json:
    return {"functionCall": {"name": tool.name, "args": tool.as_object}}


def _chunk(turn: Turn, parts: list[Json], **ending: str) -> Json:
    candidate = {"content": {"role": "model", "parts": parts}, "index": 0} | ending
    return {"candidates": [candidate], "modelVersion": turn.model(SNAPSHOT), "responseId": turn.id}


def _last_chunk(turn: Turn, parts: list[Json]) -> Json:
    tokens = turn.tokens
    usage = {
        "promptTokenCount": tokens.input,
        "cachedContentTokenCount": tokens.cached,
        # Here the count of the candidates leaves out the thoughts.
        "candidatesTokenCount": tokens.output - tokens.reasoning,
        "thoughtsTokenCount": tokens.reasoning,
        "totalTokenCount": tokens.input + tokens.output,
    }
    return _chunk(turn, parts, finishReason="STOP") | {"usageMetadata": usage}
