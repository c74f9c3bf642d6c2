"""How a check fails, and how that becomes text that is safe to print."""

from bisect import bisect_right
from collections.abc import Iterable
from itertools import accumulate
from typing import NamedTuple

from tracerig.checks.spellings import spellings
from tracerig.model.result import Check, Difference, Finding, Level, Verdict

# How wide an excerpt is, on each side of the first difference.
_BEFORE, _AFTER = 32, 48
_LONGEST_DETAIL = 1200
# A check's `detail` quotes this many of its findings.
_MOST_IN_A_LINE = 8
# A run of this many bytes of a key is blotted out, so that a damaged or cut key is not shown either.
_RUN = 12


class Contrast(NamedTuple):
    """Two values that should have been equal."""

    where: str
    expected: bytes
    seen: bytes


class Failure(Exception):
    """One thing that is wrong. A level raises one that ends it, and gives others to `Findings`."""

    def __init__(
        self,
        detail: str,
        contrast: Contrast | None = None,
        *,
        call: int | None = None,
        field: str | None = None,
    ) -> None:
        super().__init__(detail)
        self.detail, self.contrast, self.call, self.field = detail, contrast, call, field


class NotJudged(Exception):
    """The run holds nothing that could prove or disprove the level. The argument says why."""


class Findings:
    """What one level has found so far."""

    def __init__(self) -> None:
        self.wrong: list[Failure] = []
        self.not_reported: dict[str, None] = {}

    def add(self, *failures: Failure) -> None:
        self.wrong += failures

    def miss(self, *fields: str) -> None:
        self.not_reported |= dict.fromkeys(fields)


def differ(
    where: str, expected: object, seen: object, *, call: int | None = None, field: str | None = None
) -> Failure:
    """A failure that shows two values. Long ones are shown around their first differing byte."""
    contrast = Contrast(where, _as_bytes(expected), _as_bytes(seen))
    return Failure(f"{where} differs", contrast, call=call, field=field)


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

    def check(self, level: Level, verdict: Verdict, detail: str, findings: Findings) -> Check:
        """Whatever `verdict` and `detail` say, a level that found anything wrong has failed."""
        found = tuple(map(self._finding, findings.wrong))
        if found:
            said = "; ".join(each.detail for each in found[:_MOST_IN_A_LINE])
            more = len(found) - _MOST_IN_A_LINE
            verdict, detail = "fail", said + (f"; and {more:,} more" if more > 0 else "")
        return Check(
            name=level,
            verdict=verdict,
            detail=detail if found else self._line(detail),
            difference=next((each.difference for each in found if each.difference), None),
            findings=found,
            not_reported=tuple(findings.not_reported),
        )

    def failed(self, level: Level, failure: Failure) -> Check:
        findings = Findings()
        findings.add(failure)
        return self.check(level, "fail", "", findings)

    def _finding(self, failure: Failure) -> Finding:
        detail, shown = self._line(failure.detail), None
        if failure.contrast:
            shown = self._difference(*failure.contrast)
            at = "" if shown.offset is None else f" at byte {shown.offset:,}"
            detail += f"{at}: expected {_quoted(shown.expected)}, saw {_quoted(shown.seen)}"
        field = failure.field and self._line(failure.field)
        return Finding(detail=detail, call=failure.call, field=field, difference=shown)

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
