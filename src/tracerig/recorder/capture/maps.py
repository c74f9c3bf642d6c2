"""A process's memory map."""

import os
from pathlib import Path
from typing import NamedTuple

# vm.mmap_min_addr on every distribution.
_LOWEST_ADDRESS = 0x10000


class Mapping(NamedTuple):
    start: int
    end: int
    offset: int
    executable: bool = True
    path: str = ""

    def address_of(self, offset: int) -> int | None:
        """Where this offset of the file is, if this mapping holds it."""
        address = self.start + offset - self.offset
        return address if self.start <= address < self.end else None


def read_maps(tid: int) -> list[Mapping]:
    mappings = []
    for line in Path(f"/proc/{tid}/maps").read_bytes().splitlines():
        span, permissions, offset, _device, _inode, *path = line.split(maxsplit=5)
        start, end = (int(edge, 16) for edge in span.split(b"-"))
        mappings.append(
            Mapping(start, end, int(offset, 16), b"x" in permissions, os.fsdecode(b"".join(path)))
        )
    return mappings


def file_at(mappings: list[Mapping], address: int) -> str:
    return next((mapping.path for mapping in mappings if mapping.start <= address < mapping.end), "")


def free_below(mappings: list[Mapping], address: int, size: int) -> list[int]:
    """Free places of that size, nearest first. Below, because a heap grows up from its executable."""
    ends = [_LOWEST_ADDRESS, *(mapping.end for mapping in mappings)]
    gaps = zip(ends, (mapping.start for mapping in mappings), strict=False)
    return [top - size for bottom, top in gaps if top <= address and top - bottom >= size][::-1]
