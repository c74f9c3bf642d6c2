"""The attributes of an LLM call, in OpenTelemetry's GenAI semantic conventions."""

from collections.abc import Iterator
from typing import TYPE_CHECKING, Any

from tracerig.tracefile.kinds import genai_content

if TYPE_CHECKING:
    from tracerig.tracefile.kinds.llm import LlmCall, LlmRequest, LlmResponse

# Where Gemini, Bedrock and Ollama keep their settings.
_HOLDERS = ("generationConfig", "generation_config", "inferenceConfig", "options")
# Each setting, its type, and the keys under which the APIs send it, in lower case and without `_`.
_NUMBERS: dict[str, tuple[type, str]] = {
    "max_tokens": (int, "maxtokens maxcompletiontokens maxoutputtokens numpredict"),
    "temperature": (float, "temperature"),
    "top_p": (float, "topp p"),
    "top_k": (float, "topk k"),
    "seed": (int, "seed randomseed"),
    "frequency_penalty": (float, "frequencypenalty"),
    "presence_penalty": (float, "presencepenalty"),
    "choice.count": (int, "n candidatecount"),
    "stream": (bool, "stream"),
}
_OUTPUT_TYPES = {
    "text": "text",
    "text/plain": "text",
    "json": "json",
    "json_object": "json",
    "json_schema": "json",
    "object": "json",
    "application/json": "json",
}


def attributes(
    call: "LlmCall", request: "LlmRequest", response: "LlmResponse", *, content: bool
) -> dict[str, Any]:
    """An attribute that is not known is None."""
    reply = response.reply
    found = {
        "gen_ai.operation.name": call.operation,
        "gen_ai.provider.name": call.provider,
        "gen_ai.request.model": call.model,
        **dict(_settings(request.body or {})),
        "gen_ai.response.id": response.id,
        "gen_ai.response.model": response.model,
        "gen_ai.response.finish_reasons": [reply.finish_reason] if reply.finish_reason else None,
        "gen_ai.usage.input_tokens": reply.usage.input_tokens,
        "gen_ai.usage.output_tokens": reply.usage.output_tokens,
        "gen_ai.usage.cache_read.input_tokens": reply.usage.cache_read_tokens,
        "gen_ai.usage.cache_write.input_tokens": reply.usage.cache_write_tokens,
        "gen_ai.usage.reasoning.output_tokens": reply.usage.reasoning_tokens,
    }
    if call.streams or call.websocket:
        found["gen_ai.request.stream"] = True
    if call.first_chunk_ns is not None and found.get("gen_ai.request.stream"):
        found["gen_ai.response.time_to_first_chunk"] = call.first_chunk_ns / 1e9
    return found | genai_content.attributes(request, reply) if content else found


def _settings(body: dict[str, Any]) -> Iterator[tuple[str, Any]]:
    tables = (each for each in (body, *map(body.get, _HOLDERS)) if isinstance(each, dict))
    given = {key.replace("_", "").lower(): value for table in tables for key, value in table.items()}
    for name, (kind, keys) in _NUMBERS.items():
        for value in map(given.get, keys.split()):
            if isinstance(value, int | float) and abs(value) < 1 << 63:
                yield f"gen_ai.request.{name}", kind(value)
    if stops := given.get("stop") or given.get("stopsequences"):
        yield "gen_ai.request.stop_sequences", [*map(str, stops if isinstance(stops, list) else [stops])]
    if isinstance(encoding := given.get("encodingformat"), str):
        yield "gen_ai.request.encoding_formats", [encoding]
    for key in "responseformat", "text", "outputconfig", "outputformat", "format", "responsemimetype":
        asked = given.get(key)
        while isinstance(asked, dict):
            asked = asked.get("format") or asked.get("type")
        if isinstance(asked, str) and asked in _OUTPUT_TYPES:
            yield "gen_ai.output.type", _OUTPUT_TYPES[asked]
