"""How a check fails, and how that becomes text that is safe to print."""

from collections.abc import Iterable
from typing import NamedTuple

from tracerig.checks.spellings import spellings
from tracerig.model.result import Check, Difference, Level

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
        offset = split = common_prefix(expected, seen)
        while split > max(offset - 3, 0) and b"\x80" <= (expected[split : split + 1]) < b"\xc0":
            split -= 1  # back to the start of a UTF-8 character
        start = max(split - _BEFORE, 0)
        excerpts = []
        for value in expected, seen:
            margin = max(start - _RUN, 0)
            window = self._blot(value[margin : split + _AFTER + _RUN])
            before = ("…" if start else "") + _printable(window[start - margin : split - margin])
            after = _printable(window[split - margin :][:_AFTER])
            excerpts.append(before + after + ("…" if len(value) > split + _AFTER else ""))
        short = max(len(expected), len(seen)) <= _RUN
        return Difference(
            where=self._line(where),
            expected=excerpts[0],
            seen=excerpts[1],
            offset=None if short else offset,
            column=len(before),
        )

    def _line(self, text: str) -> str:
        line = _printable(self._blot(_as_bytes(text[: _LONGEST_DETAIL + _RUN])))
        return line if len(text) <= _LONGEST_DETAIL else line[:_LONGEST_DETAIL] + "…"

    def _blot(self, data: bytes) -> bytes:
        clean = bytearray(data)
        for run in self._runs:
            at = data.find(run)
            while at >= 0:
                clean[at : at + len(run)] = b"*" * len(run)
                at = data.find(run, at + 1)
        return bytes(clean)


def _as_bytes(value: object) -> bytes:
    if isinstance(value, bytes):
        return value
    return ("none" if value is None else str(value)).encode(errors="backslashreplace")


def _printable(data: bytes) -> str:
    text = data.decode(errors="backslashreplace")
    return "".join(each if each.isprintable() else each.encode("unicode_escape").decode() for each in text)


def _quoted(excerpt: str) -> str:
    return f"`{excerpt}`" if excerpt else "nothing"
