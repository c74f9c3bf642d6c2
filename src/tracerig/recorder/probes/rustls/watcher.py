"""Calibration: watch the candidates, settle the ones that carry HTTP, and record what passes them.

Each record goes through exactly one cipher, once, whatever the application asked to write. A program
has a pair of them for each cipher suite, so candidates that were never called stay armed.
After a decrypter's first plaintext the rest needs no judgement, and is left to a shortcut in the child.
"""

import re
from functools import partial
from typing import NamedTuple

from msgspec.structs import replace

from tracerig.model.evidence import Direction
from tracerig.recorder.probes import cache
from tracerig.recorder.probes.hit import Hit, Shortcut
from tracerig.recorder.probes.plan import Plan, Point
from tracerig.recorder.probes.rustls import layout
from tracerig.recorder.probes.rustls.connections import Connection, Connections
from tracerig.recorder.probes.rustls.layers import Layers
from tracerig.recorder.probes.rustls.layout import Content, Record

_SYMBOLS: dict[Direction, str] = {
    "outbound": "MessageEncrypter::encrypt",
    "inbound": "MessageDecrypter::decrypt",
}
# A request line or the HTTP/2 preface, a status line, or an HTTP/2 server's first SETTINGS frame.
_HTTP_OPENING = re.compile(rb"[A-Z]{3,10} [!-~]|HTTP/1\.|\0..\x04\0\0\0\0\0", re.DOTALL)
_LONGEST_OPENING = 12
_KEY_UPDATE = b"\x18\0\0\x01"


class _Decryption(NamedTuple):
    """What is known at the entry of `decrypt`, and needed at its return."""

    point: Point
    connection: Connection | None
    cipher: int
    sequence: int
    result: int
    buffer: range


class Watcher:
    """The rustls of one file in one address space. It never writes to the program's own memory."""

    def __init__(self, plan: Plan) -> None:
        self._plan = plan
        self._armed = {point.offset for point in plan.points}
        self._connections = Connections(Layers(self._armed))
        self._settled = {point.offset for point in plan.points if point.direction != "unknown"}
        # Candidates whose arguments have had the shape of a TLS record.
        self._ciphers = set(self._settled)
        self._ok_variant: int | None = None
        self._unread_decrypters: set[int] = set()
        self._complaints: set[str] = set()

    def hit(self, hit: Hit) -> None:
        message = hit.registers.rdx
        if buffer := layout.ciphertext(hit.read, message):
            self._ciphers.add(hit.point.offset)
            self._decrypting(hit, buffer)
        elif record := layout.outbound_record(hit.read, message):
            self._ciphers.add(hit.point.offset)
            self._encrypting(hit, record)
        elif hit.point.offset in self._ciphers:
            self._complain(hit, "a record could not be read")
        else:
            self._armed.discard(hit.point.offset)
            hit.retire(hit.point)

    def _encrypting(self, hit: Hit, record: Record) -> None:
        connection = self._connections.of(hit, "outbound")
        if connection and record.content == Content.HANDSHAKE and record.data.startswith(_KEY_UPDATE):
            self._connections.expect_new_keys(hit, connection)
        self._record(hit, hit.point, connection, "outbound", record)

    def _decrypting(self, hit: Hit, buffer: range) -> None:
        cipher, sequence = hit.registers.rsi, hit.registers.rcx
        # The sequence number moves on only when rustls has accepted the record before.
        unread = hit.close_shortcut(cipher) or cipher in self._unread_decrypters
        if sequence and unread:
            self._complain(hit, "a decrypted record could not be read")
        self._unread_decrypters.add(cipher)
        connection = self._connections.of(hit, "inbound")
        call = _Decryption(hit.point, connection, cipher, sequence, hit.registers.rdi, buffer)
        hit.on_return(partial(self._decrypted, call))

    def _decrypted(self, call: _Decryption, hit: Hit) -> None:
        outcome = layout.inbound_result(hit.read, call.result, call.buffer)
        if outcome is None:
            return
        # An Err overwrites only the start of the Ok before it. The first match has none before it.
        if self._ok_variant is None:
            self._ok_variant = outcome.variant
        if outcome.variant != self._ok_variant:
            return
        self._unread_decrypters.discard(call.cipher)
        if self._record(hit, call.point, call.connection, "inbound", outcome.record) and call.connection:
            shortcut = Shortcut(
                ok=outcome.variant,
                kind_at=outcome.content_at,
                kind=Content.APPLICATION_DATA,
                slice_at=outcome.slice_at,
                connection=call.connection.number,
            )
            hit.open_shortcut(call.cipher, call.sequence + 1, shortcut, _SYMBOLS["inbound"])

    def _record(
        self, hit: Hit, point: Point, connection: Connection | None, direction: Direction, record: Record
    ) -> bool:
        """True if it was reported, as all that follows it on that connection will be."""
        if record.content != Content.APPLICATION_DATA or not record.data:
            return False
        if connection is None:
            self._complain(hit, "a record's connection could not be found")
            return False
        if direction in connection.dropped:
            return False
        data = connection.held.pop(direction, b"") + record.data
        if point.offset not in self._settled and _HTTP_OPENING.match(data):
            self._settled.add(point.offset)
            cache.remember(self._plan, replace(point, symbol=_SYMBOLS[direction], direction=direction))
        if point.offset in self._settled:
            connection.has_stream = True
            hit.emit(connection.number, direction, data, _SYMBOLS[direction])
            return True
        if len(data) < _LONGEST_OPENING:
            connection.held[direction] = data
        else:
            connection.dropped.add(direction)
            self._complain(hit, "a connection did not begin with HTTP, which calibration needs to see")
        return False

    def _complain(self, hit: Hit, what: str) -> None:
        if what not in self._complaints:
            self._complaints.add(what)
            hit.degrade(f"plaintext is missing from the rustls in {self._plan.path}: {what}.")
