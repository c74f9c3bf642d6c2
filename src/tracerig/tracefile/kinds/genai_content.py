"""What was said in a call, in the JSON schemas of OpenTelemetry's GenAI conventions."""

from collections.abc import Iterator
from typing import TYPE_CHECKING, Any

import msgspec

from tracerig.model.conversation import Media, Part, Reasoning, Text, ToolResult, ToolUse
from tracerig.model.llm import Reply
from tracerig.tracefile.kinds.tool import parsed

if TYPE_CHECKING:
    from tracerig.tracefile.kinds.llm import LlmRequest

Json = dict[str, Any]

# Where an API keeps its system prompt apart from the messages.
_INSTRUCTIONS = ("system", "instructions", "systemInstruction", "system_instruction")
_SCHEMAS = ("parameters", "input_schema", "parametersJsonSchema", "parameters_json_schema")
_WRAPPERS = ("function", "custom", "toolSpec", "functionDeclarations", "function_declarations")
_FINISH_REASONS = {
    "stop": "stop end_turn stop_sequence completed complete",
    "length": "length max_tokens max_output_tokens model_length model_context_window_exceeded",
    "tool_call": "tool_call tool_calls tool_use function_call requires_action",
    "content_filter": "content_filter content_filtered guardrail_intervened refusal safety recitation spii"
    " blocklist prohibited_content image_safety",
    "error": "error failed malformed_function_call",
}
_CONVENTIONAL = {word: reason for reason, words in _FINISH_REASONS.items() for word in words.split()}


def attributes(request: "LlmRequest", reply: Reply) -> dict[str, str]:
    body = request.body or {}
    turns = request.turns
    asked = [{"role": turn.role, "parts": _parts(turn.parts)} for turn in turns]
    apart = turns and turns[0].role == "system" and any(map(body.get, _INSTRUCTIONS))
    calls = (ToolUse(call.name, call.arguments, call.id) for call in reply.tool_calls)
    answer = _parts((Reasoning(reply.reasoning), Text(reply.text), *calls))
    config = body.get("toolConfig")
    offered = body.get("tools") or body.get("functions") or (isinstance(config, dict) and config.get("tools"))
    found = {
        "system_instructions": asked.pop(0)["parts"] if apart else None,
        "input.messages": asked,
        "output.messages": answer
        and [{"role": "assistant", "parts": answer, "finish_reason": _finish(reply)}],
        "tool.definitions": list(_tools(offered)),
    }
    return {f"gen_ai.{key}": msgspec.json.encode(value).decode() for key, value in found.items() if value}


def finish_of(word: str | None) -> str:
    """The conventions' word for an API's finish reason."""
    return _CONVENTIONAL.get((word or "error").lower(), word or "error")


def _finish(reply: Reply) -> str:
    reason = finish_of(reply.finish_reason)
    # Responses, Gemini and Ollama have no word for a tool call.
    return "tool_call" if reason == "stop" and reply.tool_calls else reason


def _parts(parts: tuple[Part, ...]) -> list[Json]:
    return [_part(part) for part in parts if not isinstance(part, Text | Reasoning) or part.text]


def _part(part: Part) -> Json:
    match part:
        case Text():
            return {"type": "text", "content": part.text}
        case Reasoning():
            return {"type": "reasoning", "content": part.text}
        case ToolUse():
            return {
                "type": "tool_call",
                "id": part.id,
                "name": part.name,
                "arguments": parsed(part.arguments),
            }
        case ToolResult():
            return {"type": "tool_call_response", "id": part.id, "response": part.text}
        case Media():
            return _media(part.uri or "", part.media_type)


def _media(place: str, media_type: str | None) -> Json:
    head, inline, content = place.partition(";base64,")
    if inline and head.startswith("data:"):
        found, media_type = {"type": "blob", "content": content}, head.removeprefix("data:") or None
    else:
        found = {"type": "uri", "uri": place} if ":" in place else {"type": "file", "file_id": place}
    kind = (media_type or "unknown").partition("/")[0]
    return {
        **found,
        "mime_type": media_type,
        "modality": "document" if kind in ("application", "text") else kind,
    }


def _tools(offered: object) -> Iterator[Json]:
    for tool in offered if isinstance(offered, list) else [offered]:
        if not isinstance(tool, dict):
            continue
        if inner := next((tool[key] for key in _WRAPPERS if isinstance(tool.get(key), dict | list)), None):
            yield from _tools(inner)
            continue
        wrapped = tool.get("inputSchema")  # Bedrock's
        schemas = (*map(tool.get, _SCHEMAS), isinstance(wrapped, dict) and wrapped.get("json"))
        kind = str(tool.get("type") or ("function" if "name" in tool else next(iter(tool), "unknown")))
        about = {"description": tool.get("description"), "parameters": next(filter(None, schemas), None)}
        yield {"type": kind, "name": str(tool.get("name") or kind), **{k: v for k, v in about.items() if v}}
