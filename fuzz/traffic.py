"""Sound connections of every protocol, encoding and API, for the fuzzer to damage."""

from collections.abc import Iterator

import msgspec

from fuzz.inputs import from_script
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
    prompt = Prompt(model="m", messages=(), tools={}, stream=True, wants_usage=True)
    tokens = Tokens(input=9, cached=2, output=7, reasoning=3)
    spoken = Turn(id="1", created=1, prompt=prompt, tokens=tokens, reasoning=("hm",), text=("a\u2603\n",))
    for turn in (spoken, msgspec.structs.replace(spoken, text=(), tool=ToolUse(name="f", deltas=("{", "}")))):
        yield wire.sse(*(msgspec.json.encode(event.data) for event in dialect.events(turn)))
        yield msgspec.json.encode(dialect.whole(turn, path))
    yield wire.sse(msgspec.json.encode(dialect.error_event(spoken, 0, 500, "no").data))


def connections() -> Iterator[bytes]:
    return map(from_script, _scripts())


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
    for deflate in (False, True):
        client, server = wire.Socket(OUT, deflate), wire.Socket(IN, deflate)
        yield [*wire.WS_OPENING, client.send(wire.create()), server.send(*wire.response_events("a"))]
