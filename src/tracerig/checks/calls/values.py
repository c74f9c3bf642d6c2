"""Values without what a tracer's own way of writing them may change."""

import msgspec

_FINISH_REASONS = {
    "stop": ("stop", "end_turn", "stop_sequence", "completed", "complete"),
    "tool_call": ("tool_call", "tool_calls", "tool_use", "function_call"),
    "length": ("length", "max_tokens", "max_output_tokens"),
    "content_filter": ("content_filter", "refusal", "safety"),
    "error": ("error", "failed"),
}
_NEUTRAL = {word: neutral for neutral, words in _FINISH_REASONS.items() for word in words}
# What a tracer may write where a reply had no finish reason, and the word is one that it must fill in.
_UNFINISHED = {"error", "incomplete", "cancelled", "canceled", "unknown", "other"}


def _number(text: str) -> float | int:
    value = float(text)
    return int(value) if value.is_integer() and abs(value) < 2**53 else value


_decode = msgspec.json.Decoder(float_hook=_number).decode


def canonical(text: str | bytes) -> bytes:
    """JSON without spacing, escapes, key order, or 1.0 for 1."""
    return msgspec.json.encode(_decode(text), order="sorted")


def by_value(text: str) -> str:
    """Text that may be JSON, such as a tool's arguments or its result."""
    try:
        return canonical(text).decode()
    except (msgspec.DecodeError, UnicodeError, RecursionError):
        return text


def same_finish(sent: str | None, seen: str, *, tools: bool) -> bool:
    """Whether `seen` is the API's word `sent`, or another word for it."""
    word = _neutral(seen)
    if sent is None:
        return word in _UNFINISHED
    # Responses and Gemini have no word for a tool call, and Responses has none for the length limit.
    also = {"stop": "tool_call" if tools else None, "incomplete": "length"}
    return word in (_neutral(sent), also.get(_neutral(sent)))


def _neutral(word: str) -> str:
    # An SDK's enum prints as `FinishReason.STOP`.
    plain = word.rpartition(".")[2].lower().replace("-", "_")
    return _NEUTRAL.get(plain, plain)
