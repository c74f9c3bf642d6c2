"""Seeded: any split decodes the same, and no input raises. `play` also checks the order of events."""

import os
import re
from itertools import pairwise
from pathlib import Path

import msgspec
from hypothesis import HealthCheck, given, settings
from hypothesis import strategies as st

from tests.decode.helpers import (
    CHAT,
    COMPRESSORS,
    GEMINI,
    H2_OPENING,
    IN,
    MESSAGES,
    OUT,
    RESPONSES,
    WS_OPENING,
    Gap,
    Peer,
    Socket,
    chat_stream,
    chunked,
    create,
    data_frame,
    get,
    head,
    play,
    post,
    prompt,
    response,
    response_events,
    split,
    sse,
)
from tracerig.recorder.decode import apis

# Set TRACERIG_FUZZ_EXAMPLES for a long run from a fresh seed.
EXAMPLES = os.environ.get("TRACERIG_FUZZ_EXAMPLES")
seeded = settings(
    max_examples=int(EXAMPLES or 200),
    derandomize=not EXAMPLES,
    database=None,
    deadline=None,
    suppress_health_check=list(HealthCheck),
)

directions = st.sampled_from([OUT, IN])


@st.composite
def connections(draw):
    """A script of successful calls, and the text of each reply."""
    texts = draw(st.lists(st.text(max_size=12), min_size=1, max_size=3))
    protocol = draw(st.sampled_from(["length", "chunked", "h2", "websocket"]))
    encoding = draw(st.sampled_from(list(COMPRESSORS)))
    line_end = draw(st.sampled_from([b"\n", b"\r\n", b"\r"]))
    compress, named = COMPRESSORS[encoding], {"content-encoding": encoding}
    script = [(OUT, get("h:1", "CONNECT")), (IN, head("HTTP/1.1 200 OK"))] if draw(st.booleans()) else []
    script += {"h2": H2_OPENING, "websocket": WS_OPENING}.get(protocol, [])
    client, server = Peer(), Peer()
    sender, receiver = Socket(OUT, encoding != "identity"), Socket(IN, encoding != "identity")
    for number, text in enumerate(texts):
        request, reply = compress(prompt(text)), compress(chat_stream(*text).replace(b"\n", line_end))
        stream = 2 * number + 1
        if protocol == "websocket":
            script += [sender.send(create(text)), receiver.send(*response_events(text))]
        elif protocol == "h2":
            start = server.headers(stream, [(":status", "200"), *named.items()])
            script.append((OUT, client.post(stream, CHAT, request, named.items())))
            script.append((IN, start + data_frame(stream, reply, end=True)))
        else:
            framed = response(reply, **named) if protocol == "length" else chunked(*split(reply, 50), **named)
            script += [(OUT, post(CHAT, request, **named)), (IN, framed)]
    return script, texts


def cut_anywhere(draw, script):
    pieces = []
    for direction, data in script:
        cuts = sorted(draw(st.sets(st.integers(0, len(data)), max_size=5)) | {0, len(data)})
        pieces += [(direction, data[start:end]) for start, end in pairwise(cuts)]
    return pieces


def untimed(events):
    fields = map(msgspec.structs.asdict, events)
    return [{name: value for name, value in each.items() if not name.endswith("_ns")} for each in fields]


@seeded
@given(connections(), st.data())
def test_any_split_decodes_the_same(connection, data):
    script, texts = connection
    whole = play(script)
    assert whole.outcomes == [("success", text) for text in texts]
    assert untimed(play(cut_anywhere(data.draw, script))) == untimed(whole)


@seeded
@given(connections(), st.data())
def test_a_gap_is_reported_and_never_makes_a_wrong_success(connection, data):
    script, _ = connection
    truth = {(call.request_sha256, call.response_sha256, call.reply) for call in play(script).ended}
    pieces = cut_anywhere(data.draw, script)
    position = data.draw(st.integers(0, len(pieces) - 1))
    direction, missing = pieces[position]
    pieces[position] = direction, Gap(data.draw(st.sampled_from([len(missing), None])))
    events, before = play(pieces), play(pieces[:position], close=False).ended
    assert events.diagnostics
    assert events.ended[: len(before)] == before
    # A call whose request came before the gap is never dropped.
    assert len(events.ended) >= len(play(pieces[:position], close=False).started)
    for call in events.ended:
        assert (
            call.outcome == "incomplete" or (call.request_sha256, call.response_sha256, call.reply) in truth
        )


noise = st.tuples(directions, st.binary(max_size=60) | st.builds(Gap, st.none() | st.integers(0, 99)))


@seeded
@given(st.sampled_from([[], [(OUT, post())], H2_OPENING, WS_OPENING]), st.lists(noise))
def test_arbitrary_bytes_never_raise(opening, steps):
    play(opening + steps)


@seeded
@given(connections(), st.lists(noise, max_size=2), st.data())
def test_damaged_traffic_never_raises(connection, extra, data):
    pieces = cut_anywhere(data.draw, connection[0])
    positions = st.integers(0, len(pieces) - 1)
    for position, offset, byte in data.draw(
        st.lists(st.tuples(positions, st.integers(0), st.integers(0, 255)))
    ):
        direction, piece = pieces[position]
        offset %= len(piece)
        pieces[position] = direction, piece[:offset] + bytes([byte]) + piece[offset + 1 :]
    for step in extra + data.draw(st.lists(st.sampled_from(pieces), max_size=3)):
        pieces.insert(data.draw(positions), step)
    play(pieces)


def shapes(module):
    """Any JSON, spelt with the words that one API's module looks for."""
    source = Path(module.__file__).read_text()
    words = st.sampled_from(sorted({"error", "text", *re.findall(r'"([\w.]+)"', source)}))
    values = st.recursive(
        st.none() | st.booleans() | st.integers(-1, 2) | words,
        lambda inner: st.lists(inner, max_size=3) | st.dictionaries(words, inner, max_size=8),
        max_leaves=20,
    )
    return st.builds(lambda kind, members: {"type": kind} | members, words, st.dictionaries(words, values))


SHAPES = {
    CHAT: shapes(apis.openai_chat),
    RESPONSES: shapes(apis.openai_responses),
    MESSAGES: shapes(apis.anthropic_messages),
    GEMINI: shapes(apis.gemini),
}


@seeded
@given(st.sampled_from(list(SHAPES)), st.data())
def test_json_of_any_shape_gives_events_of_the_declared_types(path, data):
    request = {"model": "m", "messages": []} | data.draw(SHAPES[path])
    replies = data.draw(st.lists(SHAPES[path], min_size=1, max_size=3))
    for body in (sse(*replies), replies[0]):
        for event in play([(OUT, post(path, request)), (IN, response(body))]):
            assert msgspec.json.decode(msgspec.json.encode(event), type=type(event)) == event
