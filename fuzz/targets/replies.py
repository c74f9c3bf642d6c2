"""Any request and reply of an LLM API, soundly framed, give events whose fields have their types."""

from collections.abc import Iterator

import msgspec

from fuzz import traffic
from fuzz.inputs import MARK, Choices, parts
from tests.decode.examples import EXAMPLES
from tests.decode.helpers import IN, OUT, play, post, response, sse
from tracerig.recorder.decode.limits import JSON_DEPTH

_PATHS = list(dict.fromkeys([*traffic.REQUESTS, *(example.path for example in EXAMPLES.values())]))


def seeds() -> Iterator[bytes]:
    for number, (path, request) in enumerate(traffic.REQUESTS.items()):
        for reply in traffic.replies(path):
            yield MARK.join([bytes([number]), msgspec.json.encode(request), reply])
    for example in EXAMPLES.values():
        number = _PATHS.index(example.path)
        yield MARK.join([bytes([number]), msgspec.json.encode(example.request), example.reply])
    # Only JSON with this many brackets has its depth measured.
    deep = b'{"model": "m", "a": "\\"[{\\\\", "b": %s%s}' % (b"[" * JSON_DEPTH, b"]" * JSON_DEPTH)
    for body in (deep, deep.replace(b"[]", b"")):
        yield MARK.join([b"\0", body, sse(body, b"[DONE]") + b"event: error\rdata: no\r\r"])


def exchange(data: bytes) -> tuple[bytes, bytes]:
    choice, request, reply = parts(data, 3)
    return post(Choices(choice).one_of(_PATHS), request), response(reply)


def run(data: bytes) -> None:
    sent, received = exchange(data)
    events = play([(OUT, sent), (IN, received)])
    assert len(events.ended) <= 1
    for event in events:
        assert msgspec.json.decode(msgspec.json.encode(event), type=type(event)) == event
