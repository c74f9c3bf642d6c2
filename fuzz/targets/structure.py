"""Stripped BoringSSL, OpenSSL and rustls: the structural finders, and .eh_frame."""

from collections.abc import Iterator

from fuzz.binaries import FIXED, MOVABLE, PROGRAMS, plans_in, stripped
from tests.probes import helpers

_FRAME_POINTERS = (*FIXED, "-O0", "-fno-asynchronous-unwind-tables", "-fno-omit-frame-pointer")


def seeds() -> Iterator[bytes]:
    yield from stripped(
        helpers.PROGRAMS / "boringssl.c", "boringssl-static", _FRAME_POINTERS, (*MOVABLE, "-O0")
    )
    yield from stripped(PROGRAMS / "openssl.c", "openssl-static", FIXED, MOVABLE)
    yield from stripped(PROGRAMS / "rustls.c", "rustls-calibration", FIXED, MOVABLE)


def run(data: bytes) -> None:
    plans_in(data)
