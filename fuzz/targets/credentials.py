"""A key that is planted in sound traffic survives no split and no gap, and nothing else changes.

The input chooses the protocol, the key's places, the bodies, the reads and the gaps.
Both maskers are held to it.
"""

import random
from collections.abc import Iterable, Iterator
from itertools import product

import hpack
import msgspec
from hyperframe.frame import ContinuationFrame, DataFrame, HeadersFrame

from fuzz.inputs import MARK, Choices, parts
from fuzz.targets.recording import recorded
from tests.decode import helpers as wire
from tests.recorder.helpers import KEY, leaks
from tracerig.model.evidence import Direction
from tracerig.model.masking import mask
from tracerig.recorder import open_trace
from tracerig.recorder.masking import Secrets
from tracerig.recorder.masking.stream import StreamMasker

Rows = list[tuple[Direction, bytes]]
Fields = list[tuple[bytes, bytes]]

_HEADERS = (
    *((b"Authorization", b"Bearer %s"), (b"proxy-authorization", b"Basic %s"), (b"x-api-key", b"%s")),
    *((b"Helicone-Auth", b"%s"), (b"x-portkey-virtual-key", b"%s"), (b"Cf-Access-Jwt-Assertion", b"%s")),
    *((b"X-Goog-Api-Key", b"%s"), (b"Set-Cookie", b"%s"), (b"x-amz-security-token", b"%s")),
)
_TARGETS = (b"/v1?key=%s", b"/v1?a=b&access_token=%s&c=d", b"/?sig=%s&")


def seeds() -> Iterator[bytes]:
    body = b"data: 1\r\n\r\nAuthorization: in a body\r\n0\r\n\r\n"
    for n in range(24):
        yield MARK.join([random.Random(n).randbytes(48), bytes([n, 30, 90]), bytes([n % 3, n]), body])


def run(data: bytes) -> None:
    shape, reads, gaps, body = parts(data, 4)
    if leaks(body):
        return
    choices = Choices(shape)
    preamble = _tunnel(choices) if choices.number() % 3 == 1 else []
    sent = preamble + choices.one_of((_http1, _http2))(choices, body)
    starts = [len(side) for side in _sides(preamble)]
    safe = _masked(_steps(sent, reads, lost=b""))
    whole = _sides(sent)
    assert not any(map(leaks, safe.values()))
    assert [len(side) for side in safe.values()] == [len(side) for side in whole]
    canonical = _canonical(whole, starts)
    assert not any(map(leaks, canonical))
    # The canonical form differs from the stream only in credentials, so no other byte may have changed.
    assert _canonical(list(safe.values()), starts) == canonical
    steps = list(_steps(sent, reads, lost=gaps[:4]))
    assert not any(map(leaks, _masked(steps).values()))
    # The decoder is given the key, so its headers and paths must be masked too.
    with open_trace(recorded(steps)) as trace:
        assert not leaks(msgspec.json.encode(list(trace.actions())))
        for stream, direction in product(trace.streams, (wire.OUT, wire.IN)):
            rows = (row for row in trace.rows() if (row.stream, row.direction) == (stream, direction))
            assert not leaks(b"".join(row.data for row in rows))


def _canonical(sides: list[bytes], starts: list[int]) -> list[bytes]:
    """A tunnel's preamble and its contents are masked apart, as the ledger keeps them."""
    before, after = zip(
        *((side[:at], side[at:]) for side, at in zip(sides, starts, strict=True)), strict=True
    )
    return [side.data for side in (*mask(*before), *mask(*after))]


def _sides(rows: Rows) -> list[bytes]:
    return [b"".join(row for way, row in rows if way == direction) for direction in (wire.OUT, wire.IN)]


def _steps(rows: Rows, reads: bytes, lost: bytes) -> Iterator[tuple[Direction, bytes | wire.Gap]]:
    """The rows in pieces whose sizes `reads` gives, less those whose numbers are in `lost`."""
    number = 0
    for direction, row in rows:
        while row:
            size = (reads[number % len(reads)] if reads else 0) or len(row)
            piece, row = row[:size], row[size:]
            yield direction, wire.Gap(len(piece)) if number < 256 and number in lost else piece
            number += 1


def _masked(steps: Iterable[tuple[Direction, bytes | wire.Gap]]) -> dict[Direction, bytes]:
    masker = StreamMasker(Secrets({}))
    safe: dict[Direction, bytes] = {"outbound": b"", "inbound": b""}
    for direction, step in steps:
        if isinstance(step, bytes):
            safe[direction] += masker.feed(direction, step)
        else:
            safe[direction] += masker.lose(direction, step.size or 1)
    return {direction: side + masker.flush(direction) for direction, side in safe.items()}


def _tunnel(choices: Choices) -> Rows:
    return [
        (wire.OUT, _head(b"CONNECT h:1 HTTP/1.1", _fields(choices))),
        (wire.IN, _head(b"HTTP/1.1 200 OK", [])),
    ]


def _fields(choices: Choices) -> Fields:
    name, value = choices.one_of(_HEADERS)
    return [(b"x-before", b"a" * choices.number()), (name, value % KEY), (b"x-after", b"b")]


def _head(line: bytes, fields: Fields, end: bytes = b"\r\n") -> bytes:
    return end.join([line, *(b"%s: %s" % field for field in fields), b"", b""])


def _http1(choices: Choices, body: bytes) -> Rows:
    rows: Rows = []
    for _ in range(2):
        method = choices.one_of((b"POST", b"HEAD", b"PUT"))
        status = choices.one_of((b"200", b"204", b"500"))
        request = b"%s %s HTTP/1.1" % (method, choices.one_of(_TARGETS) % KEY)
        rows.append((wire.OUT, _message(choices, request, body, has_body=True)))
        if choices.number() % 4 == 1:
            rows.append((wire.IN, _head(b"HTTP/1.1 103 Hints", _fields(choices))))
        has_body = method != b"HEAD" and status != b"204"
        rows.append((wire.IN, _message(choices, b"HTTP/1.1 %s OK" % status, body, has_body=has_body)))
    return rows


def _message(choices: Choices, line: bytes, body: bytes, *, has_body: bool) -> bytes:
    fields = _fields(choices)
    if size := choices.one_of((0, 7, 1000)):
        fields.append((b"Transfer-Encoding", b"chunked"))
        trailers = _fields(choices) if choices.number() % 2 else []
        framed = b"".join([*map(wire.chunk, wire.split(body, size)), _head(b"0", trailers)])
    else:
        fields.append((b"Content-Length", b"%d" % len(body)))
        framed = body
    return _head(line, fields, choices.one_of((b"\r\n", b"\n"))) + (framed if has_body else b"")


def _http2(choices: Choices, body: bytes) -> Rows:
    rows: Rows = list(wire.H2_OPENING)
    encoders = {wire.OUT: hpack.Encoder(), wire.IN: hpack.Encoder()}
    for stream in (1, 3):
        for direction, encoder in encoders.items():
            encoder.header_table_size = choices.one_of((4096, 0, 150))
            first = (
                (b":path", choices.one_of(_TARGETS) % KEY) if direction == wire.OUT else (b":status", b"200")
            )
            fields = [first, *((name.lower(), value) for name, value in _fields(choices))]
            block = encoder.encode(fields, huffman=choices.number() % 2 == 0)
            rows.append((direction, _frames(choices, stream, block) + DataFrame(stream, body).serialize()))
    return rows


def _frames(choices: Choices, stream: int, block: bytes) -> bytes:
    first, *others = wire.split(block, choices.number() or len(block))
    flags = choices.one_of(((), ("PADDED",), ("PRIORITY",), ("PADDED", "PRIORITY")))
    frames = [
        HeadersFrame(stream, first, pad_length=3 * ("PADDED" in flags), flags=flags),
        *(ContinuationFrame(stream, other) for other in others),
    ]
    frames[-1].flags.add("END_HEADERS")
    return b"".join(frame.serialize() for frame in frames)
