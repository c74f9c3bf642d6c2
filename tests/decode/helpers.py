"""Writes connections as scripts, and plays them to a decoder."""

import gzip
import hashlib
import json
import zlib
from typing import NamedTuple

import brotli
import hpack
import zstandard
from hyperframe import frame as frames

from tracerig.recorder.decode import CallEnded, CallStarted, Decoder, Diagnostic, HttpRequest, HttpResponse

OUT, IN = "outbound", "inbound"
CHAT, RESPONSES, MESSAGES = "/v1/chat/completions", "/v1/responses", "/v1/messages"
GEMINI = "/v1beta/models/gemini-x:streamGenerateContent"
PREFACE = b"PRI * HTTP/2.0\r\n\r\nSM\r\n\r\n"

COMPRESSORS = {
    "identity": lambda data: data,
    "gzip": gzip.compress,
    "deflate": zlib.compress,
    "br": brotli.compress,
    "zstd": zstandard.compress,
}


class Gap(NamedTuple):
    size: int | None


class Events(list):
    def _of(kind):
        return property(lambda self: [event for event in self if type(event) is kind])

    requests, responses = _of(HttpRequest), _of(HttpResponse)
    started, ended, diagnostics = _of(CallStarted), _of(CallEnded), _of(Diagnostic)

    @property
    def call(self):
        (only,) = self.ended
        return only

    @property
    def outcomes(self):
        return [(call.outcome, call.reply.text) for call in self.ended]


def play(script, size=None, close=True):
    """Feed each (direction, bytes or Gap) in reads of `size`. A step's time is its position."""
    decoder, events = Decoder(), Events()
    for time, (direction, data) in enumerate(script):
        if isinstance(data, Gap):
            events += decoder.lose(direction, data.size, time)
            continue
        for piece in split(data, size or len(data) or 1):
            events += decoder.feed(direction, piece, time)
    if close:
        events += decoder.close(len(script))
        assert_well_ordered(events)
    # The decoder's last resort must hide no fault from a test.
    assert not [each for each in events.diagnostics if "the decoder failed" in each.message]
    return events


def decode(*script, close=True):
    """The events of a script, which must be the same whole, in 7-byte reads and byte by byte."""
    whole = play(script, close=close)
    assert play(script, 7, close) == whole
    assert play(script, 1, close) == whole
    return whole


def assert_well_ordered(events):
    """What the decoder promises of any input."""
    requested, answered, open_calls = set(), set(), set()
    for event in events:
        if isinstance(event, HttpRequest):
            assert event.exchange not in requested
            requested.add(event.exchange)
        elif isinstance(event, HttpResponse):
            assert event.exchange in requested - answered
            answered.add(event.exchange)
        elif isinstance(event, CallStarted):
            assert event.exchange in requested
            open_calls.add(event.call)
        elif isinstance(event, CallEnded):
            open_calls.remove(event.call)
            assert (event.outcome == "success") == (not event.reason)
    assert not open_calls


def split(data, size):
    return [data[start : start + size] for start in range(0, len(data), size)]


def sha256(data):
    return hashlib.sha256(data).hexdigest()


def encode(value):
    return value if isinstance(value, bytes) else json.dumps(value, ensure_ascii=False).encode()


def sse(*events):
    return b"".join(b"data: " + encode(event) + b"\n\n" for event in events)


def prompt(text="hi", model="m"):
    return encode({"model": model, "messages": [{"role": "user", "content": text}]})


def delta(text=None, finish=None, **members):
    choice = {"index": 0, "delta": {"content": text, **members}, "finish_reason": finish}
    return {"id": "c1", "model": "m-1", "choices": [choice]}


def chat_stream(*pieces):
    return sse(*map(delta, pieces), delta(finish="stop"))


def completion(text):
    return encode({"choices": [{"index": 0, "message": {"content": text}, "finish_reason": "stop"}]})


def head(line, **headers):
    fields = "".join(f"{name.replace('_', '-')}: {value}\r\n" for name, value in headers.items())
    return f"{line}\r\n{fields}\r\n".encode()


def post(path=CHAT, body=None, **headers):
    body = prompt() if body is None else encode(body)
    return head(f"POST {path} HTTP/1.1", Host="h", Content_Length=len(body), **headers) + body


def get(path, method="GET", **headers):
    return head(f"{method} {path} HTTP/1.1", Host="h", **headers)


def response(body=b"", status=200, **headers):
    return head(f"HTTP/1.1 {status} OK", Content_Length=len(encode(body)), **headers) + encode(body)


def chunk(data):
    return b"%x\r\n%s\r\n" % (len(data), data)


def chunked(*pieces, end=True, **headers):
    start = head("HTTP/1.1 200 OK", Transfer_Encoding="chunked", **headers)
    return start + b"".join(map(chunk, pieces)) + (chunk(b"") if end else b"")


def call_to(path, reply, body=None):
    """The end of one call, whose reply comes as a chunked body."""
    return decode((OUT, post(path, body)), (IN, chunked(encode(reply)))).call


class Peer:
    """One side of an HTTP/2 connection, with its HPACK state."""

    def __init__(self):
        self.encoder = hpack.Encoder()

    def headers(self, stream, fields, end=False):
        flags = ["END_HEADERS", "END_STREAM"] if end else ["END_HEADERS"]
        return frames.HeadersFrame(stream, self.encoder.encode(fields), flags=flags).serialize()

    def post(self, stream, path=CHAT, body=None, extra=()):
        fields = [(":method", "POST"), (":scheme", "https"), (":authority", "h"), (":path", path), *extra]
        return self.headers(stream, fields) + data_frame(stream, body or prompt(), end=True)

    def respond(self, stream, body, end=True):
        fields = [(":status", "200"), ("content-type", "text/event-stream")]
        return self.headers(stream, fields) + data_frame(stream, body, end)


def data_frame(stream, data, end=False):
    return frames.DataFrame(stream, data, flags=["END_STREAM"] if end else []).serialize()


SETTINGS = frames.SettingsFrame(settings={3: 100}).serialize()
H2_OPENING = [(OUT, PREFACE + SETTINGS), (IN, SETTINGS)]

WS_OPENING = [
    (OUT, get(RESPONSES, Connection="Upgrade", Upgrade="websocket")),
    (IN, head("HTTP/1.1 101 Switching Protocols", Connection="Upgrade", Upgrade="websocket")),
]


def create(text="hi", **members):
    return encode({"type": "response.create", "model": "m", "input": text, **members})


def response_events(text, **members):
    usage = {"input_tokens": 3, "output_tokens": 4}
    return [
        encode({"type": "response.output_text.delta", "delta": text, **members}),
        encode({"type": "response.completed", "response": {"id": "r", "usage": usage}, **members}),
    ]


class Socket:
    """One side of a WebSocket. The frames are written by `websockets`, which the decoder does not use."""

    def __init__(self, direction, deflate=False, forget=False, bits=15):
        from websockets.extensions.permessage_deflate import PerMessageDeflate

        self.direction = direction
        self.extensions = [PerMessageDeflate(False, forget, 15, bits)] if deflate else []

    def frame(self, data, opcode="TEXT", fin=True):
        from websockets.frames import Frame, Opcode

        return Frame(Opcode[opcode], data, fin).serialize(
            mask=self.direction == OUT, extensions=self.extensions
        )

    def send(self, *messages):
        return self.direction, b"".join(map(self.frame, messages))
