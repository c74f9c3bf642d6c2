"""Watches a JVM read classes from its image. It asks for a class's place and size, then for its bytes."""

from functools import partial

from tracerig.recorder.probes.hit import Hit
from tracerig.recorder.probes.jdk.classfile import ClassFile
from tracerig.recorder.probes.jdk.rewriting import REWRITERS, Rewrite

_LONGEST_NAME = max(map(len, REWRITERS)) + 1
# The JVM is told that a class is this much larger than it is.
_ROOM = 4096


class Watcher:
    def __init__(self) -> None:
        # By their places in the image.
        self._awaited: dict[int, Rewrite] = {}

    def hit(self, hit: Hit) -> None:
        registers = hit.registers
        if hit.point.symbol == "JIMAGE_FindResource":  # (image, module, version, name, &size)
            name = hit.read(registers.rcx, _LONGEST_NAME).partition(b"\0")[0]
            if name in REWRITERS:
                hit.on_return(partial(self._found, registers.r8, REWRITERS[name]))
        elif rewrite := self._awaited.get(registers.rsi):  # JIMAGE_GetResource(image, place, buffer, size)
            hit.on_return(partial(_fill, registers.rdx, registers.rcx, rewrite))

    def _found(self, size_at: int, rewrite: Rewrite, hit: Hit) -> None:
        if place := hit.registers.rax:
            size = int.from_bytes(hit.read(size_at, 8), "little") + _ROOM
            hit.write(size_at, size.to_bytes(8, "little"))
            self._awaited[place] = rewrite


def _fill(buffer: int, size: int, rewrite: Rewrite, hit: Hit) -> None:
    original = hit.read(buffer, size - _ROOM)
    rewritten = ClassFile(original)
    try:
        rewrite(rewritten, hit.open_channel)
    except LookupError as error:
        hit.degrade(f"this JDK's TLS is not one that tracerig knows: {error}.")
        rewritten = ClassFile(original)
    hit.write(buffer, rewritten.padded_to(size))
