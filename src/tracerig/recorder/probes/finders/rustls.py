"""Candidates for rustls: the methods that encrypt and decrypt one record.

The compiler may inline any of rustls's own functions, but not these, which are called through a vtable.
A cipher's vtable is emitted among the panic locations of its source file. Which candidates are ciphers,
and which way each one works, is settled during a run by probes.rustls.
"""

import re
from collections.abc import Iterator

from iced_x86 import Register

from tracerig.recorder.probes import unwind, x86
from tracerig.recorder.probes.elf import Elf, Function
from tracerig.recorder.probes.finders import structure
from tracerig.recorder.probes.finders.found import Found
from tracerig.recorder.probes.rustls.layout import LARGEST_CIPHER, VTABLE_METHOD, VTABLE_SIZE

# In rustls itself, or in a crate that holds one of its crypto providers.
_CIPHER_FILE = re.compile(rb"rustls[^/]*/src/(crypto/\w+/)?tls1[23]\.rs\Z")
_FILE_NAME, _FILE_NAME_LENGTH = b"/tls1", len("/tls13.rs")
_LONGEST_PATH = 400
_NEARBY = 192
_NONCE_SIZE = 4  # the least that a cipher holds beside its key


def find(elf: Elf) -> Iterator[Found]:
    places = {
        place for location in _locations(elf) for place in range(location - _NEARBY, location + _NEARBY, 8)
    }
    methods = sorted({method.address for place in places if (method := _first_method(elf, place))})
    if len(methods) >= 2:
        points = (structure.point(elf, "candidate", method, "unknown", "candidate") for method in methods)
        yield Found("rustls", "rustls-calibration", tuple(points))


def _locations(elf: Elf) -> Iterator[int]:
    """Each core::panic::Location that names a cipher's file. It begins with a pointer and a length."""
    for address in elf.search(_FILE_NAME):
        end = address + _FILE_NAME_LENGTH
        offset = elf.offset(address) + _FILE_NAME_LENGTH
        if _CIPHER_FILE.search(elf.data[max(offset - _LONGEST_PATH, 0) : offset]):
            # Rust's strings have no separator, so where the path starts is not known.
            start = max(end - _LONGEST_PATH, 0)
            for place in elf.pointers_to(start, end - start):
                if elf.pointer_at(place) + elf.word(place + 8) == end:
                    yield place


def _first_method(elf: Elf, vtable: int) -> Function | None:
    """If this is a vtable (drop, size, alignment, methods), its first method, if that takes a message."""
    size, alignment = elf.word(vtable + VTABLE_SIZE), elf.word(vtable + VTABLE_SIZE + 8)
    if not _NONCE_SIZE < size <= LARGEST_CIPHER or alignment.bit_count() != 1 or size % alignment:
        return None
    address = elf.pointer_at(vtable + VTABLE_METHOD)
    method = unwind.function_at(elf, address) if elf.is_code(address) else None
    if method and method.address == address and x86.uses_argument(elf, method, Register.RDX):
        return method
    return None
