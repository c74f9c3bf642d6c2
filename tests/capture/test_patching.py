"""Probes on awkward functions, with plans made by hand for programs/standin.c."""

import os
import subprocess

import psutil
import pytest

from tests.capture.helpers import await_state, plan_of, trace
from tracerig.recorder.capture.events import Data, Diagnostic, Exited, Forked, Lost

SHAPES = [
    "rip_relative",
    "wide_frame",
    "branch_first",
    "tail_jump",
    "call_first",
    "loop_at_start",
    "four_bytes",
]


def probing(program, *settings, **more):
    """A resolver with that plan for the executable."""
    plan = plan_of(program, *settings, **more)
    return lambda path, executable: [plan] if executable else []


@pytest.fixture
def standin(compiled):
    return compiled("standin")


@pytest.mark.parametrize("direction", ["outbound", "inbound"])
@pytest.mark.parametrize("sized", [True, False])
def test_any_first_instruction_is_probed_with_eight_threads_running(standin, direction, sized):
    result = trace([standin, "shapes"], probing(standin, sized=sized, **dict.fromkeys(SHAPES, direction)))
    assert (result.returncode, result.of(Diagnostic)) == (0, [])
    assert [b"".join(sides) for sides in result.streams()] == [b"abcdefg" * 100] * 8


@pytest.mark.parametrize("direction", ["outbound", "inbound"])
def test_a_probed_call_inside_another_is_recorded_once(standin, direction):
    result = trace([standin, "nested"], probing(standin, outer=direction, inner=direction))
    assert [data.data for data in result.of(Data)] == [b"x"] * 3


@pytest.mark.parametrize("scene", ["overtaken", "abandoned"])
def test_a_reply_never_comes_before_its_request(standin, scene):
    result = trace([standin, scene], probing(standin, slow_write="outbound", inner="inbound"))
    request, reply = result.of(Data)
    assert (request.data, reply.data) == (b"request", b"reply")
    assert request.time_ns < reply.time_ns


def test_a_second_http2_preface_starts_a_new_stream(standin):
    result = trace([standin, "preface"], probing(standin, wide_frame="outbound"))
    assert result.streams() == [(b"PRI * HTTP/2.0\r\n", b"")] * 2


def test_the_programs_own_sigtrap_handling_is_undisturbed(standin):
    subprocess.run([standin, "traps"], check=True)
    result = trace([standin, "traps"], probing(standin, wide_frame="outbound", four_bytes="outbound"))
    assert (result.returncode, result.streams()) == (0, [(b"blocked handled", b"")])


def test_unreadable_memory_is_counted_as_lost(standin):
    result = trace([standin, "unreadable"], probing(standin, inner="inbound"))
    assert result.streams() == [(b"", b"seen")]
    assert [lost.count for lost in result.of(Lost)] == [6]
    assert str(standin) in result.degraded[0].message


def test_a_probe_on_the_wrong_function_stores_nothing_and_breaks_nothing(standin):
    result = trace([standin, "misjudged"], probing(standin, nine_arguments="inbound", no_function="outbound"))
    assert (result.returncode, result.streams()) == (0, [])
    assert [(each.code, each.degrades) for each in result.of(Diagnostic)] == [
        ("not-probed", True),
        ("wrong-probe", True),
    ]


@pytest.mark.parametrize(("direction", "codes"), [("unknown", []), ("control", ["not-probed"])])
def test_an_unpatched_candidate_degrades_only_if_it_is_a_guard(standin, direction, codes):
    result = trace([standin, "nested"], probing(standin, "candidate", no_function=direction), lambda _: None)
    assert [diagnostic.code for diagnostic in result.degraded] == codes


def test_a_resolver_that_fails_degrades_the_trace_and_spares_the_command():
    result = trace(["true"], lambda path, executable: 1 / 0)
    assert result.returncode == 0
    assert "ZeroDivisionError" in result.degraded[0].message


@pytest.mark.parametrize("depth", [[], ["in-a-child"]], ids=["death-seen-first", "orphan-seen-first"])
def test_the_child_of_a_parent_killed_in_fork_runs_on(compiled, tmp_path, depth):
    program, fifo = compiled("killed_in_fork"), tmp_path / "fifo"
    os.mkfifo(fifo)

    class Killing:
        """While a watcher runs the engine collects no event, so the fork's is lost for certain."""

        def hit(self, hit):
            caller = hit.read(hit.registers.rsi, 6)
            hit.emit(0, "outbound", caller)
            if caller == b"helper":
                parent = psutil.Process(hit.pid).parent()
                fifo.write_bytes(b"")
                await_state(parent.pid, psutil.STATUS_TRACING_STOP)
                parent.kill()
                await_state(parent.pid, psutil.STATUS_ZOMBIE)

    result = trace(
        [program, fifo, *depth], probing(program, "candidate", four_bytes="unknown"), lambda _: Killing()
    )
    assert result.of(Diagnostic) == []
    assert result.streams() == [(b"helper", b""), (b"orphan", b"")]
    assert sorted(exited.returncode for exited in result.of(Exited)) == [-9, 0, 0] + [0] * len(depth)
    helper, orphan = result.of(Forked)[-2:]
    assert orphan.parent_pid == helper.parent_pid


@pytest.mark.parametrize("sized", [True, False])
def test_a_watcher_sees_entries_and_returns_and_can_retire_a_point(standin, sized):
    hits = []

    class Copying:
        def hit(self, hit):
            hits.append(hit.point.symbol)
            if hit.point.symbol in ("wide_frame", "four_bytes"):
                hit.retire(hit.point)
                return
            key, buffer = hit.registers.rdi, hit.registers.rsi
            hit.on_return(
                lambda back: back.emit(key, "inbound", back.read(buffer, back.registers.rax), "copied")
            )

    resolver = probing(standin, "candidate", sized, **dict.fromkeys(SHAPES, "unknown"))
    result = trace([standin, "shapes"], resolver, lambda plan: Copying())
    assert (result.returncode, result.of(Diagnostic)) == (0, [])
    assert result.streams() == [(b"", b"acdef" * 100)] * 8
    assert {data.symbol for data in result.of(Data)} == {"copied"}
    assert (hits.count("wide_frame"), hits.count("four_bytes")) == (1, 1)


def test_a_watcher_that_fails_degrades_the_trace_and_spares_the_command(standin):
    result = trace(
        [standin, "shapes"], probing(standin, "candidate", wide_frame="unknown"), lambda plan: None
    )
    assert result.returncode == 0
    assert [diagnostic.code for diagnostic in result.degraded] == ["watcher-failed"]
