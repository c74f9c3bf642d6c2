"""crypto/tls in a Go program, through the function table that the runtime needs and stripping keeps."""

import struct
from collections.abc import Iterator
from itertools import pairwise

from iced_x86 import Mnemonic, Register

from tracerig.recorder.probes.elf import Elf, Function
from tracerig.recorder.probes.finders.found import Found
from tracerig.recorder.probes.plan import Point, PointDirection
from tracerig.recorder.probes.x86 import instructions

_METHODS: dict[str, PointDirection] = {
    "crypto/tls.(*Conn).Write": "outbound",
    "crypto/tls.(*Conn).Read": "inbound",
    "crypto/tls.(*Conn).Close": "control",
}

# runtime.pcHeader. Its first byte is 0xf0 in Go 1.18 and 1.19, and 0xf1 from 1.20.
_MAGIC = b"\xff\xff\xff\x00\x00\x01\x08"
_VERSIONS = (0xF0, 0xF1)
_HEADER = struct.Struct("<B7xQ16xQQ16xQ")
# In runtime.moduledata, which begins with a pointer to the header.
_MODULE_NAMES, _MODULE_MIN_PC = 8, 160


def find(elf: Elf) -> Iterator[Found]:
    # An external linker merges the table's section into another, so go by its magic number.
    for magic in elf.search(_MAGIC):
        functions = _functions(elf, magic - 1) if magic % 4 == 1 else {}
        points = tuple(filter(None, (_point(elf, name, function) for name, function in functions.items())))
        if {"outbound", "inbound"} <= {point.direction for point in points}:
            yield Found("go", "go-pclntab", points)
            return


def _functions(elf: Elf, header: int) -> dict[str, Function]:
    fields = elf.read(header, _HEADER.size)
    version, count, names, names_end, table = _HEADER.unpack(fields.ljust(_HEADER.size))
    if version not in _VERSIONS or not _HEADER.size <= names < names_end < table < len(elf.data):
        return {}
    first_pc = _first_pc(elf, header, header + names)
    if first_pc is None:
        return {}
    start = elf.offset(header)
    wanted = {
        at - start - names: name
        for name in _METHODS
        for at in elf.occurrences(name.encode() + b"\0", range(start + names, start + names_end))
    }
    # Pairs of (entry, where its record is), and one more entry that ends the last function.
    words = struct.unpack_from(f"<{2 * count + 1}I", elf.data, start + table)
    entries, records = words[::2], words[1::2]
    functions = {}
    for index, record in enumerate(records):
        if name := wanted.get(struct.unpack_from("<4xi", elf.data, start + table + record)[0]):
            address = first_pc + entries[index] - entries[0]
            functions[name] = Function(address, entries[index + 1] - entries[index])
    return {name: functions[name] for name in _METHODS if name in functions}


def _first_pc(elf: Elf, header: int, names: int) -> int | None:
    """Where Go's code starts. New releases leave that out of the header, and with cgo it is not .text."""
    for module in elf.pointers_to(header):
        if elf.pointer_at(module + _MODULE_NAMES) == names:
            return elf.pointer_at(module + _MODULE_MIN_PC)
    return None


def _point(elf: Elf, name: str, function: Function) -> Point | None:
    code = list(instructions(elf, function))
    # The entry runs again whenever the stack has to grow; what follows `cmp _, [g + 16]; jbe` runs once.
    bodies = (
        branch.next_ip
        for check, branch in pairwise(code[:6])
        if (check.mnemonic, check.memory_base, branch.mnemonic) == (Mnemonic.CMP, Register.R14, Mnemonic.JBE)
    )
    body = next(bodies, None)
    if body is None:
        return None
    return Point(
        symbol=name,
        offset=elf.offset(function.address),
        direction=_METHODS[name],
        convention="go",
        size=function.size,
        body=elf.offset(body),
        returns=tuple(elf.offset(each.ip) for each in code if each.mnemonic == Mnemonic.RET),
    )
