"""Each condition of a pass, tripped by a stand-in that breaks it."""

import socket
import subprocess
import tempfile
import threading

import pytest

from tests.canary.helpers import faults, play
from tracerig.process import Tree


@pytest.mark.parametrize(
    ("scenario", "fault", "problems"),
    [
        ("fresh", "exit-code", ["exit-code"]),
        ("fresh", "first-line", ["prompt-not-intact"]),
        ("fresh", "strip-quotes", ["prompt-not-intact"]),
        ("fresh", "ascii", ["prompt-not-intact"]),
        ("fresh", "no-marker", ["no-marker"]),
        ("fresh", "no-turn", ["no-completed-turn"]),
        ("fresh", "no-end", ["no-session-end", "no-completed-turn"]),
        ("fresh", "no-session-id", ["no-session-id"]),
        ("fresh", "retried-500", ["provider-error"]),
        ("fresh", "retried-429", ["rate-limit"]),
        ("fresh", "tool-error", ["tool-error"]),
        ("fresh", "noise", ["event-gap"]),
        ("fresh", "wrong-cwd", ["cwd-not-isolated"]),
        ("resume", "forget", ["no-marker", "history-lost"]),
        ("resume", "recall", ["history-lost"]),
        ("resume", "new-session", ["session-changed", "wrong-generation"]),
        ("parallel", "fixed-id", ["same-session-id"]),
        ("parallel", "leak-output", ["marker-leaked"]),
        ("parallel", "leak-request", ["marker-leaked"]),
        ("parallel", "no-call", ["not-concurrent"]),
        ("stop", "no-call", ["not-in-flight"]),
        ("stop", "early-end", ["not-in-flight"]),
    ],
)
def test_a_broken_contract_fails_for_that_reason_alone(scenario, fault, problems):
    finding = play(scenario, *faults(fault))
    assert (finding.verdict, finding.kind, list(finding.problems)) == ("fail", problems[0], problems)


def test_a_missing_event_is_a_gap():
    assert play("fresh", *faults("no-turn-start"), vendor="codex").problems == ("event-gap",)


def test_the_terminal_event_decides_over_a_warning_that_is_labelled_an_error():
    finding = play("fresh", *faults("warning"), vendor="codex")
    assert (finding.verdict, finding.warnings, finding.provider_errors) == ("pass", 1, 0)


def test_a_cli_that_runs_one_session_at_a_time_is_not_parallel():
    finding = play("parallel", *faults("one-at-a-time"), turn_seconds=1)
    assert finding.kind == "timeout"
    assert "not-concurrent" in finding.problems


def test_parallel_sessions_do_not_race_to_set_up_a_new_home():
    assert play("parallel", *faults("first-run")).verdict == "pass"


def test_a_cli_that_stays_after_its_result_fails_with_the_result_seen():
    finding = play("fresh", *faults("linger"), linger_seconds=0.1)
    assert (finding.problems, finding.marker_observed, finding.forced_stop) == (("lingered",), True, "worked")


def test_a_timeout_forces_a_stop_and_says_that_it_worked():
    finding = play("fresh", *faults("hang", "sleepers"), turn_seconds=0.5)
    assert (finding.kind, finding.forced_stop, finding.active_sessions) == ("timeout", "worked", 0)


def test_a_failed_session_does_not_leave_its_partner_waiting_for_the_timeout():
    finding = play("parallel", "--complain=Please log in")
    assert (finding.kind, finding.categories) == ("exit-code", ("login",))


@pytest.fixture
def daemon():
    """A server outside the CLI's tree, which starts a process in the folder that the CLI names."""
    started = []

    def serve():
        connection, _ = server.accept()
        with connection:
            started.append(subprocess.Popen(["sleep", "600"], cwd=connection.recv(4096)))

    with tempfile.TemporaryDirectory() as folder, socket.socket(socket.AF_UNIX) as server:
        server.bind(f"{folder}/daemon")
        server.listen()
        threading.Thread(target=serve, daemon=True).start()
        yield f"--daemon={folder}/daemon"
    for process in started:
        assert process.poll() is None, "the canary may end only what it started"
        process.kill()
        process.wait()


@pytest.mark.parametrize(("scenario", "forced_stop"), [("fresh", None), ("stop", "failed")])
def test_work_that_goes_on_outside_the_tree_is_an_active_session(daemon, scenario, forced_stop):
    finding = play(scenario, daemon)
    assert (finding.problems, finding.active_sessions) == (("session-active",), 1)
    assert finding.forced_stop == forced_stop


@pytest.mark.parametrize(
    ("status", "kind", "category"),
    [
        (401, "provider-error", "authentication"),
        (429, "rate-limit", "rate-limit"),
        (529, "provider-error", "overloaded"),
    ],
)
def test_a_refusal_is_classified_from_what_the_cli_says(status, kind, category):
    finding = play("fresh", fault=status)
    assert (finding.kind, finding.categories) == (kind, (category,))


def test_a_refusal_that_the_cli_hides_is_not_classified_from_the_ledger():
    finding = play("fresh", *faults("hide-errors"), fault=401)
    assert (finding.kind, finding.categories) == ("exit-code", ("unclassified",))


def test_a_tree_that_outlasts_its_stop_fails(monkeypatch):
    # Only a process stuck in the kernel outlasts SIGKILL, so this stop is made to do nothing.
    stop = Tree.stop
    monkeypatch.setattr(Tree, "stop", lambda tree, grace=0: False if grace else stop(tree))
    finding = play("stop")
    assert (finding.problems, finding.forced_stop) == (("stop-timeout", "session-active"), "failed")
    assert finding.exit_codes == (None,)
