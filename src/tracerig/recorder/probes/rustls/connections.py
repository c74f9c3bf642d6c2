"""Which connection each cipher belongs to, through moves, key updates and reused addresses."""

import itertools

from msgspec import Struct, field

from tracerig.model.evidence import Direction
from tracerig.recorder.probes.hit import Hit
from tracerig.recorder.probes.rustls.layers import Layer, Layers

# One sequence for all watchers, so that a forked child's numbers never meet its parent's.
_numbers = itertools.count(1)


class Connection(Struct):
    layer: Layer
    number: int = field(default_factory=_numbers.__next__)
    has_stream: bool = False
    # First bytes, kept back until they show whether they are HTTP.
    held: dict[Direction, bytes] = field(default_factory=dict)
    # Directions whose first bytes were dropped, so that the rest would make no sense.
    dropped: set[Direction] = field(default_factory=set)


class Connections:
    def __init__(self, layers: Layers) -> None:
        self._layers = layers
        self._by_cipher: dict[int, Connection | None] = {}
        self._by_encrypter: dict[int, Connection] = {}
        # By the address of their layer.
        self._changing_keys: dict[int, Connection] = {}

    def of(self, hit: Hit, direction: Direction) -> Connection | None:
        """At the entry of `encrypt` or `decrypt`. A cipher's first record has the sequence number 0."""
        cipher, sequence = hit.registers.rsi, hit.registers.rcx
        if sequence == 0 or self._by_cipher.get(cipher) is None:
            layer = self._layers.find(hit, direction)
            self._by_cipher[cipher] = self._owner(hit, layer) if layer else None
        return self._by_cipher[cipher]

    def expect_new_keys(self, hit: Hit, connection: Connection) -> None:
        """It is sending a KeyUpdate: the next encrypter in the same layer is still this connection's."""
        if layer := self._layers.find(hit, "outbound"):
            self._by_encrypter.pop(layer.encrypter, None)
            self._changing_keys[layer.address] = connection

    def _owner(self, hit: Hit, layer: Layer) -> Connection:
        known = self._by_encrypter.get(layer.encrypter)
        if known and known.layer.fingerprint == layer.fingerprint:
            return known
        if known and known.has_stream:
            # Its encrypter's memory now holds another's, so it has been dropped.
            hit.close(known.number)
        connection = self._changing_keys.pop(layer.address, None) or Connection(layer)
        connection.layer = layer
        self._by_encrypter[layer.encrypter] = connection
        return connection
