"""Sound connections of every protocol, encoding and API, for the fuzzer to damage."""

from collections.abc import Iterator

import msgspec
from hyperframe import frame as frames

from fuzz.inputs import from_script
from tests.decode import examples
from tests.decode import helpers as wire
from tests.decode.helpers import IN, OUT
from tracerig.provider.apis import dialect_for
from tracerig.provider.apis.base import Json, Prompt, Tokens, ToolUse, Turn

_ASKED = {"role": "user", "content": [{"type": "text", "text": "hi"}]}
REQUESTS: dict[str, Json] = {
    wire.CHAT: {"model": "m", "messages": [_ASKED, {"role": "tool", "tool_call_id": "c", "content": "r"}]},
    wire.RESPONSES: {
        "model": "m",
        "instructions": "s",
        "input": [_ASKED, {"type": "function_call_output", "call_id": "c", "output": "r"}],
    },
    wire.MESSAGES: {
        "model": "m",
        "system": "s",
        "messages": [_ASKED, {"role": "user", "content": [{"type": "tool_result", "content": "r"}]}],
    },
    wire.GEMINI: {
        "systemInstruction": {"parts": [{"text": "s"}]},
        "contents": [{"role": "user", "parts": [{"text": "hi"}, {"functionResponse": {"response": {}}}]}],
    },
}


def replies(path: str) -> Iterator[bytes]:
    """What the local provider would answer: text, a tool call and an error, streamed and whole."""
    dialect = dialect_for(path)
    assert dialect is not None
    prompt = Prompt(model="m", messages=(), conversation=(), tools={}, stream=True, wants_usage=True)
    tokens = Tokens(input=9, cached=2, output=7, reasoning=3)
    spoken = Turn(id="1", created=1, prompt=prompt, tokens=tokens, reasoning=("hm",), text=("a\u2603\n",))
    for turn in (
        spoken,
        msgspec.structs.replace(spoken, text=(), tools=(ToolUse(id="1", name="f", deltas=("{", "}")),)),
    ):
        yield wire.sse(*(msgspec.json.encode(event.data) for event in dialect.events(turn)))
        yield msgspec.json.encode(dialect.whole(turn, path))
    # An array of events that is cut short; and named events, whose lines end with CRLF.
    events = [msgspec.json.encode(event.data) for event in dialect.events(spoken)]
    yield b"[%s, {" % b",".join(events)
    yield b"".join(b"event: e\r\ndata: %s\r\n\r\n" % event for event in events)
    yield wire.sse(msgspec.json.encode(dialect.error_event(spoken, 0, 500, "no").data))


def connections() -> Iterator[bytes]:
    """Each is given whole, and in smaller reads with one of them lost."""
    for number, script in enumerate(_scripts()):
        yield from_script(script)
        reads = [(direction, piece) for direction, data in script for piece in wire.split(data, 60)]
        yield from_script(reads, lost=number % len(reads))


def _scripts() -> Iterator[list[tuple[str, bytes]]]:
    reply = wire.chat_stream("a", "b")
    call = [(OUT, wire.post(f"{wire.CHAT}?key=k", Authorization="Bearer k")), (IN, wire.response(reply))]
    yield call * 2
    yield [(OUT, wire.get("h:1", "CONNECT")), (IN, wire.head("HTTP/1.1 200 OK")), *call]
    yield [(OUT, wire.get("/", "HEAD")), (IN, wire.head("HTTP/1.1 103 Hints") + wire.response()), *call]
    yield [call[0], (IN, wire.chunked(reply, end=False) + b"0\r\nX-Token: t\r\n\r\n")]
    yield [call[0], (IN, wire.head("HTTP/1.0 200 OK", Set_Cookie="a=b") + reply)]
    for encoding, compress in wire.COMPRESSORS.items():
        request = wire.post(body=compress(wire.prompt()), Content_Encoding=encoding)
        yield [
            (OUT, request),
            (IN, wire.chunked(*wire.split(compress(reply), 50), Content_Encoding=encoding)),
        ]
    upgrade = [
        (OUT, wire.get("/", Connection="Upgrade", Upgrade="h2c")),
        (IN, wire.head("HTTP/1.1 101 Switching Protocols", Upgrade="h2c")),
    ]
    for opening in (wire.H2_OPENING, upgrade + wire.H2_OPENING):
        client, server = wire.Peer(), wire.Peer()
        sent = [(OUT, client.post(stream, extra=[("x-api-key", f"k{stream}")])) for stream in (3, 5)]
        yield [*opening, *sent, (IN, server.respond(5, reply)), (IN, server.respond(3, reply))]
    client, server = wire.Peer(), wire.Peer()
    block = client.encoder.encode([(":method", "POST"), (":path", wire.CHAT), ("cookie", "a=b")])
    asked = [
        frames.HeadersFrame(1, block[:5], pad_length=2, flags=["PADDED", "PRIORITY"]),
        frames.ContinuationFrame(1, block[5:], flags=["END_HEADERS"]),
        frames.DataFrame(1, wire.prompt(), pad_length=2, flags=["PADDED", "END_STREAM"]),
    ]
    ended = [
        frames.PushPromiseFrame(1, 2, b"\x82", flags=["END_HEADERS"]),
        frames.RstStreamFrame(1, 8),
        frames.GoAwayFrame(0, 1),
    ]
    yield [
        *wire.H2_OPENING,
        *((OUT, frame.serialize()) for frame in asked),
        (OUT, client.post(3)),
        (IN, server.headers(1, [(":status", "103")]) + server.respond(1, reply, end=False)),
        *((IN, frame.serialize()) for frame in ended),
    ]
    yield [(OUT, b"\x05\x01\x02"), (IN, b"\x05\x02"), (OUT, b"\x01\x01u\x01p"), (IN, b"\x01\x00"), *call]
    yield [(OUT, wire.post(f"http://u:p@h{wire.CHAT}", Cookie="a\r\n b")), call[1]]
    yield call[::-1]
    sockets = {way: wire.Socket(way) for way in (OUT, IN)}
    yield [
        (OUT, wire.get("/v1/realtime", Connection="Upgrade", Upgrade="websocket")),
        wire.WS_OPENING[1],
        *(sockets[way].send(wire.encode(event)) for way, event in examples.REALTIME),
    ]
    yield [(OUT, wire.get(f"{wire.RESPONSES}/resp_1")), (IN, wire.response(examples.responded()))]
    yield [(OUT, wire.post("/ours")), call[1]]
    for deflate in (False, True):
        client, server = wire.Socket(OUT, deflate), wire.Socket(IN, deflate)
        yield [*wire.WS_OPENING, client.send(wire.create()), server.send(*wire.response_events("a"))]
