"""Calls that a watcher hands over to the stub, and every way back from there to the watcher."""

import struct
import textwrap

import pytest

from tests.capture.helpers import plan_of, python, trace
from tracerig.recorder.capture.events import Data, Diagnostic
from tracerig.recorder.probes.hit import Shortcut

OK, ERR, PLAINTEXT, OTHER = 7, 8, 3, 2
PRELUDE = f"""
import ctypes, resource
from ctypes import c_char_p, c_long
library = ctypes.CDLL(sys.argv[1])
library.decrypts.restype = c_long
OK, ERR, PLAINTEXT, OTHER = {OK, ERR, PLAINTEXT, OTHER}

class Result(ctypes.Structure):
    _fields_ = [("variant", c_long), ("kind", c_long), ("bytes", c_char_p), ("size", c_long)]

def decrypt(sequence, data, cipher=8, variant=OK, kind=PLAINTEXT):
    result, message = Result(), Result(variant, kind, data, len(data))
    given = library.decrypts(ctypes.byref(result), c_long(cipher), ctypes.byref(message), c_long(sequence))
    assert (given, bytes(result)) == (ctypes.addressof(result), bytes(message))

def stops():
    return resource.getrusage(resource.RUSAGE_SELF).ru_nvcsw
"""


class HandingOver:
    """Reports each call that it sees on the connection that its cipher numbers, and opens a shortcut."""

    def __init__(self):
        # Each call's sequence number, and whether its cipher had a shortcut.
        self.seen = []

    def hit(self, hit):
        cipher, sequence = hit.registers.rsi, hit.registers.rcx
        self.seen.append((sequence, hit.close_shortcut(cipher)))
        data = hit.read(*struct.unpack("<QQ", hit.read(hit.registers.rdx + 16, 16)))
        hit.emit(cipher & 0xFFFF, "inbound", data, "decrypt")
        shortcut = Shortcut(ok=OK, kind_at=8, kind=PLAINTEXT, slice_at=16, connection=cipher & 0xFFFF)
        hit.on_return(lambda back: back.open_shortcut(cipher, sequence + 1, shortcut, "decrypt"))


@pytest.fixture
def run(compiled):
    """Gives each stream's inbound bytes, and the calls that stopped for the watcher."""
    library = compiled("reader", "-shared", "-fPIC")
    plan = plan_of(library, "candidate", decrypts="unknown")

    def run(source):
        watcher = HandingOver()
        result = trace(
            python(PRELUDE + textwrap.dedent(source), library),
            lambda path, executable: [plan] if library.samefile(path) else [],
            lambda plan: watcher,
        )
        assert (result.returncode, result.of(Diagnostic)) == (0, [])
        assert {data.symbol for data in result.of(Data)} == {"decrypt"}
        return [inbound for _, inbound in result.streams()], watcher.seen

    return run


def numbers(count):
    return b"".join(b"%d," % number for number in range(count))


def test_a_run_of_calls_hardly_stops(run):
    source = """
        before = stops()
        for number in range(20_000):
            decrypt(number, b"%d," % number)
        assert stops() - before < 300, stops() - before
    """
    assert run(source) == ([numbers(20_000)], [(0, False)])


def test_only_plaintext_is_reported_and_a_failure_leaves_the_sequence_where_it_was(run):
    source = """
        decrypt(0, b"a")
        decrypt(1, b"ticket", kind=OTHER)
        decrypt(2, b"")
        decrypt(3, b"garbage", variant=ERR)
        decrypt(3, b"b")
    """
    assert run(source) == ([b"ab"], [(0, False)])


def test_a_call_out_of_turn_stops(run):
    source = 'decrypt(0, b"a"); decrypt(1, b"?", variant=ERR); decrypt(2, b"b"); decrypt(3, b"c")'
    assert run(source) == ([b"abc"], [(0, False), (2, True)])


def test_a_first_call_always_stops_and_the_sequence_may_outgrow_its_slot(run):
    last = (1 << 17) - 1
    source = f"""
        decrypt({last}, b"a"); decrypt(0, b"b")
        decrypt({last}, b"c"); decrypt({last + 1}, b"d"); decrypt({last + 2}, b"e")
    """
    assert run(source) == ([b"abcde"], [(last, False), (0, True), (last, True)])


def test_threads_whose_ciphers_share_a_slot_stay_apart(run):
    source = """
        def work(number):
            # The first three have one slot.
            cipher = (1, 234, 611, 2, 3, 4)[number]
            for sequence in range(500):
                decrypt(sequence, b"%d," % cipher, cipher)
        in_threads(6, work)
    """
    streams, seen = run(source)
    assert streams == sorted(b"%d," % cipher * 500 for cipher in (1, 234, 611, 2, 3, 4))
    assert not any(had_one for _, had_one in seen)


def test_a_cipher_that_loses_its_slot_goes_back_to_the_watcher(run):
    source = "for number in range(3): decrypt(number, b'a', 1); decrypt(number, b'b', 234)"
    assert run(source) == ([b"aaa", b"bbb"], [(number // 2, False) for number in range(6)])


def test_a_forked_child_inherits_no_shortcut(run):
    source = """
        decrypt(0, b"a"); decrypt(1, b"b")
        if os.fork() == 0:
            decrypt(2, b"c"); decrypt(3, b"d")
            os._exit(0)
        assert os.wait()[1] == 0
    """
    assert run(source) == ([b"ab", b"cd"], [(0, False), (2, False)])


@pytest.mark.parametrize(("before", "stopped"), [(0, 50), (30, 1)])
def test_a_program_that_confines_itself_loses_nothing(run, before, stopped):
    source = f"""
        for number in range(50):
            assert number != {before} or library.confine(0) == 0
            decrypt(number, b"%d," % number)
    """
    streams, seen = run(source)
    assert (streams, len(seen)) == ([numbers(50)], stopped)
