"""Damage to rows. It falls only on bytes that a tracer has to get right: no credential, no optional tail."""

from collections.abc import Iterator
from random import Random
from typing import NamedTuple

from msgspec.structs import replace

from tracerig.checks.damage.choosing import choose, spliced
from tracerig.checks.streams import Side
from tracerig.checks.trial import Trial
from tracerig.model.evidence import Evidence, Row
from tracerig.model.ledger import Tunnel

_ANY_TUNNEL = Tunnel(
    b"CONNECT localhost:443 HTTP/1.1\r\nHost: localhost:443\r\n\r\n",
    b"HTTP/1.1 200 Connection established\r\n\r\n",
)
_WHAT = "row that matches a connection"


class _Stretch(NamedTuple):
    """Bytes `start` to `end` of a row, all of which must be exact."""

    place: int
    row: Row
    start: int
    end: int
    # The next row of its connection in the same direction.
    following: int | None


def drop(trial: Trial, random: Random) -> Evidence:
    return _with(trial, choose(random, _stretches(trial), _WHAT))


def flip(trial: Trial, random: Random) -> Evidence:
    stretch = choose(random, _stretches(trial), _WHAT)
    data = bytearray(stretch.row.data)
    data[random.randrange(stretch.start, stretch.end)] ^= 1 << random.randrange(8)
    return _with(trial, stretch, bytes(data))


def truncate(trial: Trial, random: Random) -> Evidence:
    stretch = choose(random, _stretches(trial), _WHAT)
    return _with(trial, stretch, stretch.row.data[: random.randrange(stretch.start, stretch.end)])


def duplicate(trial: Trial, random: Random) -> Evidence:
    stretch = choose(random, _stretches(trial), _WHAT)
    return _with(trial, stretch, stretch.row.data, stretch.row.data)


def reorder(trial: Trial, random: Random) -> Evidence:
    rows, stretches = trial.evidence.rows, _stretches(trial)
    pairs = [
        (each.place, each.following)
        for each in stretches
        if each.following is not None
        and each.start == 0
        and not (rows[each.following].data + each.row.data).startswith(each.row.data[: each.end])
    ]
    if pairs:
        first, second = random.choice(pairs)
        return replace(trial.evidence, rows=spliced(spliced(rows, first, rows[second]), second, rows[first]))
    # Each direction is a single row, so make two of one.
    stretch = choose(random, stretches, _WHAT)
    middle = len(stretch.row.data) // 2
    return _with(trial, stretch, stretch.row.data[middle:], stretch.row.data[:middle])


def mask_body(trial: Trial, random: Random) -> Evidence:
    marker = trial.subject.marker.encode()
    sent = [each for each in _stretches(trial) if each.row.direction == "outbound"]
    legible = [each for each in sent if each.row.data.find(marker, each.start, each.end) >= 0]
    # A compressed or framed body hides the marker. Then take the end of the last request's last long row.
    long = [each for each in sent if each.end - each.start >= len(marker)]
    stretch = choose(random, legible or (long or sent)[-1:], _WHAT)
    data = stretch.row.data
    start = data.find(marker, stretch.start) if legible else max(stretch.end - len(marker), stretch.start)
    end = min(start + len(marker), stretch.end)
    return _with(trial, stretch, data[:start] + b"*" * (end - start) + data[end:])


def swap_source(trial: Trial, random: Random) -> Evidence:
    stretch = choose(random, _stretches(trial), _WHAT)
    if stretch.row.source == "Syscall":
        row = replace(stretch.row, source="TlsUserSpace", library="openssl")
    else:
        row = replace(stretch.row, source="Syscall", library="socket-syscall")
    return replace(trial.evidence, rows=spliced(trial.evidence.rows, stretch.place, row))


def only_connect(trial: Trial, random: Random) -> Evidence:
    like = replace(
        choose(random, _stretches(trial), _WHAT).row, source="Syscall", library="socket-syscall", symbol=""
    )
    tunnels = [each.tunnel for each in trial.truth.connections if each.tunnel] or [_ANY_TUNNEL]
    rows = []
    for number, tunnel in enumerate(tunnels):
        rows.append(replace(like, stream=f"tunnel-{number}", direction="outbound", data=tunnel.request))
        rows.append(replace(like, stream=f"tunnel-{number}", direction="inbound", data=tunnel.response))
    return replace(trial.evidence, rows=tuple(rows))


def _with(trial: Trial, stretch: _Stretch, *instead: bytes) -> Evidence:
    rows = [replace(stretch.row, data=data) for data in instead]
    return replace(trial.evidence, rows=spliced(trial.evidence.rows, stretch.place, *rows))


def _stretches(trial: Trial) -> list[_Stretch]:
    return [
        stretch
        for run, target in trial.streams.matched
        if trial.truth.is_needed(target.connection)
        for side, truth in ((run.outbound, target.wire.outbound), (run.inbound, target.wire.inbound))
        for stretch in _exact(trial.evidence.rows, side, truth.required)
    ]


def _exact(rows: tuple[Row, ...], side: Side, required: int) -> Iterator[_Stretch]:
    edits = side.masked.edits[::-1]
    base = at = 0
    for place, following in zip(side.rows, [*side.rows[1:], None], strict=False):
        row = rows[place]
        while at < base + len(row.data):
            if edits and edits[-1].start <= at:
                at = max(at, edits.pop().end)
                continue
            end = min(base + len(row.data), at + required - side.masked.offset(at))
            end = min(end, edits[-1].start) if edits else end
            if end <= at:
                return
            yield _Stretch(place, row, at - base, end - base, following)
            at = end
        base += len(row.data)
