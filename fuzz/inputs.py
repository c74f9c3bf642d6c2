"""Reading a fuzzer's bytes as the structured input of a target."""

import functools
import tempfile
from collections.abc import Iterable, Sequence
from pathlib import Path
from typing import TypeVar

from tests.decode.helpers import Gap
from tracerig.model.evidence import Direction

T = TypeVar("T")
Script = list[tuple[Direction, bytes | Gap]]

# Parts are set apart by a mark, not by lengths, so that a mutation in one leaves the others as they were.
MARK = b"\xf5\xf6\xf7"
_INBOUND, _LOST, _UNCOUNTED = 1, 2, 4


class Choices:
    """Takes decisions from the front of the input. Once that is used up, each is the first."""

    def __init__(self, data: bytes) -> None:
        self._bytes = iter(data)

    def number(self) -> int:
        return next(self._bytes, 0)

    def one_of(self, options: Sequence[T]) -> T:
        return options[self.number() % len(options)]


def as_script(data: bytes) -> Script:
    """Reads, writes and gaps. The first byte of a part says which it is."""
    return [
        (
            "inbound" if part[0] & _INBOUND else "outbound",
            Gap(None if part[0] & _UNCOUNTED else len(part) - 1) if part[0] & _LOST else part[1:],
        )
        for part in data.split(MARK)
        if len(part) > 1
    ]


def from_script(script: Iterable[tuple[str, bytes]], lost: int | None = None) -> bytes:
    """The step with the number `lost` becomes a gap."""
    return MARK.join(
        bytes([_INBOUND * (direction == "inbound") | _LOST * (number == lost)]) + data
        for number, (direction, data) in enumerate(script)
    )


def parts(data: bytes, count: int) -> list[bytes]:
    return [*data.split(MARK, count - 1), *[b""] * count][:count]


def scratch() -> Path:
    """A folder for the files of one input. It stays for the life of the process."""
    return Path(_scratch().name)


@functools.cache
def _scratch() -> tempfile.TemporaryDirectory[str]:
    return tempfile.TemporaryDirectory(prefix="tracerig-fuzz-")
