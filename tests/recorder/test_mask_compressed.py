"""A known key inside a compressed body, as opencode's own server sends its configuration."""

import gzip
import random
import zlib

import brotli
import hpack
import pytest
import zstandard
from hyperframe import frame

from tests.recorder.helpers import KEY, request
from tracerig.recorder.masking import secrets_of
from tracerig.recorder.masking.stream import StreamMasker

CODECS = {"gzip": gzip.compress, "deflate": zlib.compress, "br": brotli.compress, "zstd": zstandard.compress}
each_codec = pytest.mark.parametrize("name", CODECS)
NOISE = random.Random(1).randbytes(300).hex().encode()


def config(key):
    return b'{"before": "%s", "key": "%s", "after": "%s"}' % (NOISE, key, NOISE[::-1])


def masked(received, size=1 << 20, sent=b""):
    masker = StreamMasker(secrets_of({b"API_KEY": KEY}))
    masker.feed("outbound", sent)
    safe = [masker.feed("inbound", received[at : at + size]) for at in range(0, len(received), size)]
    return b"".join(safe) + masker.flush("inbound")


def whole(name, body):
    head = b"HTTP/1.1 200 OK\r\nContent-Encoding: %s\r\nContent-Length: %d\r\n\r\n"
    return head % (name.encode(), len(body)) + body


def chunked(name, body):
    chunks = [body[at : at + 2000] for at in range(0, len(body), 2000)]
    head = b"HTTP/1.1 200 OK\r\ncontent-encoding: %s\r\nTransfer-Encoding: chunked\r\n\r\n" % name.encode()
    return head + b"".join(b"%x\r\n%s\r\n" % (len(each), each) for each in [*chunks, b""])


@each_codec
@pytest.mark.parametrize("response", [whole, chunked])
def test_only_the_body_that_holds_the_key_is_overwritten(name, response):
    secret, harmless = CODECS[name](config(KEY)), response(name, CODECS[name](config(KEY[::-1])))
    safe = masked(response(name, secret) + harmless, sent=request() * 2)
    assert safe == response(name, b"*" * len(secret)) + harmless
    assert masked(harmless, 3, request()) == harmless


@pytest.mark.parametrize("size", [1, 2, 7, 50, 333])
def test_however_it_is_read_what_is_kept_inflates_to_no_more_than_a_hint(size):
    body = gzip.compress(config(KEY))
    safe = masked(whole("gzip", body), size, request())[-len(body) :]
    kept = zlib.decompressobj(31).decompress(safe.rstrip(b"*"))
    assert config(KEY).startswith(kept)
    assert KEY[:9] not in kept
    assert kept or size > 100


@each_codec
@pytest.mark.parametrize("padded", [False, True])
def test_http2_streams_are_followed_apart_with_an_indexed_encoding(name, padded):
    secret, harmless = CODECS[name](config(KEY)), CODECS[name](config(KEY[::-1]))
    padding = {"pad_length": 5, "flags": ["PADDED"]} if padded else {}

    def responses(second):
        encoder, fields = hpack.Encoder(), [(":status", "200"), ("content-encoding", name)]
        frames = [frame.SettingsFrame(0)]
        frames += [frame.HeadersFrame(n, encoder.encode(fields), flags=["END_HEADERS"]) for n in (1, 3)]
        frames += [
            frame.DataFrame(1, harmless[:9], **padding),
            frame.DataFrame(3, secret[:3], **padding),
            frame.DataFrame(1, harmless[9:], **padding),
            frame.DataFrame(3, second, **padding),
            frame.DataFrame(3, b"", flags=["END_STREAM"]),
        ]
        return b"".join(each.serialize() for each in frames)

    assert masked(responses(secret[3:])) == responses(b"*" * len(secret[3:]))
    assert masked(responses(secret[3:]), 1) != responses(secret[3:])


@pytest.mark.parametrize("name", ["gzip", "compress"])
def test_a_body_that_cannot_be_inflated_stays(name):
    assert masked(whole(name, NOISE), sent=request()) == whole(name, NOISE)
