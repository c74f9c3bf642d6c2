"""Faults that a real rustls does not produce on demand, forced with a stand-in for the stopped process."""

import random
import struct
from types import SimpleNamespace

import pytest

from tracerig.recorder.probes import Plan, Point, watch

pytestmark = pytest.mark.usefixtures("plan_cache")

BASE = 0x100000
STACK, LAYER, OTHER_LAYER, MESSAGE, RESULT, BUFFER, ENCRYPTER, DECRYPTER, OTHER_ENCRYPTER, VTABLES = range(
    BASE, BASE + 10 * 0x2000, 0x2000
)
ENCRYPT, DECRYPT, STRANGER = (
    Point(symbol="candidate", offset=offset, direction="unknown", convention="candidate")
    for offset in (0x100, 0x200, 0x300)
)
APPLICATION_DATA = 3 << 32 | 4
OK, ERR = 0x16, 0x06
REQUEST, RESPONSE = b"GET / HTTP/1.1\r\n\r\n", b"HTTP/1.1 200 OK\r\n\r\n"


class Process:
    """It plays the engine's Hit as well."""

    def __init__(self):
        self.memory = bytearray(VTABLES + 0x1000)
        self.emitted, self.complaints, self.retired, self.shortcuts = [], [], [], {}
        points = (ENCRYPT, DECRYPT, STRANGER)
        self.watcher = watch(
            Plan(library="rustls", resolver="", source="executable", path="agent", points=points)
        )
        self.put(VTABLES, 0, 32, 8, ENCRYPT.offset, 0, 32, 8, DECRYPT.offset)
        self.put(LAYER + 16, ENCRYPTER, VTABLES, DECRYPTER, VTABLES + 32)

    def put(self, address, *words):
        struct.pack_into(f"<{len(words)}Q", self.memory, address, *words)

    def read(self, address, size):
        return bytes(self.memory[address : address + size])

    def emit(self, connection, direction, data, symbol):
        self.emitted.append((connection, direction, data))

    def degrade(self, message):
        self.complaints.append(message)

    def retire(self, point):
        self.retired.append(point)

    def open_shortcut(self, key, sequence, shortcut, symbol):
        self.shortcuts[key] = (sequence, shortcut)

    def close_shortcut(self, key):
        """It grants none, so every call comes to the watcher."""
        self.shortcuts.pop(key, None)
        return False

    def on_return(self, callback):
        self.returned = callback

    def call(self, point, cipher, sequence):
        saved = {"rbx": OTHER_LAYER, "rbp": 0, "r12": 0, "r13": 0, "r14": LAYER, "r15": 0}
        arguments = {"rdi": RESULT, "rsi": cipher, "rdx": MESSAGE, "rcx": sequence}
        self.point, self.registers = point, SimpleNamespace(rip=point.offset, rsp=STACK, **saved, **arguments)
        self.watcher.hit(self)

    def encrypt(self, sequence, data, start=BUFFER):
        self.memory[BUFFER : BUFFER + len(data)] = data
        self.put(MESSAGE, 0, start, len(data), 0, APPLICATION_DATA)
        self.call(ENCRYPT, ENCRYPTER, sequence)

    def decrypt(self, sequence, data, *result):
        self.put(MESSAGE, BUFFER, len(data) + 17, APPLICATION_DATA)
        self.call(DECRYPT, DECRYPTER, sequence)
        self.memory[BUFFER : BUFFER + len(data)] = data
        self.put(RESULT, *(result or (OK, BUFFER, len(data), APPLICATION_DATA)))
        self.returned(self)


@pytest.fixture
def process():
    """One that has made an exchange."""
    process = Process()
    process.encrypt(0, REQUEST)
    process.decrypt(0, RESPONSE)
    number = process.emitted[0][0]
    assert process.emitted == [(number, "outbound", REQUEST), (number, "inbound", RESPONSE)]
    return process


def test_a_decrypter_is_handed_over_with_the_layout_of_its_result(process):
    number = process.emitted[0][0]
    assert process.shortcuts == {DECRYPTER: (1, (OK, 28, 3, 8, number))}
    process.decrypt(1, b"other build", OK, 0, BUFFER, 11, 3 | 4 << 16)
    assert process.shortcuts == {DECRYPTER: (2, (OK, 32, 3, 16, number))}


def test_a_call_that_skips_ahead_of_its_shortcut_degrades(process):
    process.close_shortcut = lambda key: True
    process.decrypt(0, b"a new cipher at that address")
    assert process.complaints == []
    process.decrypt(2, b"after one that seemed to fail")
    assert "a decrypted record could not be read" in process.complaints[0]


def test_an_error_over_the_previous_result_is_not_plaintext(process):
    process.decrypt(1, bytes(len(RESPONSE)), ERR)
    assert (len(process.emitted), process.complaints) == (2, [])


def test_a_result_that_rustls_accepted_and_the_watcher_could_not_read_degrades(process):
    process.decrypt(1, b"missed", OK, 0, 0, 0)
    process.decrypt(2, b"next")
    assert process.complaints == [
        "plaintext is missing from the rustls in agent: a decrypted record could not be read."
    ]


def test_an_unreadable_record_degrades_once_and_keeps_the_point(process):
    for sequence in (1, 2):
        process.encrypt(sequence, b"missed", start=1 << 40)
    assert (len(process.emitted), len(process.complaints), process.retired) == (2, 1, [])


def test_an_old_copy_of_another_connections_layer_is_not_followed(process):
    process.put(OTHER_LAYER, OTHER_ENCRYPTER, VTABLES, DECRYPTER, VTABLES + 32)
    process.decrypt(0, b"under new keys")
    assert process.emitted[-1] == (process.emitted[0][0], "inbound", b"under new keys")


def test_a_cipher_with_no_layer_degrades_and_stores_nothing():
    process = Process()
    process.put(LAYER + 16, 0, 0, 0, 0)
    process.encrypt(0, REQUEST)
    assert process.emitted == []
    assert "connection could not be found" in process.complaints[0]


def test_a_function_with_other_arguments_is_retired(process):
    chance = random.Random(1)
    for _ in range(500):
        values = (BUFFER, MESSAGE, chance.getrandbits(64), chance.getrandbits(12), 0)
        process.put(MESSAGE, *chance.choices(values, k=5))
        process.call(STRANGER, ENCRYPTER, 0)
    assert (len(process.emitted), process.complaints, process.retired) == (2, [], [STRANGER] * 500)
