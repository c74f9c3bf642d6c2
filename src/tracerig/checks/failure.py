"""How a check fails, and how that becomes text that is safe to print."""

from bisect import bisect_right
from collections.abc import Iterable
from itertools import accumulate
from typing import NamedTuple

from tracerig.checks.spellings import spellings
from tracerig.model.result import Check, Difference, Level

# How wide an excerpt is, on each side of the first difference.
_BEFORE, _AFTER = 32, 48
_LONGEST_DETAIL = 1200
# A run of this many bytes of a key is blotted out, so that a damaged or cut key is not shown either.
_RUN = 12


class Contrast(NamedTuple):
    """Two values that should have been equal."""

    where: str
    expected: bytes
    seen: bytes


class Failure(Exception):
    def __init__(self, detail: str, contrast: Contrast | None = None) -> None:
        super().__init__(detail)
        self.detail = detail
        self.contrast = contrast


def differ(where: str, expected: object, seen: object) -> Failure:
    """A failure that shows two values. Long ones are shown around their first differing byte."""
    return Failure(f"{where} differs", Contrast(where, _as_bytes(expected), _as_bytes(seen)))


def count(number: int, noun: str) -> str:
    return f"{number:,} {noun}" if number == 1 else f"{number:,} {noun}s"


def common_prefix(one: bytes, other: bytes) -> int:
    """How many bytes the two share at their start."""
    at, step, end = 0, 1 << 16, min(len(one), len(other))
    while step:
        while at + step <= end and one[at : at + step] == other[at : at + step]:
            at += step
        step >>= 2
    return at


class Printer:
    """Writes verdicts that hold no key and no control character."""

    def __init__(self, keys: Iterable[str | None]) -> None:
        forms = [form for key in keys if key for form in spellings(key, huffman=True)]
        self._runs = {form[at : at + _RUN] for form in forms for at in range(max(len(form) - _RUN, 0) + 1)}

    def passed(self, level: Level, detail: str) -> Check:
        return Check(name=level, verdict="pass", detail=self._line(detail))

    def failed(self, level: Level, failure: Failure) -> Check:
        detail = self._line(failure.detail)
        if failure.contrast is None:
            return Check(name=level, verdict="fail", detail=detail)
        shown = self._difference(*failure.contrast)
        at = "" if shown.offset is None else f" at byte {shown.offset:,}"
        detail += f"{at}: expected {_quoted(shown.expected)}, saw {_quoted(shown.seen)}"
        return Check(name=level, verdict="fail", detail=detail, difference=shown)

    def _difference(self, where: str, expected: bytes, seen: bytes) -> Difference:
        offset = common_prefix(expected, seen)
        split = _character_start(expected, offset)
        start = _character_start(expected, max(split - _BEFORE, 0))
        margin = max(start - _RUN, 0)
        windows = [self._blot(value[margin : split + _AFTER + _RUN]) for value in (expected, seen)]
        shared = _escaped(windows[1][start - margin : split - margin])
        before = "".join(reversed(_within(shared[::-1], _BEFORE, more=start > 0)))
        after = []
        for value, window in zip((expected, seen), windows, strict=True):
            end = _character_start(value, split + _AFTER)
            rest = _escaped(window[split - margin : end - margin])
            after.append("".join(_within(rest, _AFTER, more=len(value) > end)))
        short = max(len(expected), len(seen)) <= _RUN
        return Difference(
            where=self._line(where.removesuffix(",")),
            expected=before + after[0],
            seen=before + after[1],
            offset=None if short else offset,
            column=len(before),
        )

    def _line(self, text: str) -> str:
        line = "".join(_escaped(self._blot(_as_bytes(text[: _LONGEST_DETAIL + _RUN]))))
        return line if len(text) <= _LONGEST_DETAIL else line[:_LONGEST_DETAIL] + "…"

    def _blot(self, data: bytes) -> bytes:
        clean = bytearray(data)
        for run in self._runs:
            at = data.find(run)
            while at >= 0:
                clean[at : at + len(run)] = b"*" * len(run)
                at = data.find(run, at + 1)
        return bytes(clean)


def _character_start(data: bytes, at: int) -> int:
    """`at`, or the start of the UTF-8 character that it lies in."""
    starts = (
        each for each in range(at, max(at - 4, -1), -1) if not b"\x80" <= data[each : each + 1] < b"\xc0"
    )
    return next(starts, at)


def _as_bytes(value: object) -> bytes:
    if isinstance(value, bytes):
        return value
    return ("none" if value is None else str(value)).encode(errors="backslashreplace")


def _escaped(data: bytes) -> list[str]:
    """Each character as it is printed. A byte that is not UTF-8 is a character of its own."""
    return [_escape(each) for each in data.decode(errors="surrogateescape")]


def _escape(character: str) -> str:
    if "\udc80" <= character <= "\udcff":
        return f"\\x{ord(character) & 0xFF:02x}"
    return character if character.isprintable() else character.encode("unicode_escape").decode()


def _within(characters: list[str], width: int, *, more: bool = False) -> list[str]:
    """As many as fit the width, and an ellipsis if there are more."""
    fitting = bisect_right(list(accumulate(map(len, characters))), width)
    return characters[:fitting] + (["…"] if more or fitting < len(characters) else [])


def _quoted(excerpt: str) -> str:
    return f"`{excerpt}`" if excerpt else "nothing"
