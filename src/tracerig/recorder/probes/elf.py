"""An x86-64 ELF file, searched in place.

Agents run to 300 MB and are held at exec meanwhile, so no table is parsed entry by entry: symbols and
relocations are found by searching for their bytes. Layout comes from program headers, as the loader's does.
"""

import mmap
import struct
from collections.abc import Iterator
from contextlib import contextmanager
from functools import cached_property
from typing import BinaryIO, NamedTuple

from tracerig.recorder.probes.plan import UnreadableBinary

_MAGIC = b"\x7fELF"
_HEADER = struct.Struct("<4xBB10xHH12xQQ8xH2xH2x")
_SEGMENT = struct.Struct("<IIQQ8xQ16x")
_SECTION = struct.Struct("<4xI16xQQI20x")
_SYMBOL = struct.Struct("<IBxHQQ")
_RELOCATION = struct.Struct("<QIIQ")
_DYNAMIC = struct.Struct("<qQ")
_WORD = struct.Struct("<Q")

_X86_64 = (2, 1, 62)  # 64-bit, little-endian, EM_X86_64
_ET_EXEC = 2
_PT_LOAD, _PT_DYNAMIC, _PT_INTERP, _PT_GNU_EH_FRAME = 1, 2, 3, 0x6474E550
_PF_X, _PF_W = 1, 2
_SHT_SYMTAB, _SHT_DYNSYM = 2, 11
_STT_FUNC = 2
_R_RELATIVE = 8
_DF_1_PIE = 0x08000000
DT_NEEDED, DT_RPATH, DT_RUNPATH = 1, 15, 29
_DT_PLTRELSZ, _DT_STRTAB, _DT_SYMTAB, _DT_RELA, _DT_RELASZ, _DT_STRSZ = 2, 5, 6, 7, 8, 10
_DT_SONAME, _DT_JMPREL, _DT_FLAGS_1 = 14, 23, 0x6FFFFFFB


class Segment(NamedTuple):
    type: int
    flags: int
    offset: int
    address: int
    size: int


class Function(NamedTuple):
    address: int
    size: int

    def holds(self, address: int) -> bool:
        return self.address <= address < self.address + self.size


class Unmapped(LookupError):
    """An address that no byte of the file is loaded at."""


def is_elf(file: BinaryIO) -> bool:
    file.seek(0)
    return file.read(len(_MAGIC)) == _MAGIC


@contextmanager
def open_elf(file: BinaryIO, name: str) -> Iterator["Elf"]:
    """Map an ELF file. A field that leads outside it, here or in the caller's block, is UnreadableBinary."""
    with mmap.mmap(file.fileno(), 0, prot=mmap.PROT_READ) as data:
        try:
            yield Elf(data, name)
        except (struct.error, Unmapped, OverflowError) as error:
            raise _damaged(name, "a header or a table leads outside the file") from error


def _damaged(name: str, how: str) -> UnreadableBinary:
    return UnreadableBinary(f"{name} is a damaged ELF file: {how}.", "Build or install it again.")


class Elf:
    """Methods take and give virtual addresses, as linked; `offset` turns one into a place in the file."""

    def __init__(self, data: mmap.mmap, name: str) -> None:
        self.data = data
        bits, order, self._type, machine, segments, sections, segment_count, section_count = (
            _HEADER.unpack_from(data)
        )
        if (bits, order, machine) != _X86_64:
            raise UnreadableBinary(f"{name} is not an x86-64 ELF file.", "Use its x86-64 build.")
        self._segments = [
            Segment(*_SEGMENT.unpack_from(data, segments + index * _SEGMENT.size))
            for index in range(segment_count)
        ]
        self._section_headers = range(sections, sections + section_count * _SECTION.size, _SECTION.size)
        self._loaded = [segment for segment in self._segments if segment.type == _PT_LOAD]
        if any(segment.size and segment.offset + segment.size > len(data) for segment in self._loaded):
            raise _damaged(name, "it is cut short")
        self.code = [segment for segment in self._loaded if segment.flags & _PF_X]

    @property
    def fixed(self) -> bool:
        """Whether it is loaded where it was linked, so that code can hold absolute addresses."""
        return bool(self._type == _ET_EXEC)

    @property
    def is_executable(self) -> bool:
        if self.fixed or self._tag(_DT_FLAGS_1) & _DF_1_PIE:
            return True
        return self._segment(_PT_INTERP) is not None and not self._tag(_DT_SONAME)

    @property
    def unwind_index(self) -> Segment | None:
        return self._segment(_PT_GNU_EH_FRAME)

    def offset(self, address: int) -> int:
        for segment in self._loaded:
            if 0 <= address - segment.address < segment.size:
                return segment.offset + address - segment.address
        raise Unmapped(address)

    def is_code(self, address: int) -> bool:
        """Code can share a segment with the file's header, at address 0. A null pointer is still no code."""
        return address >= _HEADER.size and any(
            0 <= address - segment.address < segment.size for segment in self.code
        )

    def read(self, address: int, size: int) -> bytes:
        offset = self.offset(address)
        return self.data[offset : offset + size]

    def occurrences(self, needle: bytes, span: range) -> Iterator[int]:
        """The offsets of some bytes within a span of the file, on a multiple of the span's step."""
        at = span.start - 1
        while (at := self.data.find(needle, at + 1, span.stop)) >= 0:
            if (at - span.start) % span.step == 0:
                yield at

    def search(self, needle: bytes, segments: list[Segment] | None = None) -> Iterator[int]:
        """The addresses of some bytes, by default among the constants and data."""
        for segment in self._constants if segments is None else segments:
            for at in self.occurrences(needle, range(segment.offset, segment.offset + segment.size)):
                yield segment.address + at - segment.offset

    def contains(self, needle: bytes) -> bool:
        return next(self.search(needle), None) is not None

    def pointers_to(self, target: int, count: int = 1) -> Iterator[int]:
        """The places that point into `count` bytes, through a relocation's addend or by their own value."""
        wanted = range(target, target + count)
        table = self._table(_DT_RELA, _DT_RELASZ)
        # In a program that can move, the loader writes every pointer.
        holders = [segment for segment in self._constants if self.fixed or segment.flags & _PF_W]
        found = set()
        # Search for all of a pointer but its lowest byte.
        for page in range(target >> 8, (wanted[-1] >> 8) + 1):
            needle = _WORD.pack(page)[:7]
            for at in self.occurrences(needle, range(table.start + 17, table.stop, table.step)):
                place, kind, _, addend = _RELOCATION.unpack_from(self.data, at - 17)
                if kind == _R_RELATIVE and addend in wanted:
                    found.add(place)
                    yield place
            for place in (address - 1 for address in self.search(needle, holders) if address % 8 == 1):
                if place not in found and self.word(place) in wanted:
                    yield place

    def pointer_at(self, place: int) -> int:
        """The address that the loader leaves at a place, if it lies in this file."""
        for table in (self._table(_DT_JMPREL, _DT_PLTRELSZ), self._table(_DT_RELA, _DT_RELASZ)):
            for at in self.occurrences(_WORD.pack(place), table):
                _, _, symbol, addend = _RELOCATION.unpack_from(self.data, at)
                entry = self.offset(self._tag(_DT_SYMTAB)) + symbol * _SYMBOL.size
                return int(_SYMBOL.unpack_from(self.data, entry)[3] + addend)
        return self.word(place)

    def word(self, place: int) -> int:
        """The 64-bit number at a place, or 0 where the file has nothing, as in .bss."""
        try:
            return int.from_bytes(self.read(place, 8), "little")
        except Unmapped:
            return 0

    def function(self, name: str) -> Function | None:
        """A function that this file defines, and does not merely import."""
        for symbols, strings in self._symbol_tables:
            for text in self.occurrences(name.encode() + b"\0", strings):
                for at in self.occurrences(struct.pack("<I", text - strings.start), symbols):
                    _, info, section, address, size = _SYMBOL.unpack_from(self.data, at)
                    if info & 0xF == _STT_FUNC and section and self.is_code(address):
                        return Function(address, size)
        return None

    def dynamic_strings(self, tag: int) -> list[bytes]:
        starts = (self.offset(self._tag(_DT_STRTAB) + value) for key, value in self._dynamic if key == tag)
        return [self.data[start : self.data.find(b"\0", start)] for start in starts]

    def _segment(self, kind: int) -> Segment | None:
        return next((segment for segment in self._segments if segment.type == kind), None)

    @cached_property
    def _constants(self) -> list[Segment]:
        """Some linkers put constants in the segment of the code, which is then the file's first."""
        return [segment for segment in self._loaded if not segment.flags & _PF_X or segment.offset == 0]

    @cached_property
    def _dynamic(self) -> list[tuple[int, int]]:
        segment = self._segment(_PT_DYNAMIC)
        entries = []
        for at in range(segment.offset, segment.offset + segment.size, _DYNAMIC.size) if segment else ():
            tag, value = _DYNAMIC.unpack_from(self.data, at)
            if not tag:
                break
            entries.append((tag, value))
        return entries

    def _tag(self, tag: int) -> int:
        return next((value for key, value in self._dynamic if key == tag), 0)

    def _table(self, start_tag: int, size_tag: int) -> range:
        size = self._tag(size_tag)
        start = self.offset(self._tag(start_tag)) if size else 0
        return range(start, start + size, _RELOCATION.size)

    @cached_property
    def _symbol_tables(self) -> list[tuple[range, range]]:
        """Each table of symbols with its table of names. Section headers are optional in a program."""
        headers = self._section_headers if self._section_headers.stop <= len(self.data) else ()
        sections = [_SECTION.unpack_from(self.data, at) for at in headers]
        tables = []
        for kind, start, size, link in sections:
            if kind in (_SHT_SYMTAB, _SHT_DYNSYM) and link < len(sections):
                _, names, names_size, _ = sections[link]
                tables.append((range(start, start + size, _SYMBOL.size), range(names, names + names_size)))
        if not tables and (address := self._tag(_DT_SYMTAB)):
            # No tag gives the table's length; it ends where the next table begins.
            end = min((value for _, value in self._dynamic if value > address), default=address)
            start, names = self.offset(address), self.offset(self._tag(_DT_STRTAB))
            symbols = range(start, start + end - address, _SYMBOL.size)
            tables.append((symbols, range(names, names + self._tag(_DT_STRSZ))))
        return tables
