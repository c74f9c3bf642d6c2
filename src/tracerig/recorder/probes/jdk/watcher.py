"""Watches a JVM read classes from its image. It asks for a class's place and size, then for its bytes."""

from collections.abc import Callable

from tracerig.recorder.probes.hit import Hit
from tracerig.recorder.probes.jdk.classfile import ClassFile
from tracerig.recorder.probes.jdk.rewriting import REWRITERS, Open

_LONGEST_NAME = max(map(len, REWRITERS)) + 1
# The JVM is told that a class is this much larger than it is.
_ROOM = 4096


class Watcher:
    def __init__(self) -> None:
        # By their places in the image.
        self._awaited: dict[int, Callable[[ClassFile, Open], None]] = {}

    def hit(self, hit: Hit) -> None:
        registers = hit.registers
        if hit.point.symbol == "JIMAGE_FindResource":  # (image, module, version, name, &size)
            if rewrite := REWRITERS.get(hit.read(registers.rcx, _LONGEST_NAME).partition(b"\0")[0]):
                size_at = registers.r8
                hit.on_return(lambda returned: self._found(returned, size_at, rewrite))
        elif rewrite := self._awaited.get(registers.rsi):  # JIMAGE_GetResource(image, place, buffer, size)
            buffer, size = registers.rdx, registers.rcx
            hit.on_return(lambda returned: _fill(returned, buffer, size, rewrite))

    def _found(self, hit: Hit, size_at: int, rewrite: Callable[[ClassFile, Open], None]) -> None:
        if place := hit.registers.rax:
            size = int.from_bytes(hit.read(size_at, 8), "little") + _ROOM
            hit.write(size_at, size.to_bytes(8, "little"))
            self._awaited[place] = rewrite


def _fill(hit: Hit, buffer: int, size: int, rewrite: Callable[[ClassFile, Open], None]) -> None:
    original = hit.read(buffer, size - _ROOM)
    rewritten = ClassFile(original)
    try:
        rewrite(rewritten, hit.open_channel)
    except LookupError as error:
        hit.degrade(f"this JDK's TLS is not one that tracerig knows: {error}.")
        rewritten = ClassFile(original)
    hit.write(buffer, rewritten.padded_to(size))
