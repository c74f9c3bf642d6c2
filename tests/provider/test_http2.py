import asyncio
import json

import httpx
import pytest
from h2 import events
from h2.connection import H2Connection
from hpack import Decoder
from hyperframe.frame import DataFrame, Frame, HeadersFrame, PingFrame

from tests.provider.helpers import AUTH, CHAT, chat, chat_text, client, connect, only
from tracerig.model.masking import H2_PREFACE, mask


class Raw:
    """An HTTP/2 client that keeps its own copy of both directions."""

    def __init__(self, sock):
        self.sock, self.h2, self.sent, self.received = sock, H2Connection(), b"", b""
        self.h2.initiate_connection()

    def flush(self):
        data = self.h2.data_to_send()
        self.sent += data
        self.sock.sendall(data)

    def post(self, stream, body):
        head = {":method": "POST", ":path": CHAT, ":scheme": "https", ":authority": "x"}
        self.h2.send_headers(stream, list((head | AUTH).items()))
        self.h2.send_data(stream, json.dumps(body).encode(), end_stream=True)

    def wait_for(self, kind):
        self.flush()
        while data := self.sock.recv(1 << 16):
            self.received += data
            if any(isinstance(event, kind) for event in self.h2.receive_data(data)):
                return
        pytest.fail(f"the connection ended before {kind.__name__}")


def frames(data):
    view, found = memoryview(data.removeprefix(H2_PREFACE)), []
    while view:
        frame, length = Frame.parse_frame_header(view[:9])
        frame.parse_body(view[9 : 9 + length])
        found.append(frame)
        view = view[9 + length :]
    return found


@pytest.mark.parametrize("alpn", [(), ("h2",)])
def test_streams_and_required_offsets_are_exact(start, alpn):
    provider = start()
    with connect(provider, *alpn) as sock:
        raw = Raw(sock)
        for stream in (1, 3):
            raw.post(stream, chat(str(stream)))
            raw.wait_for(events.StreamEnded)
        raw.h2.ping(b"12345678")
        raw.wait_for(events.PingAckReceived)
    connection = only(provider.ledger().connections)
    outbound, inbound = connection.outbound, connection.inbound
    assert (connection.tls, connection.protocol, connection.error) == (bool(alpn), "h2", None)
    assert [outbound.data, inbound.data] == [each.data for each in mask(raw.sent, raw.received)]
    assert "END_STREAM" in frames(outbound.data[: outbound.required])[-1].flags
    assert [type(frame) for frame in frames(outbound.data[outbound.required :])] == [PingFrame]
    assert b'"finish_reason":"stop"' in frames(inbound.data[: inbound.required])[-1].data
    assert [type(frame) for frame in frames(inbound.data[inbound.required :])] == [DataFrame, PingFrame]
    hpack = Decoder()
    blocks = [
        dict(hpack.decode(each.data)) for each in frames(outbound.data) if isinstance(each, HeadersFrame)
    ]
    assert [block["authorization"] for block in blocks] == ["***"] * 2


@pytest.mark.parametrize(("http", "chosen"), [("auto", "h2"), ("1.1", "http/1.1"), ("2", "h2")])
def test_alpn_follows_the_script(start, http, chosen):
    with connect(start(http=http), "http/1.1", "h2") as sock:
        assert sock.selected_alpn_protocol() == chosen


def test_32_streams_are_gathered_and_interleaved(start):
    provider = start(gather_calls=32)

    async def ask():
        async with client(provider, tls=True, http2=True, kind=httpx.AsyncClient) as http:
            return await asyncio.gather(*(http.post(CHAT, json=chat(str(n))) for n in range(32)))

    read = {str(n): chat_text(response.content) for n, response in enumerate(asyncio.run(ask()))}
    ledger = provider.ledger()
    assert {call.messages[0].text: call.reply.text for call in ledger.calls} == read
    assert len(set(read.values())) == 32
    assert {call.concurrent for call in ledger.calls} == {32}
    sent = [
        each.stream_id
        for each in frames(only(ledger.connections).inbound.data)
        if isinstance(each, DataFrame)
    ]
    assert len(set(sent[:40])) > 8


def test_bodies_larger_than_the_flow_control_windows(start):
    provider = start(reply_bytes=200_000, deltas=2)
    with connect(provider) as sock:
        raw = Raw(sock)
        raw.post(1, chat(stream=False))
        while len(raw.received) < 65_535:
            raw.wait_for(events.DataReceived)
        for stream in (1, None):
            raw.h2.increment_flow_control_window(1 << 20, stream)
        raw.wait_for(events.StreamEnded)
    with client(provider, tls=True, http2=True) as http:
        assert http.post(CHAT, json=chat("x" * 5_000_000)).http_version == "HTTP/2"
    first, second = provider.ledger().calls
    body = b"".join(frame.data for frame in frames(raw.received) if isinstance(frame, DataFrame))
    assert json.loads(body)["choices"][0]["message"]["content"] == first.reply.text
    assert (len(second.messages[0].text), second.outcome) == (5_000_000, "success")


def test_a_reset_ends_one_call_and_not_the_connection(start):
    provider = start(text="abcdefgh", faults=[{"kind": "stall", "call": 1}])
    with connect(provider) as sock:
        raw = Raw(sock)
        raw.post(1, chat())
        raw.flush()
        assert provider.wait_for_stall(60)
        raw.h2.reset_stream(1)
        raw.post(3, chat())
        raw.wait_for(events.StreamEnded)
    assert [(call.outcome, call.reply.text, call.concurrent) for call in provider.ledger().calls] == [
        ("incomplete", "ab", 1),
        ("success", "abcdefgh", 1),
    ]
