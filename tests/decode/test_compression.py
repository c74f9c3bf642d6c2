import zlib

import brotli
import pytest
import zstandard

from tests.decode.helpers import (
    CHAT,
    COMPRESSORS,
    IN,
    MESSAGES,
    OUT,
    RESPONSES,
    chunked,
    completion,
    decode,
    encode,
    get,
    post,
    prompt,
    response,
    sha256,
    sse,
)
from tracerig.model.llm import Usage

ANTHROPIC = [
    sse({"type": "message_start", "message": {"usage": {"input_tokens": 9}}}),
    sse({"type": "content_block_delta", "index": 0, "delta": {"type": "text_delta", "text": "안녕🦀"}}),
    sse({"type": "message_delta", "delta": {"stop_reason": "end_turn"}, "usage": {"output_tokens": 2}}),
    sse({"type": "message_stop"}),
]
BODY = b"".join(ANTHROPIC)
ENCODINGS = ["gzip", "deflate", "br", "zstd"]


def flushed(encoding, pieces):
    """As a server compresses a stream: each piece flushed, and here with no end."""
    if encoding == "br":
        stream = brotli.Compressor()
        return [stream.process(piece) + stream.flush() for piece in pieces]
    if encoding == "zstd":
        stream, mode = zstandard.ZstdCompressor().compressobj(), zstandard.COMPRESSOBJ_FLUSH_BLOCK
    else:
        stream, mode = zlib.compressobj(wbits=31 if encoding == "gzip" else 15), zlib.Z_SYNC_FLUSH
    return [stream.compress(piece) + stream.flush(mode) for piece in pieces]


@pytest.mark.parametrize(
    ("encoding", "sent"),
    [
        *(pytest.param(name, compress(BODY), id=name) for name, compress in COMPRESSORS.items()),
        pytest.param("deflate", zlib.compress(BODY, wbits=-15), id="raw deflate"),
        pytest.param("GZIP", b"".join(map(COMPRESSORS["gzip"], ANTHROPIC)), id="gzip members"),
        pytest.param("zstd", b"".join(map(zstandard.compress, ANTHROPIC)), id="zstd frames"),
        pytest.param("deflate, br", brotli.compress(zlib.compress(BODY)), id="stacked"),
    ],
)
def test_one_stream_in_every_encoding(encoding, sent):
    events = decode((OUT, post(MESSAGES)), (IN, chunked(sent, Content_Encoding=encoding)))
    assert events.outcomes == [("success", "안녕🦀")]
    assert (events.call.reply.usage, events.call.response_sha256) == (Usage(9, 2), sha256(BODY))
    assert (events.responses[0].complete, events.responses[0].body_size) == (True, len(BODY))


@pytest.mark.parametrize("encoding", ENCODINGS)
@pytest.mark.parametrize(("pieces", "outcome"), [(2, "incomplete"), (4, "success")])
def test_a_compressed_stream_is_read_as_far_as_it_came(encoding, pieces, outcome):
    reply = chunked(*flushed(encoding, ANTHROPIC[:pieces]), end=False, Content_Encoding=encoding)
    assert decode((OUT, post(MESSAGES)), (IN, reply)).outcomes == [(outcome, "안녕🦀")]


@pytest.mark.parametrize("encoding", ENCODINGS)
def test_a_compressed_request(encoding):
    body = encode({"model": "m", "input": "long " * 300_000})
    sent = zstandard.compress(body) if encoding == "zstd" else COMPRESSORS[encoding](body)
    (call,) = decode((OUT, post(RESPONSES, sent, Content_Encoding=encoding))).started
    assert (call.model, call.request_sha256, call.problem) == ("m", sha256(body), "")
    assert call.messages[0].text == "long " * 300_000


@pytest.mark.parametrize("encoding", ENCODINGS)
def test_a_compressed_request_that_is_cut_off_is_flagged(encoding):
    sent = COMPRESSORS[encoding](prompt())[:-3]
    events = decode((OUT, post(CHAT, sent, Content_Encoding=encoding)), (IN, response(completion("A"))))
    assert events.requests[0].problem == events.started[0].problem == "the compressed body stopped short"
    assert events.call.outcome == "incomplete"


@pytest.mark.parametrize("encoding", [*ENCODINGS, "compress"])
def test_a_body_that_cannot_be_inflated_is_flagged_and_the_next_call_is_read(encoding):
    broken = response(b"\xff" * 40, Content_Encoding=encoding)
    events = decode((OUT, get("/file") + post() + post()), (IN, broken + broken + response(completion("B"))))
    assert [each.complete for each in events.responses] == [False, False, True]
    assert events.outcomes == [("incomplete", ""), ("success", "B")]
    assert len(events.diagnostics) == 1


def test_an_empty_body_needs_no_compressed_data():
    assert decode((OUT, get("/")), (IN, response(Content_Encoding="gzip"))).responses[0].complete
