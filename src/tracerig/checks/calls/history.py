"""Comparing what two requests told the model, through the neutral form of a conversation."""

import hashlib
from collections.abc import Iterable, Iterator, Sequence
from itertools import groupby
from typing import NamedTuple, TypeVar

from msgspec.structs import asdict

from tracerig.checks.calls.values import by_value
from tracerig.checks.comparison import Comparison, Wrong
from tracerig.model.conversation import Media, Part, Reasoning, Text, ToolResult, ToolUse, Turn
from tracerig.model.ledger import Call
from tracerig.model.llm import Message

P = TypeVar("P", bound=Part)
_ROLES = {"developer": "system", "human": "user", "model": "assistant", "ai": "assistant", "function": "tool"}
# What a tracer may put between the parts of a message.
_SEPARATORS = ("\n", "", " ", "\n\n")
_RESULTS_ARE_THE_USERS = ("anthropic-messages", "gemini", "bedrock-converse", "bedrock-invoke")


class _Speech(NamedTuple):
    """All that one role says in a row, whether as parts or as messages."""

    role: str
    texts: list[str]
    has_result: bool

    def says(self, other: "_Speech") -> bool:
        def joins(one: list[str], another: list[str]) -> bool:
            return any(between.join(one) == between.join(another) for between in _SEPARATORS)

        return self.role == other.role and (
            joins(self.texts, other.texts)
            or (self.has_result and joins([*map(by_value, self.texts)], [*map(by_value, other.texts)]))
        )

    def __str__(self) -> str:
        return f"{self.role}: " + "\n".join(self.texts)


def from_messages(messages: Iterable[Message]) -> tuple[Turn, ...]:
    return tuple(Turn(each.role, (Text(each.text),)) for each in messages)


class History:
    """The conversation in one request of the ledger."""

    def __init__(self, call: Call) -> None:
        self._turns = call.conversation
        role = "user" if call.api in _RESULTS_ARE_THE_USERS else "tool"
        flat = [
            Turn(role, (ToolResult(text),)) if said == "tool" else Turn(said, (Text(text),))
            for said, text in ((each.role, each.text) for each in call.messages)
        ]
        # A tool's result is right under `tool`, and under the role that its API gives it.
        self._spellings = [
            _speeches(turns, results_apart=apart)
            for turns in filter(None, (call.conversation, flat))
            for apart in (True, False)
        ] or [[]]

    @property
    def keys(self) -> set[bytes]:
        return {key for spelling in self._spellings for key in _keys(spelling)}

    def compare_words(self, into: Comparison, holder: str, turns: Sequence[Turn]) -> None:
        seen = _speeches(turns, results_apart=True)

        def agreeing(truth: list[_Speech]) -> int:
            pairs = enumerate(zip(truth, seen, strict=False))
            return next((at for at, (one, other) in pairs if not one.says(other)), min(len(truth), len(seen)))

        nearest = max(self._spellings, key=lambda truth: (agreeing(truth), len(truth) == len(seen)))
        if (at := agreeing(nearest)) == len(nearest) == len(seen):
            into.require(holder, "messages", len(nearest), len(seen))
        else:
            # From the first speech that differs, so that another spelling before it is not blamed.
            expected, claimed = ("\n".join(map(str, each[at:])) for each in (nearest, seen))
            into.wrong.append(Wrong(holder, "messages", expected, claimed))

    def compare_parts(self, into: Comparison, holder: str, turns: Sequence[Turn]) -> None:
        """What only typed parts can hold. A sort of part is right, or is left out altogether."""
        if self._turns is None:
            return
        for field, read in (
            ("earlier tool calls", _tool_calls),
            ("tool result ids", _result_ids),
            ("earlier reasoning", _reasoning),
            ("media", _media),
        ):
            expected, seen = read(self._turns), read(turns)
            # Gemini has no ids, so a tracer may make some up.
            if expected or field != "tool result ids":
                same = len(expected) == len(seen) and all(map(_agree, expected, seen))
                into.offer(holder, field, expected, seen or None, same)


def keys_of(turns: Sequence[Turn]) -> set[bytes]:
    """A conversation shares one of these with every History that it matches."""
    return set(_keys(_speeches(turns, results_apart=True)))


def _keys(speeches: list[_Speech]) -> Iterator[bytes]:
    texts = [text for speech in speeches for text in speech.texts]
    for spelled in texts, map(by_value, texts):
        yield hashlib.sha256("".join("".join(spelled).split()).encode(errors="replace")).digest()


def _speeches(turns: Sequence[Turn], *, results_apart: bool) -> list[_Speech]:
    def role(turn: Turn, part: Part) -> str:
        named = _ROLES.get(turn.role.lower(), turn.role.lower())
        return "tool" if results_apart and isinstance(part, ToolResult) and named == "user" else named

    # Tracers differ on whether a message that holds only a tool call has an empty text or none.
    said = [
        (role(turn, part), part)
        for turn in turns
        for part in turn.parts
        if isinstance(part, Text | ToolResult) and part.text
    ]
    runs = ((name, [part for _, part in run]) for name, run in groupby(said, key=lambda each: each[0]))
    return [
        _Speech(name, [part.text for part in parts], any(isinstance(part, ToolResult) for part in parts))
        for name, parts in runs
    ]


_Facts = dict[str, object]


def _agree(expected: _Facts, seen: _Facts) -> bool:
    return all(None in (value, seen[key]) or value == seen[key] for key, value in expected.items())


def _of(kind: type[P], turns: Sequence[Turn]) -> list[P]:
    return [part for turn in turns for part in turn.parts if isinstance(part, kind)]


def _tool_calls(turns: Sequence[Turn]) -> list[_Facts]:
    calls: list[_Facts] = []
    for turn in turns:
        role = _ROLES.get(turn.role.lower(), turn.role.lower())
        calls += [
            {"name": use.name, "id": use.id, "arguments": by_value(use.arguments or "{}"), "role": role}
            for use in _of(ToolUse, [turn])
        ]
    return calls


def _result_ids(turns: Sequence[Turn]) -> list[_Facts]:
    return [{"id": result.id} for result in _of(ToolResult, turns) if result.id]


def _reasoning(turns: Sequence[Turn]) -> list[_Facts]:
    words = "".join(part.text for part in _of(Reasoning, turns)).split()
    return [{"text": "".join(words)}] if words else []


def _media(turns: Sequence[Turn]) -> list[_Facts]:
    return [asdict(part) for part in _of(Media, turns)]
