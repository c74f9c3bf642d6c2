"""Matching a tracer's rows with the ledger's connections, by content and one to one."""

import re
from collections import defaultdict
from collections.abc import Iterator, Sequence
from itertools import pairwise
from typing import NamedTuple

from tracerig.checks.pairing import pair
from tracerig.checks.truth import Truth
from tracerig.checks.wires import Wire, Wires
from tracerig.model.evidence import Direction, Row
from tracerig.model.ledger import Connection, Stream
from tracerig.model.masking import Masked, is_http2, mask

_START_LINE = re.compile(rb"[A-Z]{3,16} \S+ HTTP/1\.[01]\r\n|HTTP/1\.[01] \d{3}")


class Side(NamedTuple):
    """One direction of a run: its rows, as indexes into the evidence, and their canonical bytes."""

    rows: list[int]
    masked: Masked


class Run(NamedTuple):
    """The rows that claim to be one connection."""

    stream: str
    outbound: Side
    inbound: Side

    @property
    def content(self) -> tuple[bytes, bytes]:
        return self.outbound.masked.data, self.inbound.masked.data


class Target(NamedTuple):
    """What a run may be matched with: a connection, or the CONNECT preamble before it."""

    connection: Connection
    wire: Wire
    preamble: bool = False

    def __str__(self) -> str:
        return f"{'the CONNECT of ' if self.preamble else ''}connection {self.connection.id}"


class Streams:
    def __init__(self, truth: Truth, rows: Sequence[Row]) -> None:
        self._rows = rows
        unread = {truth.made[index].call.index for index in truth.partly_read}
        self.targets = [Target(each, Wire.of(each, unread)) for each in truth.connections]
        needed = [index for index, each in enumerate(truth.connections) if truth.is_needed(each)]
        self.targets += [
            Target(each, Wire.folded(Stream(tunnel.request, 0), Stream(tunnel.response, 0)), preamble=True)
            for each in truth.connections
            if (tunnel := each.tunnel)
        ]
        self._wires = Wires([target.wire for target in self.targets])
        runs = list(self._runs())
        pairing = pair([run.content for run in runs], self._places, needed)
        self.matched = [(runs[run], self.targets[target]) for run, target in sorted(pairing.truth_of.items())]
        self.missing = [self.targets[index] for index in pairing.missing]
        self.stray = [runs[index] for index in pairing.extra]

    def _places(self, content: tuple[bytes, bytes]) -> list[int]:
        return [place for wire in self._wires.fitting(*content) for place in self._wires.places[wire]]

    def _runs(self) -> Iterator[Run]:
        streams: dict[str, tuple[list[int], list[int]]] = defaultdict(lambda: ([], []))
        for index, row in enumerate(self._rows):
            if row.data:
                streams[row.stream][row.direction == "inbound"].append(index)
        for name, (outbound, inbound) in streams.items():
            whole = self._run(name, outbound, inbound)
            if self._wires.fitting(*whole.content):
                yield whole
            else:
                yield from self._split(
                    name, self._pieces(outbound, "outbound"), self._pieces(inbound, "inbound")
                )

    def _run(self, name: str, outbound: list[int], inbound: list[int]) -> Run:
        sent, received = mask(self._join(outbound), self._join(inbound), fold=True)
        return Run(name, Side(outbound, sent), Side(inbound, received))

    def _join(self, rows: list[int]) -> bytes:
        return b"".join([self._rows[index].data for index in rows])

    def _pieces(self, rows: list[int], direction: Direction) -> list[Side]:
        """Cut before each row at which a new connection could begin."""
        data, at, cuts = self._join(rows), 0, []
        for place, index in enumerate(rows):
            if not at or is_http2(data, at) or _START_LINE.match(data, at):
                cuts.append((place, at))
            at += len(self._rows[index].data)
        pieces = []
        for (first, start), (last, end) in pairwise([*cuts, (len(rows), len(data))]):
            piece = data[start:end]
            masked = (
                mask(piece, b"", fold=True)[0] if direction == "outbound" else mask(b"", piece, fold=True)[1]
            )
            pieces.append(Side(rows[first:last], masked))
        return pieces

    def _split(self, name: str, outbound: list[Side], inbound: list[Side]) -> Iterator[Run]:
        """Take connections off a stream whose name was used again. What fits none is the last run."""
        at = (0, 0)
        while at != (ends := (len(outbound), len(inbound))):
            to = self._next_cut(name, outbound, inbound, at) or ends
            yield self._between(name, outbound, inbound, at, to)
            at = to

    def _next_cut(
        self, name: str, outbound: list[Side], inbound: list[Side], at: tuple[int, int]
    ) -> tuple[int, int] | None:
        firsts = [
            side[i].masked.data if i < len(side) else b"" for side, i in ((outbound, at[0]), (inbound, at[1]))
        ]
        for near in sorted(self._wires.beginning(*firsts), key=len):
            reach = {
                wire: (_reach(outbound, at[0], wire.outbound.data), _reach(inbound, at[1], wire.inbound.data))
                for wire in near
            }
            for to in sorted(set(reach.values()) - {at}, key=sum, reverse=True):
                if self._wires.fitting(*self._between(name, outbound, inbound, at, to).content):
                    return to
        return None

    def _between(
        self, name: str, outbound: list[Side], inbound: list[Side], at: tuple[int, int], to: tuple[int, int]
    ) -> Run:
        return self._run(
            name,
            [row for piece in outbound[at[0] : to[0]] for row in piece.rows],
            [row for piece in inbound[at[1] : to[1]] for row in piece.rows],
        )


def _reach(pieces: list[Side], first: int, data: bytes) -> int:
    """The index after the pieces that follow `data`. The last of them may run past its end."""
    at = 0
    for index in range(first, len(pieces)):
        piece = pieces[index].masked.data
        if at >= len(data) or not piece.startswith(data[at : at + len(piece)]):
            return index
        at += len(piece)
    return len(pieces)
