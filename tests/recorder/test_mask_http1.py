import pytest
from hypothesis import given
from hypothesis import strategies as st

from tests.recorder.helpers import KEY, request, response
from tracerig.recorder.masking import Secrets, secrets_of
from tracerig.recorder.masking.stream import StreamMasker

STARS = b"*" * len(KEY)
# It looks like a head, and must stay as it is wherever it is a body.
DECOY = b"GET /?key=body HTTP/1.1\r\nAuthorization: Bearer body\r\nSet-Cookie: body\r\n\r\n"
COOKIE = b"HTTP/1.1 200 OK\r\nSet-Cookie: %s\r\nContent-Length: 0\r\n\r\n" % KEY
GET = b"GET / HTTP/1.1\r\n\r\n"


def out(data):
    return "outbound", data


def back(data):
    return "inbound", data


def through(script, size=1 << 30, environment=None):
    masker = StreamMasker(secrets_of(environment or {}))
    safe = {"outbound": b"", "inbound": b""}
    for direction, data in script:
        if isinstance(data, int):
            safe[direction] += masker.lose(direction, data)
            continue
        for at in range(0, len(data), size):
            safe[direction] += masker.feed(direction, data[at : at + size])
    return {direction: data + masker.flush(direction) for direction, data in safe.items()}


def expected(script):
    return {
        direction: b"".join(data for way, data in script if way == direction).replace(KEY, STARS)
        for direction in ("outbound", "inbound")
    }


NAMES = [
    b"Proxy-Authorization",
    b"X-API-KEY",
    b"api-key",
    b"x-goog-api-key",
    b"Cookie",
    b"x-amz-security-token",
    b"Helicone-Auth",
    b"X-Auth-Key",
    b"x-portkey-virtual-key",
    b"x-goog-iap-jwt-assertion",
]
SCRIPTS = {
    "names": [out(request(headers=b"".join(b"%s: %s\r\n" % (name, KEY) for name in NAMES))), back(COOKIE)],
    "harmless names": [
        out(request(headers=b"Sec-WebSocket-Key: a\r\nx-limit-tokens: 5\r\nIdempotency-Key: b\r\n"))
    ],
    "query": [out(request(path=b"/m:generate?alt=sse&key=%s&n=1" % KEY))],
    "camel case": [out(request(path=b"/m?accessToken=%s&clientSecret=%s&maxTokens=1" % (KEY, KEY)))],
    "userinfo": [out(request(path=b"http://%s@llm.test/v1" % KEY))],
    "redirect": [out(GET), back(b"HTTP/1.1 302 Found\r\nLocation: /a?access_token=%s\r\n\r\n" % KEY)],
    "folded": [out(request(headers=b"x-api-key:\r\n\t%s\r\nAccept: a,\r\n b\r\n" % KEY))],
    "bare line feeds": [out(b"\nGET / HTTP/1.1\nx-api-key:%s\n\n" % KEY)],
    "bodies": [out(request(DECOY)), back(response(DECOY)), out(request()), back(COOKIE)],
    "body up to the close": [out(GET), back(b"HTTP/1.0 200 OK\r\n\r\n" + DECOY)],
    "trailer": [
        out(GET),
        back(response(DECOY)[:-2] + b"x-auth-token: %s\r\n\r\n" % KEY),
        out(GET),
        back(COOKIE),
    ],
    "HEAD": [
        out(b"HEAD / HTTP/1.1\r\n\r\n" + GET),
        back(b"HTTP/1.1 200 OK\r\nContent-Length: 500\r\n\r\n" + COOKIE),
    ],
    "interim": [out(request()), back(b"HTTP/1.1 100 Continue\r\n\r\n" + COOKIE)],
    "tunnel": [
        out(b"CONNECT llm.test:80 HTTP/1.1\r\nProxy-Authorization: Basic %s\r\n\r\n" % KEY),
        back(b"HTTP/1.1 200 OK\r\n\r\n"),
        out(request(DECOY)),
        back(COOKIE),
    ],
    "another protocol in a tunnel": [
        out(b"CONNECT git.test:22 HTTP/1.1\r\n\r\n"),
        back(b"HTTP/1.1 200 OK\r\n\r\nssh \0\0\x05\x01\x04\0\0\0\x01 is no frame"),
    ],
    "WebSocket": [
        out(b"GET / HTTP/1.1\r\nUpgrade: websocket\r\napi-key: %s\r\n\r\n" % KEY),
        back(b"HTTP/1.1 101 OK\r\nUpgrade: websocket\r\n\r\n\x81%c%s" % (len(DECOY), DECOY)),
        out(b"\x81%c\0\0\0\0%s" % (0x80 + len(DECOY), DECOY)),
    ],
    "ends inside the key": [out(b"GET / HTTP/1.1\r\nx-api-key: " + KEY)],
    "ends inside the userinfo": [out(b"GET http://" + KEY)],
    "first seen in the middle": [out(b"ept: */*\r\nx-api-key:%s\r\n\r\nGET /?key=%s HTTP/1.1" % (KEY, KEY))],
    "another protocol": [
        out(b"\0\0\0\x08\x04\xd2\x16\x2f"),
        back(b"N"),
        out(b"PING\r\n"),
        back(b"+PONG\r\n"),
    ],
}


@pytest.mark.parametrize("name", SCRIPTS)
def test_only_credentials_change_however_the_bytes_are_split(name):
    script = SCRIPTS[name]
    for size in [*range(1, 40), 1 << 30]:
        assert through(script, size) == expected(script), size


def test_a_key_from_the_environment_is_masked_under_any_name():
    script = [out(b"GET /bot%s/send HTTP/1.1\r\nX-Who: %s\r\n\r\n" % (KEY, KEY))]
    assert through(script, 3, {b"BOT_TOKEN": KEY}) == expected(script)


def test_a_gap_inside_a_body_costs_nothing_else():
    first, second = request(DECOY), request(DECOY)
    script = [out(first[:-70]), out(10), out(first[-60:]), out(second)]
    assert through(script) == expected([each for each in script if each[1] != 10])


@pytest.mark.parametrize("size", [1, 1 << 30])
def test_no_gap_lets_any_part_of_a_key_through(size):
    sent = request(b"{}", path=b"/v1?key=" + KEY) * 2
    for start in range(len(sent)):
        for lost in (1, 9, 30, 150):
            safe = through([out(sent[:start]), out(lost), out(sent[start + lost :])], size)["outbound"]
            assert len(safe) == start + len(sent[start + lost :])
            assert not any(KEY[at : at + 3] in safe for at in range(len(KEY) - 2)), (start, lost)


def test_a_line_without_end_is_not_held_for_ever():
    masker = StreamMasker(Secrets({}))
    safe = masker.feed("outbound", b"GET / HTTP/1.1\r\nCookie: ")
    safe += b"".join(masker.feed("outbound", KEY * 4096) for _ in range(30))
    assert safe == b"GET / HTTP/1.1\r\nCookie: " + STARS * 4096 * 30


FRAGMENTS = st.sampled_from(
    [*request().splitlines(True), *response().splitlines(True), b"PRI * HTTP/2.0\r\n\r\nSM\r\n\r\n"]
)
FRAMES = st.builds(
    lambda kind, flags, payload: len(payload).to_bytes(3) + bytes([kind, flags, 0, 0, 0, 1]) + payload,
    st.sampled_from([0, 1, 5, 9]),
    st.sampled_from([0, 4, 8, 0x2C]),
    st.binary(max_size=12),
)
STEPS = st.tuples(
    st.sampled_from(["outbound", "inbound"]), FRAGMENTS | FRAMES | st.binary() | st.integers(1, 9)
)


@given(st.lists(STEPS, max_size=30), st.sampled_from([1, 5, 1000]))
def test_any_bytes_come_out_at_the_same_length(script, size):
    sent = expected([step for step in script if isinstance(step[1], bytes)])
    assert [len(data) for data in through(script, size).values()] == [len(data) for data in sent.values()]
