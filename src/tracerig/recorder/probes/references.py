"""Which code mentions an address, without decoding a few hundred megabytes of it."""

import struct
from collections.abc import Collection, Iterator

from tracerig.recorder.probes.elf import Elf, Segment

_FIELD = struct.Struct("<i")
_WINDOW = 1 << 16

_LEA = 0x8D
_CALL_OR_JUMP = (b"\xe8", b"\xe9")


def loads(elf: Elf, targets: Collection[int]) -> Iterator[tuple[int, int]]:
    """Pairs of (where a 32-bit operand is, the target that it loads). A few may be chance."""
    for place, target in _relative(elf, targets):
        opcode, operands = elf.read(place - 2, 2)
        if opcode == _LEA and operands & 0xC7 == 0x05:
            yield place, target
    if elf.fixed:
        for target in targets:
            for place in elf.search(struct.pack("<Q", target)[:4], elf.code):
                yield place, target


def is_called(elf: Elf, address: int) -> bool:
    return any(elf.read(place - 1, 1) in _CALL_OR_JUMP for place, _ in _relative(elf, [address]))


def _relative(elf: Elf, targets: Collection[int]) -> Iterator[tuple[int, int]]:
    for cluster in _clusters(targets):
        for segment in elf.code:
            yield from _scan(elf, segment, cluster)


def _clusters(targets: Collection[int]) -> list[list[int]]:
    """One pass over the code serves targets that lie close together."""
    clusters: list[list[int]] = []
    for target in sorted(targets):
        if not clusters or target - clusters[-1][-1] > _WINDOW:
            clusters.append([])
        clusters[-1].append(target)
    return clusters


def _scan(elf: Elf, segment: Segment, cluster: list[int]) -> Iterator[tuple[int, int]]:
    """A displacement differs at every place, but its upper half holds for 64 KB: search for that."""
    wanted = set(cluster)
    to_address = segment.address - segment.offset
    first, last = segment.offset, segment.offset + segment.size - _FIELD.size
    # The displacement at file offset 0 that would reach each end of the cluster.
    low, high = (target - to_address - _FIELD.size for target in (cluster[0], cluster[-1]))
    for upper in range((low - last) // _WINDOW, (high - first) // _WINDOW + 1):
        start = max(first + 2, low - (upper + 1) * _WINDOW + 1)
        stop = min(last, high - upper * _WINDOW) + _FIELD.size
        for at in elf.occurrences(struct.pack("<H", upper % _WINDOW), range(start + 2, stop)):
            place = at - 2 + to_address
            target = place + _FIELD.size + _FIELD.unpack_from(elf.data, at - 2)[0]
            if target in wanted:
                yield place, target
