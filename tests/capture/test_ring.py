"""Reads that are copied into a shared ring, and every way back from there to a stop."""

import random
import signal
import subprocess
import textwrap
from itertools import pairwise

import pytest

from tests.capture.helpers import ENVIRONMENT, plan_of, python, run_tracer, trace
from tracerig.recorder.capture import Capture
from tracerig.recorder.capture.events import Data, Diagnostic, Exited, Lost

PRELUDE = """
import ctypes, mmap, os, random, resource, signal, sys, threading, time
from ctypes import byref, c_long, c_void_p
library = ctypes.CDLL(sys.argv[1])

def read(data, connection=1, by=library.returns_ssize):
    count = byref(c_long())
    by(c_long(connection), data, c_long(len(data)), count, count)

def stops():
    return resource.getrusage(resource.RUSAGE_SELF).ru_nvcsw

def ring():
    lines = [line for line in open("/proc/self/maps") if "memfd:tracerig" in line]
    return [int(end, 16) for line in lines for end in line.split()[0].split("-")]

def warm_up(by=library.returns_ssize):
    for _ in range(20):
        read(b"w", by=by)
    assert ring()
"""
WARM = b"w" * 20


@pytest.fixture
def scene(compiled):
    """Gives the command that runs this source, and a resolver for the stand-in library."""
    library = compiled("reader", "-shared", "-fPIC")

    def make(source, convention="returns-ssize", **directions):
        name = convention.replace("-", "_")
        plan = plan_of(library, convention, **{name: "inbound"}, **directions)
        command = python(PRELUDE + textwrap.dedent(source), library)
        return command, lambda path, executable: [plan] if library.samefile(path) else []

    return make


def assert_clean(result, *inbound, returncode=0):
    assert (result.returncode, result.of(Diagnostic)) == (returncode, [])
    assert result.streams() == sorted((b"", each) for each in inbound)


@pytest.mark.parametrize("convention", ["returns-int", "returns-ssize", "count-at-rcx", "count-at-r8"])
def test_a_run_of_reads_hardly_stops(scene, convention):
    source = f"""
        function = library.{convention.replace("-", "_")}
        warm_up(function)
        before = stops()
        for number in range(20_000):
            read(b"%d," % number * (number % 3), by=function)
        assert stops() - before < 200, stops() - before
    """
    assert_clean(
        trace(*scene(source, convention)), WARM + b"".join(b"%d," % n * (n % 3) for n in range(20_000))
    )


def test_reads_of_any_size_keep_their_order(scene):
    fits = 262_144 - 64
    sizes = [fits - 1, 1, fits, 1, fits + 1, 1, fits + 64, 3, 1 << 20, 5, *range(1, 100_000, 997)]
    source = f"""
        warm_up()
        for size in {sizes}:
            read(random.Random(size).randbytes(size))
    """
    assert_clean(trace(*scene(source)), WARM + b"".join(random.Random(n).randbytes(n) for n in sizes))


def test_threads_that_contend_lose_nothing(scene):
    source = """
        warm_up()
        def run(connection):
            for number in range(1000):
                read(b"%d," % number * 500, connection)
        for connection in range(2, 8):
            threading.Thread(target=run, args=(connection,)).start()
    """
    assert_clean(trace(*scene(source)), WARM, *[b"".join(b"%d," % n * 500 for n in range(1000))] * 6)


def test_a_signal_handler_may_read_in_the_middle_of_a_read(scene):
    source = """
        warm_up()
        reads = c_long()
        alarms = library.read_under_alarms(b"." * 1000, byref(reads))
        read(b"%d %d" % (reads.value, alarms), 3)
    """
    result = trace(*scene(source))
    counts = result.of(Data)[-1].data
    reads, alarms = map(int, counts.split())
    assert_clean(result, WARM + b"." * 1000 * reads, b"!" * alarms, counts)


def test_reads_keep_their_place_among_other_threads_writes(scene):
    source = """
        warm_up()
        for number in range(50):
            writer = threading.Thread(target=read, args=(b"ask", 1, library.sends))
            writer.start()
            writer.join()
            read(b"answer")
    """
    result = trace(*scene(source, sends="outbound"))
    assert [data.data for data in result.of(Data)][-100:] == [b"ask", b"answer"] * 50
    assert all(one.time_ns <= other.time_ns for one, other in pairwise(result.events))


def test_a_read_is_dated_by_when_it_returned(scene):
    source = """
        warm_up()
        for connection in range(2, 50):
            read(b"%d" % time.time_ns(), connection)
    """
    reads = [data for data in trace(*scene(source)).of(Data) if data.data.isdigit()]
    assert len(reads) == 48
    assert all(int(one.data) <= one.time_ns <= int(other.data) for one, other in pairwise(reads))


def test_a_burst_is_joined_after_its_first_reads_and_stays_dated_to_a_millisecond(scene):
    source = """
        warm_up()
        read(b"ask", by=library.sends)
        for _ in range(5000):
            read(b"%d," % time.time_ns())
    """
    events = trace(*scene(source, sends="outbound")).of(Data)
    reply = events[[data.data for data in events].index(b"ask") + 1 :]
    rows = [(data.time_ns, [int(time) for time in data.data.split(b",")[:-1]]) for data in reply]
    counts = [len(times) for _, times in rows]
    assert (counts[:16], sum(counts)) == ([1] * 16, 5000)
    assert len(rows) < 2500
    assert all(times[0] <= dated and times[-1] < dated + 1_000_000 for dated, times in rows)


def test_a_read_inside_another_is_recorded_once(scene):
    source = """
        warm_up(library.outer)
        for _ in range(10_000):
            read(b"o", by=library.outer)
            read(b"i")
    """
    assert_clean(trace(*scene(source, outer="inbound")), WARM + b"oi" * 10_000)


@pytest.mark.parametrize(
    ("end", "returncode"),
    [("os.kill(os.getpid(), signal.SIGKILL)", -9), ("os.execvp('true', ['true'])", 0)],
    ids=["killed", "exec"],
)
def test_the_last_read_outlives_the_address_space(scene, end, returncode):
    assert_clean(trace(*scene(f"warm_up(); read(b'last'); {end}")), WARM + b"last", returncode=returncode)


def test_a_read_is_reported_although_nothing_follows_it(scene):
    command, resolver = scene("warm_up(); read(b'quiet', 2); signal.pause()")
    with Capture(command, resolver, env=ENVIRONMENT) as capture:
        assert any(isinstance(event, Data) and event.data == b"quiet" for batch in capture for event in batch)


def test_a_forked_child_gets_a_ring_of_its_own(scene):
    source = """
        warm_up()
        if child := os.fork():
            read(b"parent")
            sys.exit(os.waitpid(child, 0)[1] != 0)
        assert not ring()
        warm_up()
        read(b"child")
    """
    result = trace(*scene(source))
    assert_clean(result, WARM + b"parent", WARM + b"child")
    owners = [
        [data.pid for data in result.of(Data) if data.data.endswith(end)] for end in (b"child", b"parent")
    ]
    assert owners == [[exited.pid] for exited in result.of(Exited)]


def test_a_pid_namespace_gets_no_ring(scene):
    unshare = ["unshare", "--user", "--pid", "--fork"]
    if subprocess.run([*unshare, "true"], stderr=subprocess.DEVNULL).returncode:
        pytest.skip("this machine allows no user namespaces")
    command, resolver = scene("[read(b'x') for _ in range(50)]; assert not ring()")
    assert_clean(trace([*unshare, *command], resolver), b"x" * 50)


@pytest.mark.parametrize("by_prctl", [0, 1])
@pytest.mark.parametrize("before", [0, 20])
def test_a_program_that_confines_itself_goes_back_to_stops(scene, by_prctl, before):
    source = f"""
        [read(b"x") for _ in range({before})]
        assert library.confine({by_prctl}) == 0
        child = os.fork()
        before = stops()
        [read(b"y") for _ in range(50)]
        assert stops() - before >= 50
        sys.exit(child and os.waitpid(child, 0)[1] != 0)
    """
    assert_clean(trace(*scene(source)), b"x" * before + b"y" * 50, b"y" * 50)


def test_a_process_with_no_descriptor_left_goes_on_with_stops(scene):
    source = "resource.setrlimit(resource.RLIMIT_NOFILE, (0, 0)); [read(b'x') for _ in range(50)]"
    assert_clean(trace(*scene(source)), b"x" * 50)


def test_an_undumpable_process_gets_a_ring_and_stays_undumpable(server):
    source = """
        import ctypes
        prctl = ctypes.CDLL(None).prctl
        prctl(4, 0, 0, 0, 0)
        ask(secure(), "GET many 100")
        assert "memfd:tracerig" in open("/proc/self/maps").read() and prctl(3, 0, 0, 0, 0) == 0
    """
    report = run_tracer(python(source, server.port), unprivileged=True)
    assert report == {"returncode": 0, "plaintext": b"".join(*server.exchanges()), "degraded": []}


def test_an_unmapped_ring_loses_nothing(scene):
    source = """
        warm_up()
        start, end = ring()
        ctypes.CDLL(None).munmap(c_void_p(start), c_long(end - start))
        read(b"after")
    """
    assert_clean(trace(*scene(source)), WARM + b"after")


@pytest.mark.parametrize("used", [1, 64, 1000, 1 << 30])
@pytest.mark.parametrize("filling", [0, 0xFF])
def test_an_overwritten_ring_degrades_the_trace_and_later_reads_are_kept(scene, used, filling):
    source = f"""
        warm_up()
        read(b"stop", by=library.sends)
        start, end = ring()
        ctypes.memset(start + 4, {filling}, end - start - 4)
        ctypes.c_uint32.from_address(start).value = {used}
        read(b"stop", by=library.sends)
        read(b"after")
    """
    result = trace(*scene(source, sends="outbound"))
    assert (result.returncode, result.streams()) == (0, [(b"stopstop", WARM + b"after")])
    assert [diagnostic.code for diagnostic in result.degraded] == ["bytes-lost"]


def test_unreadable_memory_is_counted_as_lost_and_the_programs_own_fault_is_delivered(scene):
    source = """
        warm_up()
        pages = mmap.mmap(-1, 8192)
        pages[4092:4096] = b"seen"
        edge = ctypes.addressof(ctypes.c_char.from_buffer(pages, 4096))
        ctypes.CDLL(None).mprotect(c_void_p(edge), 4096, 0)
        library.returns_ssize(1, c_void_p(edge - 4), 10)
        read(b"after")
        resource.setrlimit(resource.RLIMIT_CORE, (0, 0))
        ctypes.string_at(edge, 1)
    """
    result = trace(*scene(source))
    assert (result.returncode, result.streams()) == (-signal.SIGSEGV, [(b"", WARM + b"seenafter")])
    assert [lost.count for lost in result.of(Lost)] == [6]


def test_a_count_beyond_the_buffer_is_never_copied(scene):
    result = trace(*scene("warm_up(); read(b'x', by=library.exaggerates)", exaggerates="inbound"))
    assert result.streams() == [(b"", WARM)]
    assert [diagnostic.code for diagnostic in result.degraded] == ["wrong-probe"]
