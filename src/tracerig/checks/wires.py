"""What the rows of one ledger connection may be, and finding the connections that some bytes could be."""

import re
from bisect import bisect_left
from collections import defaultdict
from collections.abc import Container, Sequence
from typing import NamedTuple

from msgspec.structs import replace

from tracerig.model.ledger import Connection, Stream
from tracerig.model.masking import is_http2, mask

_HTTP2_CONTROL = re.compile(
    rb"""\x00\x00(?: \x04[\x03\x08]\x00.{8}       # RST_STREAM, WINDOW_UPDATE
                   | \x00\x04\x01\x00{4}          # the acknowledgement of SETTINGS
                   | \x08\x06[\x00\x01]\x00{4}.{8}  # PING
                   | (?P<size>[\x08-\xff])\x07\x00{5} )  # GOAWAY""",
    re.S | re.X,
)
_WEBSOCKET_CONTROL = re.compile(rb"[\x88-\x8a](?P<size>[\x80-\xfd]).{4}", re.S)
_MOST_UNREAD_FRAMES = 64


class Wire(NamedTuple):
    """The bytes of a connection, or of the CONNECT preamble before one."""

    outbound: Stream
    inbound: Stream
    websocket: bool = False

    @classmethod
    def of(cls, connection: Connection, partly_read: Container[int] = ()) -> "Wire":
        """`partly_read` has the `index` of each call whose reply need not be in a trace."""
        exchanges, inbound = connection.exchanges, connection.inbound
        calls = [call for each in exchanges for call in each.calls]
        if any(call.index in partly_read for call in calls):
            ends = [call.required for call in calls if call.index not in partly_read]
            ends += [each.required for each in exchanges if not each.calls]
            inbound = Stream(inbound.data, min(max(filter(None, ends), default=0), inbound.required))
        return cls.folded(connection.outbound, inbound, any(each.status == 101 for each in exchanges))

    @classmethod
    def folded(cls, outbound: Stream, inbound: Stream, websocket: bool = False) -> "Wire":
        """The ledger is masked already, so only the case of some names changes, and no offset."""
        sent, received = mask(outbound.data, inbound.data, fold=True)
        return cls(replace(outbound, data=sent.data), replace(inbound, data=received.data), websocket)

    def fits(self, outbound: bytes, inbound: bytes) -> bool:
        """Whether these masked bytes are all that a tracer had to see, and nothing that was not sent."""
        return self.fits_inbound(inbound) and self.fits_outbound(outbound)

    def fits_inbound(self, seen: bytes) -> bool:
        return len(seen) >= self.inbound.required and self.inbound.data.startswith(seen)

    def fits_outbound(self, seen: bytes) -> bool:
        if len(seen) <= len(self.outbound.data):
            return len(seen) >= self.outbound.required and self.outbound.data.startswith(seen)
        return seen.startswith(self.outbound.data) and self._went_unread(seen)

    def _went_unread(self, seen: bytes) -> bool:
        """A client's last control frames may never have reached the provider. A repeat is not one."""
        if not (self.websocket or is_http2(self.outbound.data)):
            return False
        control = _WEBSOCKET_CONTROL if self.websocket else _HTTP2_CONTROL
        at = len(self.outbound.data)
        for _ in range(_MOST_UNREAD_FRAMES):
            if not (frame := control.match(seen, at)):
                return False
            size = ord(frame["size"] or b"\0")
            end = frame.end() + (size & 0x7F if self.websocket else size)
            if seen.find(seen[at:end], 0, at) >= 0:
                return False
            if end >= len(seen):
                return end == len(seen)
            at = end
        return False


class Wires:
    """An index by leading bytes, so that a stream is not held against every connection."""

    def __init__(self, wires: Sequence[Wire]) -> None:
        self.places: dict[Wire, list[int]] = defaultdict(list)
        for index, wire in enumerate(wires):
            self.places[wire].append(index)
        self._by_outbound = sorted(self.places, key=lambda wire: wire.outbound.data)
        self._by_inbound = sorted(self.places, key=lambda wire: wire.inbound.data)

    def fitting(self, outbound: bytes, inbound: bytes) -> list[Wire]:
        sent, received = self.beginning(outbound, inbound)
        may_overrun = is_http2(outbound) or b"HTTP/1.1 101 " in inbound
        near = received if may_overrun else min(sent, received, key=len)
        return [wire for wire in near if wire.fits(outbound, inbound)]

    def beginning(self, outbound: bytes, inbound: bytes) -> tuple[list[Wire], list[Wire]]:
        """The wires that begin with these outbound bytes, and those that begin with these inbound bytes."""
        return _beginning(self._by_outbound, 0, outbound), _beginning(self._by_inbound, 1, inbound)


def _beginning(wires: list[Wire], side: int, prefix: bytes) -> list[Wire]:
    def data(wire: Wire) -> bytes:
        return (wire.outbound, wire.inbound)[side].data

    first = bisect_left(wires, prefix, key=data)
    return wires[first : bisect_left(wires, True, first, key=lambda wire: not data(wire).startswith(prefix))]
