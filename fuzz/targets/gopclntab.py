"""Go's function table."""

from collections.abc import Iterator

from fuzz.binaries import FIXED, MOVABLE, PROGRAMS, plans_in, stripped


def seeds() -> Iterator[bytes]:
    return stripped(PROGRAMS / "golang.c", "go-pclntab", FIXED, MOVABLE)


def run(data: bytes) -> None:
    plans_in(data)
