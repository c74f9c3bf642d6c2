"""Telling application data from a handshake, for flights that the test server never causes."""

import pytest

from tracerig.recorder.capture.handshake import ClientRecords

CHANGE, HANDSHAKE, DATA = 20, 22, 23
HELLO = [(HANDSHAKE, 512)]


def write(records):
    return b"".join(bytes([kind, 3, 3]) + length.to_bytes(2) + bytes(length) for kind, length in records)


@pytest.mark.parametrize(
    ("writes", "data"),
    [
        pytest.param([HELLO, [(CHANGE, 1), (DATA, 53), (DATA, 200)]], [200], id="request-behind-finished"),
        pytest.param(
            [HELLO, [(CHANGE, 1), (DATA, 900), (DATA, 281), (DATA, 69)]], [], id="client-certificate"
        ),
        pytest.param([HELLO, [(DATA, 1300)], [(DATA, 90)]], [90], id="certificate-in-one-record"),
        pytest.param([HELLO, [(CHANGE, 1), *HELLO], [(DATA, 53)], [(DATA, 19)]], [], id="retry-then-alert"),
        pytest.param([[(DATA, 53)]], [53], id="inherited-midway"),
    ],
)
def test_only_application_data_is_counted(writes, data):
    records = ClientRecords()
    assert [length for each in writes for length in records.feed(write(each))] == data


@pytest.mark.parametrize("size", [1, 3, 5, 7, 100])
def test_short_writes_may_split_a_header(size):
    stream = write([*HELLO, (CHANGE, 1), (DATA, 53), (DATA, 200), (DATA, 16401)])
    records = ClientRecords()
    pieces = (stream[start : start + size] for start in range(0, len(stream), size))
    assert [length for piece in pieces for length in records.feed(piece)] == [200, 16401]
