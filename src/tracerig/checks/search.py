"""Looking for something in all that a tracer kept: its evidence, and its files."""

from collections import defaultdict
from collections.abc import Iterable, Iterator, Mapping
from pathlib import Path
from typing import NamedTuple

import hyperscan
import msgspec
from msgspec.structs import replace

from tracerig.checks.failure import NotJudged, count
from tracerig.checks.layers import Budget, Layer, Unopened, layers
from tracerig.checks.subject import Subject
from tracerig.errors import InputError

MOST_BYTES_OF_FILES = 512 * 2**20
# Of a needle, which may be a whole reply and so too long for Hyperscan.
_HEAD = 32


class _Straw(NamedTuple):
    place: str
    layer: Layer

    def __str__(self) -> str:
        through = self.layer.through
        return f"{self.place}, inside {' and then '.join(through)}" if through else self.place


class _Sieve:
    """A key has some 180 spellings. One pass over the data rules out nearly all of them."""

    def __init__(self, needles: Iterable[bytes]) -> None:
        self._needles = list(needles)
        self._database = hyperscan.Database()
        heads = [_without_zeros(needle[:_HEAD]) for needle in self._needles]
        self._database.compile(heads, flags=hyperscan.HS_FLAG_SINGLEMATCH, literal=True)

    def candidates(self, data: bytes) -> list[bytes]:
        """The needles that may be in `data`, in their own order."""
        numbers: list[int] = []
        self._database.scan(_without_zeros(data), lambda number, *_: numbers.append(number))
        return [self._needles[number] for number in sorted(numbers)]


def _without_zeros(data: bytes) -> bytes:
    """Hyperscan's binding cuts a literal at its first zero byte."""
    return data.replace(b"\0", b"\1")


class Haystack:
    """A place is a file, a part of the evidence, or the joined rows of one direction of a stream."""

    def __init__(self, subject: Subject) -> None:
        evidence = subject.evidence
        streams = defaultdict(list)
        for row in evidence.rows:
            streams[f"the {row.direction} rows of stream {row.stream}"].append(row.data)
        labels = list(dict.fromkeys((row.stream, row.library, row.symbol) for row in evidence.rows))
        places = {place: b"".join(rows) for place, rows in streams.items()}
        places["the evidence's OTLP"] = msgspec.json.encode(evidence.otlp)
        places["the evidence"] = msgspec.json.encode([replace(evidence, rows=(), otlp=None), labels])
        self._streams = set(streams)
        self._straws: list[_Straw] = []
        self._unopened: list[str] = []
        room = MOST_BYTES_OF_FILES
        for name, file in subject.files.items():
            if (content := _content(file, room)) is None:
                self._unopened.append(
                    f"the tracer's {name} was not searched: "
                    f"it takes the run's files past {MOST_BYTES_OF_FILES // 2**20} MiB"
                )
            else:
                places[f"the tracer's {name}"] = content
                room -= len(content)
        budget = Budget()
        for place, data in places.items():
            try:
                for layer in layers(data, budget, places.get(f"{place}-wal", b"")):
                    self._straws.append(_Straw(place, layer))
            except Unopened as reason:
                self._unopened.append(f"{place} could not be searched in full: {reason}")
        self.extent = ", ".join(
            [
                count(len(evidence.rows), "row"),
                count(len(evidence.actions), "action"),
                count(len(subject.files), "file"),
            ]
        )

    def find(self, needles: Mapping[bytes, str]) -> dict[str, str]:
        """For each place that has a needle, how and where the first one is kept."""
        found: dict[str, str] = {}
        sieve = _Sieve(needles)
        for straw in self._straws:
            data, through = straw.layer
            for needle in () if straw.place in found else sieve.candidates(data):
                if (at := data.find(needle)) >= 0:
                    exact = not (through or straw.place in self._streams)
                    where = f"{straw}, at byte {at:,}" if exact else straw
                    found[straw.place] = f"{needles[needle]} in {where}"
                    break
        return found

    def parts(self) -> Iterator[tuple[str, bytes]]:
        """Every layer of all but the rows, after its place."""
        return ((each.place, each.layer.data) for each in self._straws if each.place not in self._streams)

    def require_whole(self) -> None:
        """That nothing was found means nothing unless everything was opened."""
        if self._unopened:
            raise NotJudged(f"{self._unopened[0]}. docs/checks.md lists what is opened, and the limits")


def _content(file: Path | bytes, most: int) -> bytes | None:
    if isinstance(file, bytes):
        return file if len(file) <= most else None
    try:
        return file.read_bytes() if file.stat().st_size <= most else None
    except OSError as error:
        raise InputError(f"cannot search {file}: {error.strerror}.", "Run the case again.") from error
