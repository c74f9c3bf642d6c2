"""Function boundaries from the unwinder's index, .eh_frame_hdr, which stripping keeps."""

import struct
from bisect import bisect_right

from tracerig.recorder.probes.elf import Elf, Function

# Version 1, then how the frame pointer, the count and the table are encoded. Every linker writes these.
_HEADER = struct.Struct("<4s4xI")
_ENCODINGS = b"\x01\x1b\x03\x3b"
_ENTRY = struct.Struct("<ii")
# A frame description: its length, its parent, the function's relative start and the function's size.
_FRAME = struct.Struct("<8xiI")


def function_at(elf: Elf, address: int) -> Function | None:
    """The function that holds an address, if the index covers it."""
    index = elf.unwind_index
    if index is None:
        return None
    encodings, count = _HEADER.unpack_from(elf.data, index.offset)
    if encodings != _ENCODINGS:
        return None

    def entry(number: int) -> tuple[int, int]:
        start, frame = _ENTRY.unpack_from(elf.data, index.offset + _HEADER.size + number * _ENTRY.size)
        return index.address + start, index.address + frame

    number = bisect_right(range(count), address, key=lambda each: entry(each)[0]) - 1
    if number < 0:
        return None
    start, frame = entry(number)
    relative_start, size = _FRAME.unpack(elf.read(frame, _FRAME.size))
    function = Function(start, size)
    return function if frame + 8 + relative_start == start and function.holds(address) else None
