import hpack
import pytest
from hyperframe.frame import ContinuationFrame, DataFrame, Frame, HeadersFrame, SettingsFrame
from hypothesis import given, settings
from hypothesis import strategies as st

from tests.checks.helpers import KEY, call, http1_writes, http2_writes
from tracerig.model.masking import H2_PREFACE, mask, mask_target


def sent(data):
    return mask(data, b"")[0].data


def request(*headers, body=b"", target="/"):
    lines = [f"POST {target} HTTP/1.1", *headers, f"Content-Length: {len(body)}", "", ""]
    return "\r\n".join(lines).encode() + body


@pytest.mark.parametrize(
    "name",
    [
        *("Proxy-Authorization", "x-api-key", "api-key", "X-Goog-Api-Key", "Cookie", "x-amz-security-token"),
        *("Helicone-Auth", "X-Auth-Key", "x-portkey-virtual-key", "Cf-Access-Jwt-Assertion"),
    ],
)
def test_a_credential_of_any_length_becomes_the_placeholder(name):
    for value in f" {KEY}", "", "  *":
        assert sent(request(f"{name}:{value}")) == request(f"{name}: ***")


def test_the_authorization_line_may_be_written_anew():
    assert sent(request(f"authorization: Bearer {KEY}")) == sent(request("Authorization: <redacted>"))


@pytest.mark.parametrize("name", ["Sec-WebSocket-Key", "Idempotency-Key", "x-ratelimit-limit-tokens", "Host"])
def test_other_headers_are_kept(name):
    assert sent(request(f"{name}: 1234")) == request(f"{name}: 1234")


def test_query_parameters():
    target = f"/key=1?alt=sse&key={KEY}&monkey=2&access_token={KEY}&idToken={KEY}&untoken=3&maxTokens=4"
    masked = "/key=1?alt=sse&key=***&monkey=2&access_token=***&idToken=***&untoken=3&maxTokens=4"
    assert mask_target(target) == masked
    assert sent(request(target=target)) == request(target=masked)


def test_bodies_are_kept_and_the_next_head_is_found():
    inner = request("Cookie: kept")
    chunked = b"POST / HTTP/1.1\r\nTransfer-Encoding: chunked\r\n\r\n%x;a=b\r\n%s\r\n0\r\nA: b\r\n\r\n"
    bodies = request(body=inner) + chunked % (len(inner), inner)
    assert sent(bodies + request("Cookie: gone")) == bodies + request("Cookie: ***")


def test_trailers_are_masked_in_both_directions():
    rest = b" HTTP/1.1 200\r\nTransfer-Encoding: chunked\r\n\r\n1\r\na\r\n0\r\nX-Token: %s\r\n\r\n"
    sides = b"POST /" + rest, rest.lstrip()
    masked = mask(*(side % KEY.encode() for side in sides))
    assert [each.data for each in masked] == [side % b"***" for side in sides]


def test_responses_with_no_body():
    asked = b"HEAD / HTTP/1.1\r\n\r\nGET / HTTP/1.1\r\n\r\nGET / HTTP/1.1\r\n\r\n"
    answers = (
        b"HTTP/1.1 200 OK\r\nContent-Length: 500\r\n\r\n"
        b"HTTP/1.1 100 Continue\r\n\r\nHTTP/1.1 204 No Content\r\nSet-Cookie: %s\r\n\r\n"
        b"HTTP/1.1 200 OK\r\nSet-Cookie: %s\r\n\r\nHTTP/1.1 200 OK\r\nSet-Cookie: in a body\r\n\r\n"
    )
    assert mask(asked, answers % (b"a=1", b"b=2"))[1].data == answers % (b"***", b"***")


@pytest.mark.parametrize(("status", "cookie"), [(101, "kept"), (426, "***")])
def test_nothing_is_masked_after_an_upgrade(status, cookie):
    upgrade = request("Upgrade: websocket")
    answer = b"HTTP/1.1 %d \r\nContent-Length: 0\r\n\r\n" % status
    assert mask(upgrade + request("Cookie: kept"), answer)[0].data == upgrade + request(f"Cookie: {cookie}")


def frames(data):
    at = len(H2_PREFACE)
    while at < len(data):
        frame, length = Frame.parse_frame_header(memoryview(data[at : at + 9]))
        frame.parse_body(memoryview(data[at + 9 : at + 9 + length]))
        at += 9 + length
        yield frame


def headers_in(data):
    decoder, block = hpack.Decoder(), b""
    for frame in frames(data):
        if isinstance(frame, HeadersFrame | ContinuationFrame):
            block += frame.data
            if "END_HEADERS" in frame.flags:
                yield decoder.decode(block)
                block = b""


def fields(*keys):
    return [
        [(":path", f"/a?key={key}"), ("x-api-key", key), ("authorization", key), ("a", "b")] for key in keys
    ]


def http2(blocks, huffman=True, cut=None):
    encoder, data = hpack.Encoder(), H2_PREFACE + SettingsFrame().serialize()
    for number, headers in enumerate(blocks):
        block, stream = encoder.encode(headers, huffman=huffman), number * 2 + 1
        first = HeadersFrame(stream, block[:cut], flags=["PADDED", "PRIORITY"], pad_length=3)
        last = ContinuationFrame(stream, block[cut:] if cut is not None else b"", flags=["END_HEADERS"])
        data += first.serialize() + last.serialize() + DataFrame(stream, b"cookie: kept").serialize()
    return data


@pytest.mark.parametrize("huffman", [True, False])
def test_header_blocks_cut_at_every_byte(huffman):
    # The second block names x-api-key through the dynamic table, and the third is all indexes.
    for cut in range(160):
        masked = sent(http2(fields(KEY, KEY[::-1], KEY), huffman, cut))
        assert list(headers_in(masked)) == fields("***", "***", "***")
        assert [frame.data for frame in frames(masked) if isinstance(frame, DataFrame)] == [
            b"cookie: kept"
        ] * 3
        assert sent(masked) == masked


def test_hpack_masks_of_any_length_agree():
    assert (
        sent(http2(fields(KEY, KEY)))
        == sent(http2(fields("x", "x")))
        == sent(http2(fields(*["*" * 300] * 2)))
    )


def test_a_server_s_header_block():
    def answer(cookie):
        block = hpack.Encoder().encode([(":status", "200"), ("set-cookie", cookie)])
        return SettingsFrame().serialize() + HeadersFrame(1, block, flags=["END_HEADERS"]).serialize()

    assert mask(b"", answer(KEY))[1].data == mask(b"", answer("other"))[1].data


@pytest.mark.parametrize(
    "whole", [request(f"x-api-key: {KEY}", target=f"/?key={KEY}"), http2(fields(KEY), False)]
)
def test_a_stream_that_is_cut_inside_a_credential_keeps_none_of_it(whole):
    for end in range(len(whole)):
        assert KEY[:6].encode() not in sent(whole[:end])


def test_offsets():
    data = request(f"x-api-key: {KEY}", body=b"body")
    masked, _ = mask(data, b"")
    assert masked.offset(5) == 5
    assert masked.data[masked.offset(data.index(b"body")) :] == b"body"
    assert masked.data[masked.offset(data.index(b"sk-") + 3) :].startswith(b"\r\nContent-Length")
    assert masked.offset(len(data)) == len(masked.data)


REAL = [
    tuple(
        b"".join(data for way, data, _ in write([call(0), call(1)], KEY) if way == side)
        for side in ("outbound", "inbound")
    )
    for write in (http1_writes, http2_writes)
]


@settings(max_examples=300, derandomize=True, deadline=None, database=None)
@given(
    st.sampled_from(REAL), st.lists(st.tuples(st.integers(0, 400), st.integers(0, 3), st.binary(max_size=3)))
)
def test_damaged_input_never_raises_and_masks_the_same_twice(streams, damage):
    for at, size, text in damage:
        streams = [data[:at] + text + data[at + size :] for data in streams]
    once = mask(*streams)
    assert [each.offset(len(data)) for each, data in zip(once, streams, strict=True)] == [
        len(e.data) for e in once
    ]
    assert [each.data for each in mask(once[0].data, once[1].data)] == [each.data for each in once]
