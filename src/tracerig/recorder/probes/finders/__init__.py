"""The finders, and the order in which they are trusted: symbols, Go's table, then structure."""

import importlib
from typing import BinaryIO

from tracerig.recorder.probes.elf import Unmapped, is_elf, open_elf
from tracerig.recorder.probes.finders import symbols
from tracerig.recorder.probes.plan import Library, Plan, PlanSource

# A library, its finder's module, and a string without which that module is not worth importing.
_STRIPPED: tuple[tuple[Library, str, bytes], ...] = (
    ("go", "golang", b"crypto/tls.(*Conn).Write\0"),
    ("boringssl", "boringssl", b"ssl_lib.cc\0"),
    ("openssl", "openssl", b"ssl_write_internal\0"),
    ("rustls", "rustls", b"/tls13.rs"),
)


def find_plans(file: BinaryIO, name: str) -> tuple[Plan, ...]:
    """The plans of an open file, with no path in them. `name` is for errors."""
    if not is_elf(file):
        return ()
    with open_elf(file, name) as elf:
        found = list(symbols.find(elf))
        named = {each.library for each in found}
        for library, module, sign in _STRIPPED:
            if library not in named and elf.contains(sign):
                found += importlib.import_module(f"{__name__}.{module}").find(elf)
        for point in (point for each in found for point in each.points):
            # The engine reads as many bytes of the stopped process.
            if not 0 <= point.size <= len(elf.data) - point.offset:
                raise Unmapped(point.offset)
        source: PlanSource = "executable" if elf.is_executable else "shared-library"
    return tuple(Plan(source=source, path="", **each._asdict()) for each in found)
