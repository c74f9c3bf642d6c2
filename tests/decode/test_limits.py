import gc
import json
import subprocess
import sys
import tracemalloc
from unittest.mock import Mock

import pytest

from tests.decode.helpers import (
    CHAT,
    H2_OPENING,
    IN,
    OUT,
    WS_OPENING,
    Events,
    Peer,
    Socket,
    call_to,
    chat_stream,
    chunked,
    completion,
    create,
    data_frame,
    get,
    head,
    play,
    post,
    response,
    response_events,
)
from tests.decode.oversized import CASES
from tracerig.recorder.decode import Decoder, jsonvalue, limits


def run_python(root, *arguments):
    result = subprocess.run([sys.executable, *arguments], cwd=root, capture_output=True, text=True)
    assert result.returncode == 0, result.stderr
    return json.loads(result.stdout)


@pytest.mark.parametrize("name", CASES)
def test_past_a_limit_under_a_memory_cap(pytestconfig, name):
    report = run_python(pytestconfig.rootpath, "-m", "tests.decode.oversized", name)
    assert not [message for message, _ in report["diagnostics"] if "MemoryError" in message]
    message, flagged_at = report["diagnostics"][0]
    assert CASES[name][1] in message
    *flagged, (outcome, _, text, _) = report["calls"]
    assert (outcome, text) == ("success", "next")
    # A head that was never read whole, or is not a call's, has no call to flag.
    assert len(flagged) == (name not in ("head", "header block"))
    for outcome, reason, _, ended_at in flagged:
        assert (outcome, message in reason or "decompressed" in reason) == ("incomplete", True)
        assert flagged_at < ended_at or name == "open requests"
    if name in ("gzip", "br", "zstd"):
        assert report["diagnostics"][1][0] == "the decompressed body is larger than the limit of 256 MiB"


def test_a_fault_in_the_decoder_costs_one_connection_and_is_reported(monkeypatch):
    def stand_in(*_):
        raise MemoryError

    decoder = Decoder()
    decoder.feed(OUT, post(), 0)
    monkeypatch.setattr("tracerig.recorder.decode.sse.EventStream.feed", stand_in)
    events = Events(decoder.feed(IN, chunked(chat_stream("a")), 1))
    assert events.diagnostics[0].message == "the decoder failed with MemoryError and gave the connection up"
    assert events.call.outcome == "incomplete"
    assert decoder.feed(OUT, post(), 2) == []


def test_a_call_that_there_was_no_room_to_start_is_not_ended(monkeypatch):
    monkeypatch.setattr("tracerig.recorder.decode.jsonvalue.parse", Mock(side_effect=MemoryError))
    events = Events(Decoder().feed(OUT, post(), 0))
    assert (len(events.diagnostics), events.started, events.ended) == (1, [], [])


@pytest.mark.parametrize(("depth", "outcome"), [(0, "success"), (1, "incomplete")])
def test_the_depth_limit_is_exact_and_brackets_in_strings_do_not_count(depth, outcome):
    depth += limits.JSON_DEPTH - 1
    text = json.dumps('\\"[{' * 999 + "\\").encode()
    body = b'{"model": "m", "a": %s, "b": %s%s}' % (text, b"[" * depth, b"]" * depth)
    assert call_to(CHAT, completion("a"), body).outcome == outcome


def test_too_many_pipelined_requests():
    events = play([(OUT, post() * (limits.OPEN_EXCHANGES + 5))])
    assert [each.message for each in events.diagnostics] == [limits.TOO_MANY_OPEN]


@pytest.mark.parametrize(
    ("opening", "start"),
    [([], b""), ([(OUT, get("/")), (IN, response())], b""), (H2_OPENING, Peer().respond(1, b"", end=False))],
    ids=["nothing", "http/1.1", "h2"],
)
def test_responses_wait_for_their_request_only_so_long(opening, start):
    filler = data_frame(1, bytes(limits.HELD + 1)) if start else response(bytes(limits.HELD))
    assert len(play([*opening, (IN, start + filler)], close=False).diagnostics) == 1


def http1_calls():
    while True:
        yield [(OUT, post()), (IN, chunked(chat_stream("a", "b")))]


def http2_calls():
    client, server = Peer(), Peer()
    yield H2_OPENING
    for stream in range(1, 10**6, 2):
        yield [(OUT, client.post(stream)), (IN, server.respond(stream, chat_stream("a", "b")))]


def websocket_calls():
    client, server = Socket(OUT, deflate=True), Socket(IN, deflate=True)
    yield WS_OPENING
    for lane in range(10**6):
        yield [
            client.send(create(stream_id=str(lane))),
            server.send(*response_events("a", stream_id=str(lane))),
        ]


def download():
    yield [(OUT, get("/file")), (IN, head("HTTP/1.1 200 OK"))]
    while True:
        yield [(IN, bytes(20_000))]


def upload():
    yield [*H2_OPENING, (OUT, Peer().headers(1, [(":method", "POST"), (":path", "/v1/files")]))]
    while True:
        yield [(OUT, data_frame(1, bytes(16_000)))]


@pytest.mark.parametrize("traffic", [http1_calls, http2_calls, websocket_calls, download, upload])
def test_memory_does_not_grow_with_traffic(traffic):
    decoder, rounds = Decoder(), traffic()

    def memory_after(count):
        for _ in range(count):
            for direction, data in next(rounds):
                assert not Events(decoder.feed(direction, data, 0)).diagnostics
        return tracemalloc.get_traced_memory()[0]

    # With no collector, this also shows that a finished call's text waits in no reference cycle.
    gc.disable()
    try:
        memory_after(2000)  # fills the interpreter's free lists, which a collection would empty again
        tracemalloc.start()
        early = memory_after(100)
        assert memory_after(1000) - early < 30_000
    finally:
        tracemalloc.stop()
        gc.enable()


def test_libraries_load_when_first_needed(pytestconfig):
    program = f"""if True:
        import json, sys
        from tracerig.recorder.decode import Decoder
        decoder = Decoder()
        decoder.feed("outbound", {post()!r}, 0)
        assert decoder.feed("inbound", {chunked(chat_stream("a"))!r}, 0)[-1].reply.text == "a"
        print(json.dumps(list(sys.modules)))
    """
    loaded = run_python(pytestconfig.rootpath, "-c", program)
    assert not {"hpack", "wsproto", "brotli", "zstandard"} & set(loaded)


@pytest.mark.parametrize("depth", [limits.JSON_DEPTH, 100_000])
@pytest.mark.parametrize("core", [b"1", b'"\\ud800"'])
def test_depth_is_limited_in_a_whole_array_and_in_a_cut_one(depth, core):
    whole = b"[" + b'{"a":' * depth + core + b"}" * depth + b"]"
    with pytest.raises(limits.Unreadable, match="nested deeper"):
        jsonvalue.parse(whole)
    with pytest.raises(limits.Unreadable, match="nested deeper"):
        list(jsonvalue.leading_elements(whole[:-1] + b',{"cu'))
