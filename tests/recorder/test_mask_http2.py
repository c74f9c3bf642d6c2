import json
from itertools import combinations_with_replacement

import h2.config
import h2.connection
import h2.events
import hpack
import pytest
from hyperframe import frame
from hypothesis import given
from hypothesis import strategies as st

from tests.recorder.helpers import KEY, leaks
from tracerig.model.masking import mask
from tracerig.recorder.masking import Secrets
from tracerig.recorder.masking.http2 import PREFACE
from tracerig.recorder.masking.stream import StreamMasker

OPENING = PREFACE + frame.SettingsFrame(0).serialize()
PLAIN = [(b":method", b"POST"), (b":scheme", b"https"), (b":authority", b"llm.test")]
BODY = b"authorization: this is a body\r\n"


def headers(key):
    return [
        *PLAIN,
        (b":path", b"/v1/models?key=%s&alt=sse" % key),
        (b"authorization", b"Bearer " + key),
        (b"x-api-key", key),
        (b"user-agent", b"client/1"),
    ]


def frames(block, stream, piece=1 << 14):
    """A padded HEADERS frame with a priority, its CONTINUATION frames, and a body."""
    first, *others = (block[at : at + piece] for at in range(0, len(block), piece))
    sent = [frame.HeadersFrame(stream, first, pad_length=3, flags=["PADDED", "PRIORITY"])]
    sent += [frame.ContinuationFrame(stream, other) for other in others]
    sent[-1].flags.add("END_HEADERS")
    return b"".join(each.serialize() for each in [*sent, frame.DataFrame(stream, BODY, flags=["END_STREAM"])])


def requests(lists, huffman=True, piece=1 << 14, table=4096):
    encoder = hpack.Encoder()
    encoder.header_table_size = table
    return [frames(encoder.encode(each, huffman), 2 * n + 1, piece) for n, each in enumerate(lists)]


def masked(data, size=1 << 30):
    masker = StreamMasker(Secrets({}))
    safe = [masker.feed("outbound", data[at : at + size]) for at in range(0, len(data), size)]
    return b"".join(safe) + masker.flush("outbound")


def as_a_server_reads(data):
    server = h2.connection.H2Connection(h2.config.H2Configuration(client_side=False))
    server.initiate_connection()
    return [e.headers for e in server.receive_data(data) if isinstance(e, h2.events.RequestReceived)]


@pytest.mark.parametrize("huffman", [True, False])
@pytest.mark.parametrize("piece", [7, 1 << 14])
@pytest.mark.parametrize("table", [4096, 300, 0])
def test_the_stream_stays_valid_and_only_credentials_change(huffman, piece, table):
    # The second list is all indexes. The third has new values under names from the dynamic table.
    lists = [headers(KEY), headers(KEY), headers(KEY[::-1]), headers(KEY)]
    sent = OPENING + b"".join(requests(lists, huffman, piece, table))
    safe = masked(sent)
    assert leaks(sent)
    assert not leaks(safe)
    for seen in as_a_server_reads(safe):
        assert [(name, value.replace(b"0", b"*")) for name, value in seen] == headers(b"*" * len(KEY))
    assert len(as_a_server_reads(safe)) == len(lists)
    assert mask(safe, b"")[0].data == mask(sent, b"")[0].data
    assert all(masked(sent, size) == safe for size in (1, 2, 5, 11, 64))


@given(st.binary(min_size=1, max_size=40).filter(lambda value: not set(value) & set(b"\r\n\x16")))
def test_any_value_keeps_its_coded_and_its_decoded_length(value):
    block = hpack.Encoder().encode([(b"cookie", value), (b"after", b"this")])
    sent = OPENING + frame.HeadersFrame(1, block, flags=["END_HEADERS"]).serialize()
    safe = masked(sent)
    (_, cookie), (_, after) = hpack.Decoder().decode(safe[-len(block) :], raw=True)
    assert (len(safe), len(cookie), after) == (len(sent), len(value), b"this")
    assert set(cookie) <= set(b"0*<\\\xc0\xf9 \t")


def test_a_response_is_masked_too():
    block = hpack.Encoder().encode([(b":status", b"200"), hpack.NeverIndexedHeaderTuple(b"set-cookie", KEY)])
    sent = frame.SettingsFrame(0).serialize() + frames(block, 1)
    masker = StreamMasker(Secrets({}))
    safe = b"".join(masker.feed("inbound", bytes([byte])) for byte in sent)
    assert leaks(sent)
    assert not leaks(safe)
    assert mask(b"", safe)[1].data == mask(b"", sent)[1].data


def test_a_stream_that_ends_anywhere_leaks_nothing():
    sent = OPENING + requests([headers(KEY)], piece=40)[0]
    for end in range(len(sent)):
        safe = masked(sent[:end])
        assert len(safe) == end
        assert not leaks(safe), end


def test_no_gap_lets_a_key_through():
    rows = [OPENING, *requests([headers(KEY[::-1]), headers(KEY)])]
    before = rows[0] + rows[1]
    for start in range(len(before) + len(rows[2])):
        for lost in (1, 20, 200):
            masker = StreamMasker(Secrets({}))
            sent, resume = before + rows[2], start + lost
            safe = masker.feed("outbound", sent[:start]) + masker.lose("outbound", lost)
            for row in (sent[resume : len(before)], sent[max(resume, len(before)) :]):
                safe += masker.feed("outbound", row)
            assert not leaks(safe + masker.flush("outbound")), (start, lost)


def test_after_a_lost_block_the_frames_are_picked_up_again():
    first, second = requests([headers(KEY[::-1]), headers(KEY)])
    masker = StreamMasker(Secrets({}))
    masker.feed("outbound", OPENING)
    masker.lose("outbound", len(first))
    safe = masker.feed("outbound", second)
    assert safe.endswith(BODY)
    assert not leaks(safe)


def test_real_encoders_output_changes_only_in_its_credentials(corpus):
    stories = sorted((corpus / "hpack").glob("*/*.json"))
    assert stories
    for story in stories:
        cases = json.loads(story.read_text())["cases"][:40]
        blocks = [bytes.fromhex(case["wire"]) for case in cases]
        sent = OPENING + b"".join(frame.HeadersFrame(1, b, flags=["END_HEADERS"]).serialize() for b in blocks)
        safe, at, decoder = masked(sent), len(OPENING), hpack.Decoder()
        decoder.max_allowed_table_size = 1 << 16
        for case, block in zip(cases, blocks, strict=True):
            seen = decoder.decode(safe[at + 9 : (at := at + 9 + len(block))])
            for (name, value), header in zip(seen, case["headers"], strict=True):
                ((true_name, true_value),) = header.items()
                assert (name, len(value)) == (true_name, len(true_value))
                if name in ("cookie", "set-cookie"):
                    assert set(value) <= set("0*<\\ "), story
                else:
                    assert value == true_value, story


CLEARTEXT_OPENINGS = {
    "tunnel": (b"CONNECT llm.test:80 HTTP/1.1\r\nHost: a\r\n\r\n", b"HTTP/1.1 200 OK\r\nVia: b\r\n\r\n"),
    "upgrade": (
        b"GET / HTTP/1.1\r\nUpgrade: h2c\r\n\r\n",
        b"HTTP/1.1 101 OK\r\nUpgrade: h2c\r\nConnection: Upgrade\r\n\r\n",
    ),
}


@pytest.mark.parametrize("name", CLEARTEXT_OPENINGS)
@pytest.mark.parametrize("size", [9, 1000])
def test_no_gaps_in_the_switch_from_http1_let_a_key_through(name, size):
    asked, granted = CLEARTEXT_OPENINGS[name]
    reply = frames(hpack.Encoder().encode([(b":status", b"200"), (b"set-cookie", b"a=\xff\n" + KEY)]), 1)
    script = [
        ("outbound", asked),
        ("inbound", granted + frame.SettingsFrame(0).serialize()),
        ("outbound", OPENING + requests([headers(KEY)])[0]),
        ("inbound", reply),
    ]
    rows = [(way, data[at : at + size]) for way, data in script for at in range(0, len(data), size)]
    for lost in combinations_with_replacement(range(len(rows)), 2):
        masker = StreamMasker(Secrets({}))
        safe = {"outbound": b"", "inbound": b""}
        for number, (way, row) in enumerate(rows):
            safe[way] += masker.lose(way, len(row)) if number in lost else masker.feed(way, row)
        assert not any(leaks(side + masker.flush(way)) for way, side in safe.items()), lost


def test_a_server_that_is_first_seen_in_the_middle_of_a_frame():
    masker = StreamMasker(Secrets({}))
    masker.feed("outbound", OPENING)
    reply = frames(hpack.Encoder().encode([(b"set-cookie", KEY)]), 1)
    assert not leaks(masker.feed("inbound", b"the end of a frame" + reply))
