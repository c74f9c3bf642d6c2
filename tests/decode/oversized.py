"""Input that passes each limit, at its real size. As a program: one of them, under a memory cap."""

import json
import resource
import sys
import zlib
from itertools import chain, repeat

import brotli
import zstandard
from hyperframe import frame as frames

from tests.decode.helpers import (
    CHAT,
    H2_OPENING,
    IN,
    MESSAGES,
    OUT,
    WS_OPENING,
    Events,
    Peer,
    Socket,
    chunk,
    chunked,
    completion,
    create,
    delta,
    head,
    post,
    response,
    response_events,
    sse,
)
from tracerig.recorder.decode import Decoder, limits

MIB = limits.MIB
LETTERS = b"x" * MIB
NEXT_CALL = [(OUT, post()), (IN, response(completion("next")))]


def past(limit, piece):
    return repeat(piece, limit // len(piece) + 2)


def as_request(pieces, **headers):
    yield OUT, head(f"POST {CHAT} HTTP/1.1", Transfer_Encoding="chunked", **headers)
    yield from ((OUT, chunk(piece)) for piece in pieces)
    yield from [(OUT, chunk(b"")), (IN, response(completion("a"))), *NEXT_CALL]


def as_response(pieces, path=CHAT, **headers):
    yield from [(OUT, post(path)), (IN, chunked(end=False, **headers))]
    yield from ((IN, chunk(piece)) for piece in pieces)
    yield from [(IN, chunk(b"")), *NEXT_CALL]


def bomb(encoding):
    """Spaces, which no part of the decoder keeps."""
    if encoding == "br":
        stream = brotli.Compressor(quality=3)
        compress, finish = stream.process, stream.finish
    else:
        stream = (
            zstandard.ZstdCompressor().compressobj() if encoding == "zstd" else zlib.compressobj(1, wbits=31)
        )
        compress, finish = stream.compress, stream.flush
    sent = b"".join(map(compress, past(limits.DECOMPRESSED, b" " * MIB))) + finish()
    return as_response([sent], Content_Encoding=encoding)


def websocket_message():
    client = Socket(OUT, deflate=True)
    yield from [*WS_OPENING, (OUT, client.frame(b'{"input": "', fin=False))]
    yield from ((OUT, client.frame(piece, "CONT", fin=False)) for piece in past(limits.BODY, LETTERS))
    yield from [(OUT, client.frame(b'"}', "CONT")), Socket(IN).send(*response_events("a"))]
    yield from [client.send(create()), Socket(IN).send(*response_events("next"))]


def http2_header_block():
    yield from [*H2_OPENING, (OUT, frames.HeadersFrame(1, b"\x82").serialize())]
    yield from ((OUT, piece) for piece in past(64 * MIB, frames.ContinuationFrame(1, LETTERS).serialize()))
    yield from [(OUT, Peer().post(3)), (IN, Peer().respond(3, completion("next")))]


def http2_open_requests():
    client, last = Peer(), 2 * limits.OPEN_EXCHANGES + 1
    yield from [*H2_OPENING, *((OUT, client.post(stream)) for stream in range(1, last + 1, 2))]
    yield IN, Peer().respond(last, completion("next"))


# A name: the script, what the first Diagnostic says, and the room in MiB that decoding it may take.
CASES = {
    "request": (lambda: as_request(past(2 * limits.BODY, LETTERS)), "request is larger than the limit", 200),
    "response": (lambda: as_response(chain([b'{"a":"'], past(2 * limits.BODY, LETTERS))), "128 MiB", 200),
    "stream": (lambda: as_response(past(2 * limits.BODY, sse(delta("x" * 65536)))), "128 MiB", 320),
    "line": (lambda: as_response(chain([b"data: "], past(4 * limits.LINE, LETTERS))), "32 MiB", 64),
    "event": (lambda: as_response(past(4 * limits.LINE, b"data: %s\n" % LETTERS)), "32 MiB", 64),
    "gzip": (lambda: bomb("gzip"), "128 MiB", 64),
    "br": (lambda: bomb("br"), "128 MiB", 64),
    "zstd": (lambda: bomb("zstd"), "128 MiB", 64),
    "request depth": (lambda: as_request([b'{"a":' * 500_000]), "nested deeper", 32),
    "event depth": (lambda: as_response([sse(b'{"a":' + b"[" * 500_000)]), "nested deeper", 32),
    "values": (lambda: as_request([b"[", *repeat(b"{}," * MIB, 8), b"1]"]), "more values", 160),
    "strings": (lambda: as_request([b"[", *repeat(b'"",' * MIB, 8), b"1]"]), "more values", 160),
    "parts": (
        lambda: as_response(
            repeat(sse({"type": "message_start", "message": {"content": [{}] * 999}}), 9999), MESSAGES
        ),
        "more parts",
        64,
    ),
    "head": (
        lambda: chain(
            [(OUT, b"GET / HTTP/1.1\r\nA: ")],
            zip(repeat(OUT), past(64 * MIB, LETTERS)),
            [(IN, response()), *NEXT_CALL],
        ),
        "256 KiB",
        32,
    ),
    "header block": (http2_header_block, "256 KiB", 32),
    "open requests": (http2_open_requests, "more requests are open", 64),
    "websocket": (websocket_message, "WebSocket message is larger", 200),
}


def main(name):
    script, _, room = CASES[name]
    steps = script()
    with open("/proc/self/statm") as statm:
        cap = int(statm.read().split()[0]) * resource.getpagesize() + room * MIB
    resource.setrlimit(resource.RLIMIT_AS, (cap, cap))
    decoder, events = Decoder(), Events()
    for time, (direction, data) in enumerate(steps):
        events += decoder.feed(direction, data, time)
    report = {
        "diagnostics": [(each.message, each.time_ns) for each in events.diagnostics],
        "calls": [(call.outcome, call.reason, call.reply.text[:9], call.end_ns) for call in events.ended],
    }
    json.dump(report, sys.stdout)


if __name__ == "__main__":
    main(sys.argv[1])
