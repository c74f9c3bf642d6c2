"""Credentials that are known by their value, and so can be masked wherever they recur in the clear."""

from collections.abc import Iterable
from typing import Any, NamedTuple, TypeVar

import msgspec

from tracerig.tracefile.records import Row

FILL = b"*"

# Shorter values are words such as `dummy` or `postgres`, which also occur where they are no secret.
_SHORTEST = 16
_SHORTEST_FRAMED = 4
# Every row is searched for each, and a client may mint a token for every request.
_MOST_LEARNT = 64

_Record = TypeVar("_Record")


class Value(NamedTuple):
    text: bytes
    # What stands around it in the environment. A short value is masked only there.
    before: bytes = b""
    after: bytes = b""


class KnownValues:
    """Those given at the start stay. Of those learnt later, the most recently used do."""

    def __init__(self, given: Iterable[Value]) -> None:
        self._given: set[bytes] = set()
        self._framed: dict[bytes, bytes] = {}
        for text, before, after in given:
            if len(text) >= _SHORTEST:
                self._given.add(text)
            elif len(text) >= _SHORTEST_FRAMED and before:
                self._framed[before + text + after] = before + FILL * len(text) + after
        self._learnt: dict[bytes, None] = {}
        self._index()

    def learn(self, value: bytes) -> None:
        if len(value) < _SHORTEST or value in self._given:
            return
        is_new = self._learnt.pop(value, True)
        self._learnt[value] = None
        if len(self._learnt) > _MOST_LEARNT:
            del self._learnt[next(iter(self._learnt))]
        if is_new:
            self._index()

    def _index(self) -> None:
        # Longest first, as one may lie inside another.
        self.bare = sorted({*self._given, *self._learnt}, key=len, reverse=True)
        self.values = [*self.bare, *self._framed]
        self._alphabet = frozenset(b"".join(self.values))

    def mask(self, data: bytes) -> bytes:
        for value in self.values:
            if value in data:
                data = data.replace(value, self._framed.get(value) or FILL * len(value))
        return data

    def mask_record(self, record: _Record) -> _Record:
        """A string, JSON value or struct, with every string in it masked."""
        encoded = msgspec.json.encode(record) if self.values else b""
        spellings = (msgspec.json.encode(value.decode(errors="replace"))[1:-1] for value in self.values)
        return self._masked(record) if any(each in encoded for each in spellings) else record

    def _masked(self, item: Any) -> Any:
        match item:
            case str():
                return self.mask(item.encode()).decode(errors="replace")
            case list() | tuple():
                return type(item)(map(self._masked, item))
            case dict():
                return dict(map(self._masked, item.items()))
            case msgspec.Struct():
                return msgspec.structs.replace(item, **self._masked(msgspec.structs.asdict(item)))
        return item

    def unsettled(self, data: bytes) -> int:
        """How many of the last bytes may be the beginning of a value."""
        if not data or data[-1] not in self._alphabet:
            return 0
        longest = 0
        for value in self.values:
            tail = data[1 - len(value) :]
            at = tail.find(value[0])
            while at >= 0 and not value.startswith(tail[at:]):
                at = tail.find(value[0], at + 1)
            if at >= 0:
                longest = max(longest, len(tail) - at)
        return longest


class RowMasker:
    """The rows of one direction. One that may end inside a known value waits for those that follow."""

    def __init__(self, known: KnownValues) -> None:
        self._known = known
        self._waiting: list[Row] = []

    def feed(self, row: Row) -> list[Row]:
        """The rows that are now safe."""
        joined = b"".join([*(each.data for each in self._waiting), row.data]) if self._waiting else row.data
        masked = self._known.mask(joined)
        safe_end = len(masked) - self._known.unsettled(masked)
        if masked is row.data and safe_end == len(masked):
            return [row]
        safe: list[Row] = []
        rows, self._waiting, end = [*self._waiting, row], [], 0
        for each in rows:
            start, end = end, end + len(each.data)
            (safe if end <= safe_end else self._waiting).append(
                msgspec.structs.replace(each, data=masked[start:end])
            )
        return safe

    def flush(self) -> list[Row]:
        rows, self._waiting = self._waiting, []
        return rows
