"""The parts of a conversation, each as a label and a text for a person."""

import re
from collections.abc import Iterator

from tracerig.model.conversation import Media, Reasoning, Text, ToolResult, ToolUse, Turn

# What an agent wraps around the user's words: text in a tag of its own, or a project's instructions.
_WRAPPED = re.compile(
    r"\s*(?:# AGENTS\.md [^\n]*\s*)?<([a-zA-Z]+[-_ ][\w -]*|INSTRUCTIONS)>.*?</\1>\s*", re.S
)
BOILERPLATE = ("system", "developer", "context")


def labelled(turn: Turn) -> Iterator[tuple[str, str]]:
    for part in turn.parts:
        match part:
            case Text():
                yield from _texts(turn.role, part.text)
            case Reasoning():
                yield "reasoning", part.text
            case ToolUse():
                yield "tool call", f"{part.name} {part.arguments}"
            case ToolResult():
                yield "tool", part.text
            case Media():
                kind, _, inline = (part.uri or "").partition(";base64,")
                where = f"{len(inline) * 3 // 4:,} bytes" if inline else kind
                yield (
                    "attachment",
                    ", ".join(
                        filter(
                            None,
                            (part.media_type or (inline and kind.removeprefix("data:")) or "a file", where),
                        )
                    ),
                )


def _texts(role: str, text: str) -> Iterator[tuple[str, str]]:
    at = 0
    while role == "user" and (wrapped := _WRAPPED.match(text, at)):
        at = wrapped.end()
    if at:
        yield "context", text[:at].strip()
    if text[at:]:
        yield role, text[at:]
