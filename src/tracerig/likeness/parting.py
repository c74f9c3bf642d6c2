"""The places where two JSON requests part, in words."""

import re
from collections.abc import Iterator
from difflib import SequenceMatcher
from itertools import takewhile, zip_longest
from typing import Any, NamedTuple

import msgspec

_ABSENT = msgspec.UNSET
_WHOLE, _CONTEXT = 80, 20
_TOKEN = re.compile(r"\w+|\W")
_MEMBERS = {
    **dict.fromkeys(("system", "instructions", "systemInstruction", "system_instruction"), "system prompt"),
    **dict.fromkeys(("functionResponse", "function_response", "toolResult"), "tool result"),
    "tools": "tool definition",
}
# Where a message, a part or a tool has the words by which a person knows it.
_SAID = ("content", "parts", "text", "output", "name", "function")
_ROLES = {
    **dict.fromkeys(("system", "developer"), "system prompt"),
    **dict.fromkeys(("assistant", "model"), "earlier reply"),
    "user": "user message",
    "tool": "tool result",
}


class Parting(NamedTuple):
    # Such as `tool result`, or else the path.
    what: str
    path: str
    # Short and quoted. None where there is nothing.
    was: str | None
    now: str | None

    def __str__(self) -> str:
        if self.was is None:
            return f"{self.what} {self.now} is new"
        return f"{self.what} {self.was} is " + ("gone" if self.now is None else f"now {self.now}")


def partings(was: Any, now: Any, path: str = "", what: str = "") -> Iterator[Parting]:
    if was == now and type(was) is type(now):
        return
    if isinstance(was, dict) and isinstance(now, dict):
        what = _kind_of(now, what)
        # A text says more than the flag beside it.
        for key in sorted(
            was.keys() | now.keys(), key=lambda key: (isinstance(now.get(key, was.get(key)), bool), key)
        ):
            inner = _MEMBERS.get(key, what) if not path or _MEMBERS.get(key) == "tool result" else what
            yield from partings(
                was.get(key, _ABSENT), now.get(key, _ABSENT), f"{path}.{key}".lstrip("."), inner
            )
    elif isinstance(was, list) and isinstance(now, list):
        olds, news = ([msgspec.json.encode(each, order="sorted") for each in side] for side in (was, now))
        for tag, first, last, start, end in SequenceMatcher(None, olds, news, autojunk=False).get_opcodes():
            pairs = zip_longest(was[first:last], now[start:end], fillvalue=_ABSENT) if tag != "equal" else ()
            for at, (old, new) in enumerate(pairs, start):
                yield from partings(old, new, f"{path}[{at}]", what)
    elif isinstance(was, str) and isinstance(now, str):
        yield Parting(what or path, path, *excerpts(was, now))
    else:
        whole = next((side for side in (now, was) if isinstance(side, dict)), None)
        named = _kind_of(whole, what) if whole else what
        if named and isinstance(was if now is _ABSENT else now, bool | int | float):
            named += f"'s {path.rpartition('.')[2]}"
        yield Parting(named or path, path, _shown(was), _shown(now))


def excerpts(was: str, now: str) -> tuple[str, str]:
    """Short texts whole, and of long ones the lines, or else the words, that differ."""
    if max(len(was), len(now)) > _WHOLE or "\n" in was.strip() + now.strip():
        old, new = was.split("\n"), now.split("\n")
        start, end = _shared(old, new)
        was, now = ("\n".join(side[start : len(side) - end]) for side in (old, new))
    elif was.strip() != now.strip():
        was, now = was.strip(), now.strip()
    if max(len(was), len(now)) > _WHOLE:
        old, new = _TOKEN.findall(was), _TOKEN.findall(now)
        start, end = _shared(old, new)
        before, after = (len("".join(part)) for part in (old[:start], old[len(old) - end :]))
        before, after = max(before - _CONTEXT, 0), max(after - _CONTEXT, 0)
        was, now = (
            "..." * bool(before) + x[before : len(x) - after] + "..." * bool(after) for x in (was, now)
        )
    return _quoted(was), _quoted(now)


def _shared(old: list[str], new: list[str]) -> tuple[int, int]:
    """How many they have in common at the start, and then at the end."""

    def run(ours: list[str], theirs: list[str]) -> int:
        return sum(1 for _ in takewhile(bool, map(str.__eq__, ours, theirs)))

    start = run(old, new)
    return start, run(old[start:][::-1], new[start:][::-1])


def _kind_of(item: dict[str, Any], outer: str) -> str:
    if outer in ("tool result", "tool definition"):
        return outer
    kind = str(item.get("type"))
    if kind in ("tool_result", "function_result") or kind.endswith("_call_output"):
        return "tool result"
    return (
        "earlier reply"
        if kind.endswith("_call") or kind == "reasoning"
        else _ROLES.get(str(item.get("role")), outer)
    )


def _shown(value: Any) -> str | None:
    while isinstance(value, dict | list) and value:
        inner = value[0] if isinstance(value, list) else next(filter(None, map(value.get, _SAID)), None)
        if inner is None:
            break
        value = inner
    if value is _ABSENT:
        return None
    return _quoted(value) if isinstance(value, str) else _short(msgspec.json.encode(value).decode())


def _quoted(text: str) -> str:
    return msgspec.json.encode(_short(text)).decode()


def _short(text: str) -> str:
    return text if len(text) <= 2 * _WHOLE else f"{text[: 2 * _WHOLE]}..."
