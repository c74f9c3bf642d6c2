"""Landmarks of a stripped C library: the strings in its error reports, and its tables of methods."""

from collections.abc import Collection, Iterator

from tracerig.recorder.probes import references, unwind
from tracerig.recorder.probes.elf import Elf, Function
from tracerig.recorder.probes.plan import Convention, Point, PointDirection

_FRAME_PROLOGUE = b"\x55\x48\x89\xe5"  # push rbp; mov rbp, rsp
_LONGEST_FUNCTION = 1 << 14
_LONGEST_PATH = 512


def strings_ending(elf: Elf, ending: bytes) -> Iterator[tuple[int, bytes]]:
    """The address and the whole text of each C string that ends so."""
    for address in elf.search(ending + b"\0"):
        offset = elf.offset(address)
        before = elf.data[max(offset - _LONGEST_PATH, 0) : offset].rpartition(b"\0")[2]
        yield address - len(before), before + ending


def citing(elf: Elf, addresses: Collection[int]) -> dict[int, set[Function]]:
    """For each address, the functions that load it."""
    functions: dict[int, set[Function]] = {address: set() for address in addresses}
    for place, address in references.loads(elf, addresses):
        if function := unwind.function_at(elf, place) or _between_prologues(elf, place):
            functions[address].add(function)
    return functions


def _between_prologues(elf: Elf, address: int) -> Function | None:
    """A guess, for programs such as Bun that keep frame pointers and drop their unwind tables."""
    offset = elf.offset(address)
    start = elf.data.rfind(_FRAME_PROLOGUE, max(offset - _LONGEST_FUNCTION, 0), offset)
    end = elf.data.find(_FRAME_PROLOGUE, offset, offset + _LONGEST_FUNCTION)
    entry = address - (offset - start)
    return Function(entry, end - start) if min(start, end) >= 0 and elf.is_code(entry) else None


def is_entry(elf: Elf, function: Function) -> bool:
    """A breakpoint anywhere else could split an instruction, so a guessed start must be called."""
    return unwind.function_at(elf, function.address) == function or references.is_called(
        elf, function.address
    )


def method_tables(elf: Elf, member: Function) -> Iterator[int]:
    """The start of each run of function pointers that holds this one."""
    for place in elf.pointers_to(member.address):
        while elf.is_code(elf.pointer_at(place - 8)):
            place -= 8
        yield place


def point(elf: Elf, symbol: str, address: int, direction: PointDirection, convention: Convention) -> Point:
    known = unwind.function_at(elf, address)
    size = known.size if known and known.address == address else 0
    return Point(
        symbol=symbol, offset=elf.offset(address), direction=direction, convention=convention, size=size
    )
