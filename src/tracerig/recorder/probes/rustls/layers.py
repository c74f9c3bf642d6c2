"""From a cipher to the record layer that owns it, which is what pairs a connection's two directions."""

import struct
from collections.abc import Collection, Iterator, Sequence
from typing import NamedTuple

from tracerig.model.evidence import Direction
from tracerig.recorder.probes.hit import Hit
from tracerig.recorder.probes.rustls.layout import (
    LARGEST_CIPHER,
    VTABLE_METHOD,
    VTABLE_SIZE,
    is_pointer,
    read_words,
)

# How far the layer may lie inside the struct that a caller points to, and that pointer up the stack.
_STRUCT_SIZE, _STACK_WORDS = 4096, 256
# The encrypter and the decrypter are neighbouring fields, each a pointer and a vtable.
_FIELD: dict[Direction, int] = {"outbound": 0, "inbound": 16}


class Layer(NamedTuple):
    # It changes whenever Rust moves the connection.
    address: int
    encrypter: int
    # Of the encrypter's key and nonce, which no other connection has.
    fingerprint: int


class _Route(NamedTuple):
    """Which of the callers' pointers leads to a cipher's field, and how far past it the field lies."""

    pointer: int
    distance: int


class Layers:
    """Callers still need the layer after the call, so a saved register or the stack points to it.

    A move leaves an old copy behind, and its ciphers' addresses get reused. So the routes are learned
    at the first call from each place, before any cipher has been freed, and followed from then on.
    """

    def __init__(self, method_offsets: Collection[int]) -> None:
        # A layer counts only while both of its ciphers are among these, so that neither direction is missed.
        self._method_offsets = method_offsets
        self._routes: dict[int, list[_Route]] = {}

    def find(self, hit: Hit, direction: Direction) -> Layer | None:
        """At the entry of `encrypt` or `decrypt`."""
        registers = hit.registers
        caller, *stack = read_words(hit.read, registers.rsp, _STACK_WORDS)
        saved = (registers.rbx, registers.rbp, registers.r12, registers.r13, registers.r14, registers.r15)
        pointers = (*saved, *stack)

        def leads_there(route: _Route) -> bool:
            cipher, vtable = read_words(hit.read, pointers[route.pointer] + route.distance, 2)
            return bool(cipher == registers.rsi and _method(hit, vtable) == registers.rip)

        routes = list(filter(leads_there, self._routes.get(caller, ())))
        routes = routes or list(filter(leads_there, _search(hit, pointers)))
        if not routes:
            return None
        self._routes[caller] = routes
        return self._layer(hit, pointers[routes[0].pointer] + routes[0].distance - _FIELD[direction])

    def _layer(self, hit: Hit, address: int) -> Layer | None:
        encrypter, vtable, _, other_vtable = read_words(hit.read, address, 4)
        loaded_at = hit.registers.rip - hit.point.offset
        if any(_method(hit, each) - loaded_at not in self._method_offsets for each in (vtable, other_vtable)):
            return None
        size = min(read_words(hit.read, vtable + VTABLE_SIZE, 1)[0], LARGEST_CIPHER)
        return Layer(address, encrypter, hash(hit.read(encrypter, size)))


def _method(hit: Hit, vtable: int) -> int:
    return read_words(hit.read, vtable + VTABLE_METHOD, 1)[0]


def _search(hit: Hit, pointers: Sequence[int]) -> Iterator[_Route]:
    needle = struct.pack("<Q", hit.registers.rsi)
    for index, pointer in enumerate(pointers):
        memory = hit.read(pointer, _STRUCT_SIZE) if is_pointer(pointer) else b""
        distance = -1
        while (distance := memory.find(needle, distance + 1)) >= 0:
            yield _Route(index, distance)
