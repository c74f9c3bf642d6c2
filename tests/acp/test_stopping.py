"""Deadlines and signals. `Run.finish` asserts that no process and no key file is left."""

import os
import signal
import time

import psutil
import pytest

from tests.acp.helpers import COMPLETED, turn, until

TIMED_OUT = (124, "timed_out", "deadline_exceeded")


def test_the_deadline_covers_every_stage_and_leaves_no_process(start):
    short, stuck = {"maxDurationMs": 4000}, ["start_sleepers", "hang"]
    starting = start(task=short, key=True, steps={"initialize": stuck})
    opening = start("--max-turn-duration", "4", steps={"session/new": stuck})
    deaf = start("--output", "out.txt", task=short, steps=turn(["say", "Half"], *stuck))
    for run, last, stage in (
        (starting, "initialize", "start-up"),
        (opening, "session/new", "the session"),
        (deaf, "session/cancel", "the turn"),
    ):
        done = run.finish()
        assert (done.verdict, done.record["taskId"]) == (TIMED_OUT, "t-1")
        assert f"the deadline of 4 s passed during {stage}" in done.stderr
        assert run.methods()[-1] == last
        assert len(run.logged("sleepers")) == 1
    # The last thing that the agent logged is the cancel, and the output is written after the kill.
    grace = (deaf.folder / "out.txt").stat().st_mtime - (deaf.folder / "wire.jsonl").stat().st_mtime
    assert 4 < grace < 8
    assert (deaf.folder / "out.txt").read_text() == "Half"


@pytest.mark.parametrize(("number", "code"), [(signal.SIGINT, 130), (signal.SIGTERM, 143)])
def test_a_signal_cancels_the_turn_whatever_the_agent_then_says(start, number, code):
    late = ["ask_permission", {"toolCallId": "call"}, "allow_once"]
    run = start(key=True, steps=turn("start_sleepers", "await_cancel", late))
    until(lambda: run.logged("sleepers"))
    sockets = psutil.Process(run.process.pid).net_connections("all")
    assert [each for each in sockets if each.laddr] == [], "it serves nothing"
    signalled = time.monotonic()
    run.process.send_signal(number)
    done = run.finish()
    assert (done.verdict, done.record["taskId"]) == ((code, "cancelled", "signal_received"), "t-1")
    assert time.monotonic() - signalled < 5, "an agent that answers needs no grace"
    assert run.sent("session/cancel") == [{"sessionId": "stand-in-session"}]
    assert run.logged("result") == [{"outcome": {"outcome": "cancelled"}}]


def test_a_hangup_before_the_turn_sends_no_cancel(start):
    run = start(
        key=True,
        steps={"initialize": ["start_sleepers", "hang"]},
        preexec_fn=lambda: signal.signal(signal.SIGHUP, signal.SIG_DFL),
    )
    until(lambda: run.logged("sleepers"))
    run.process.send_signal(signal.SIGHUP)
    assert run.finish().verdict == (129, "cancelled", "signal_received")
    assert run.methods() == ["initialize"]


def test_even_sigkill_leaves_no_agent_and_no_key_file(start):
    run = start(key=True, steps=turn("start_sleepers", "hang"))
    until(lambda: run.logged("sleepers"))
    key_file = run.agent()["key_file"]["path"]
    assert os.path.exists(key_file)
    run.process.kill()
    until(lambda: not run.survivors() and not os.path.exists(os.path.dirname(key_file)))


def test_sleepers_hold_up_neither_an_exit_nor_a_result(start):
    exiting = start(steps=turn("start_sleepers", ["exit", 0]))
    lingering = start(steps=turn("start_sleepers") | {"end-of-input": ["hang"]})
    assert exiting.finish().verdict == (1, "failed", "agent_execution_failed")
    done = lingering.finish()
    assert done.record == COMPLETED
    assert "no text" in done.stderr
    assert len(exiting.logged("sleepers") + lingering.logged("sleepers")) == 2


def test_silence_ends_a_turn_and_any_message_puts_that_off(start):
    busy = [step for _ in range(10) for step in (["pause", 0.25], ["say", "."])]
    run = start("--turn-timeout", "2", "--output", "out.txt", steps=turn(*busy, "await_cancel"))
    assert run.finish().verdict == (1, "failed", "agent_idle_timeout")
    assert (run.folder / "out.txt").read_text() == "." * 10
    assert run.methods()[-1] == "session/cancel"


def test_a_standard_error_that_nobody_reads_does_not_stop_the_deadline(start):
    unread, stderr = os.pipe()
    run = start(
        task={"maxDurationMs": 1000}, steps={"initialize": [["write", 2, "noise\n", 10**6]]}, stderr=stderr
    )
    assert run.finish().verdict == TIMED_OUT
    os.close(unread)
    os.close(stderr)
