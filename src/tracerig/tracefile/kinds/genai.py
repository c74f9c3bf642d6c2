"""The attributes of an LLM call, in OpenTelemetry's GenAI semantic conventions."""

from typing import TYPE_CHECKING, Any

import msgspec

from tracerig.model.llm import Reply

if TYPE_CHECKING:
    from tracerig.tracefile.kinds.llm import LlmCall, LlmRequest, LlmResponse

# Each setting, its type, and the keys under which the APIs send it.
_SETTINGS: dict[str, tuple[type, tuple[str, ...]]] = {
    "max_tokens": (int, ("max_tokens", "max_completion_tokens", "max_output_tokens", "maxOutputTokens")),
    "temperature": (float, ("temperature",)),
    "top_p": (float, ("top_p", "topP")),
    "stream": (bool, ("stream",)),
}


def attributes(
    call: "LlmCall", request: "LlmRequest", response: "LlmResponse", *, content: bool
) -> dict[str, Any]:
    """An attribute that is not known is None."""
    reply = response.reply
    settings = _settings(request.body or {})
    found = {
        "gen_ai.operation.name": call.operation,
        "gen_ai.provider.name": call.provider,
        "gen_ai.request.model": call.model,
        **settings,
        "gen_ai.response.id": response.id,
        "gen_ai.response.model": response.model,
        "gen_ai.response.finish_reasons": [reply.finish_reason] if reply.finish_reason else None,
        "gen_ai.usage.input_tokens": reply.usage.input_tokens,
        "gen_ai.usage.output_tokens": reply.usage.output_tokens,
        "gen_ai.usage.cache_read.input_tokens": reply.usage.cache_read_tokens,
        "gen_ai.usage.cache_write.input_tokens": reply.usage.cache_write_tokens,
        "gen_ai.usage.reasoning.output_tokens": reply.usage.reasoning_tokens,
    }
    if call.first_chunk_ns is not None and (call.websocket or settings.get("gen_ai.request.stream")):
        found["gen_ai.response.time_to_first_chunk"] = call.first_chunk_ns / 1e9
    if content:
        asked = [{"role": each.role, "parts": [_text("text", each.text)]} for each in request.messages]
        found["gen_ai.input.messages"] = _json(asked)
        if parts := _parts(reply):
            answer = {"role": "assistant", "parts": parts, "finish_reason": reply.finish_reason or "error"}
            found["gen_ai.output.messages"] = _json([answer])
    return found


def _settings(body: dict[str, Any]) -> dict[str, Any]:
    if isinstance(nested := body.get("generationConfig"), dict):
        body = nested
    return {
        f"gen_ai.request.{name}": kind(value)
        for name, (kind, keys) in _SETTINGS.items()
        for key in keys
        if isinstance(value := body.get(key), int | float) and abs(value) < 1 << 63
    }


def _parts(reply: Reply) -> list[dict[str, Any]]:
    said = [
        _text(kind, text) for kind, text in (("reasoning", reply.reasoning), ("text", reply.text)) if text
    ]
    return said + [
        {"type": "tool_call", "id": call.id, "name": call.name, "arguments": _arguments(call.arguments)}
        for call in reply.tool_calls
    ]


def _text(kind: str, text: str) -> dict[str, Any]:
    return {"type": kind, "content": text}


def _arguments(text: str) -> Any:
    try:
        return msgspec.json.decode(text)
    except (msgspec.DecodeError, RecursionError):
        return text


def _json(value: object) -> str:
    return msgspec.json.encode(value).decode()
