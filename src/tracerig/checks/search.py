"""Looking for something in all that a tracer kept: its evidence, and its files."""

import mmap
from bisect import bisect_right
from collections import defaultdict
from collections.abc import Iterator, Mapping
from contextlib import contextmanager
from itertools import accumulate
from pathlib import Path

import msgspec
from msgspec.structs import replace

from tracerig.checks.failure import count
from tracerig.checks.subject import Subject
from tracerig.errors import InputError

Buffer = bytes | mmap.mmap


class Haystack:
    def __init__(self, subject: Subject) -> None:
        evidence = subject.evidence
        streams = defaultdict(list)
        for row in evidence.rows:
            streams[f"the {row.direction} rows of stream {row.stream}"].append(row.data)
        self._streams = list(streams)
        self._ends = list(accumulate(sum(map(len, rows)) for rows in streams.values()))
        self._rows = b"".join(data for rows in streams.values() for data in rows)
        labels = list(dict.fromkeys((row.stream, row.library, row.symbol) for row in evidence.rows))
        self._parts: dict[str, Path | bytes] = {
            "the evidence's OTLP": msgspec.json.encode(evidence.otlp),
            "the evidence": msgspec.json.encode([replace(evidence, rows=(), otlp=None), labels]),
        }
        self._parts |= {f"the tracer's {name}": file for name, file in subject.files.items()}
        self.extent = ", ".join(
            [
                count(len(evidence.rows), "row"),
                count(len(evidence.actions), "action"),
                count(len(subject.files), "file"),
            ]
        )

    def find(self, needles: Mapping[bytes, str]) -> str | None:
        """Say how and where the first needle is kept. A needle may run across the rows of a stream."""
        for needle, name in needles.items():
            if (at := self._rows.find(needle)) >= 0:
                return f"{name} in {self._streams[bisect_right(self._ends, at)]}"
        for where, data in self.parts():
            for needle, name in needles.items():
                if (at := data.find(needle)) >= 0:
                    return f"{name} in {where}, at byte {at:,}"
        return None

    def parts(self) -> Iterator[tuple[str, Buffer]]:
        """All but the rows. Each is good until the next is asked for."""
        for where, part in self._parts.items():
            with _opened(part) as data:
                yield where, data


@contextmanager
def _opened(part: Path | bytes) -> Iterator[Buffer]:
    if isinstance(part, bytes):
        yield part
        return
    try:
        with part.open("rb") as file:
            mapped = mmap.mmap(file.fileno(), 0, prot=mmap.PROT_READ) if part.stat().st_size else None
    except OSError as error:
        raise InputError(f"cannot search {part}: {error.strerror}.", "Run the case again.") from error
    if mapped is None:
        yield b""
        return
    with mapped:
        yield mapped
