"""Daemons, attaching and settings, with shell scripts as stand-ins for a tracer."""

import json
import signal
from pathlib import Path

import pytest

from tests.tracers.helpers import launch, session_of
from tracerig.errors import InputError
from tracerig.tracers import TracerFault

IDLE = "while :; do sleep 0.05; done"


def daemon(script, keys='ready_text = "up"'):
    """Its pid is left in the tracer's folder."""
    return f"[daemon]\nstart = {json.dumps(['sh', '-c', 'echo $$ > ${dir}/pid; ' + script])}\n{keys}"


def is_gone(tmp_path):
    return not Path("/proc", (tmp_path / "out/pid").read_text().strip()).exists()


def test_a_daemon_is_stopped_before_its_evidence_is_read(tmp_path):
    (tmp_path / "last.json").write_text('{"version": 1, "diagnostics": ["written on exit"]}')
    script = f"trap 'cp ${{here}}/last.json ${{dir}}/evidence.json; exit' INT; echo up >&2; {IDLE}"
    with session_of(tmp_path, daemon(script, 'ready_text = "up"\nsignal = "SIGINT"')) as session:
        assert session.collect().diagnostics == ("written on exit",)
        assert is_gone(tmp_path)
    assert (tmp_path / "out/daemon.log").read_text() == "up\n"


def test_a_stop_command_takes_the_place_of_the_signal(tmp_path):
    script = "trap 'exit 9' TERM; touch up; until [ -e stop ]; do sleep 0.05; done; echo asked"
    keys = 'ready_command = ["test", "-e", "up"]\nstop = ["touch", "stop"]'
    with session_of(tmp_path, daemon(script, keys)) as session:
        session.collect()
    assert (tmp_path / "out/daemon.log").read_text() == "asked\n"


def test_a_workload_reaches_the_port_that_the_daemon_was_ready_on(tmp_path):
    serve = "exec ${python} -m http.server --bind 127.0.0.1 ${free_port.web}"
    body = 'replace = { port = "${free_port.web}" }\n' + daemon(serve, 'ready_port = "${free_port.web}"')
    with session_of(tmp_path, body) as session:
        launch(session, tmp_path, f"bash -c ': < /dev/tcp/127.0.0.1/{session.replacements['port']}'")
        session.collect()


@pytest.mark.parametrize(
    ("script", "keys", "said"),
    [
        ("echo no config; exit 3", 'ready_text = "up"', "exited 3 before it was ready"),
        (IDLE, 'ready_text = "up"\nready_seconds = 0.5', "not ready within 0.5 s: it did not print `up`"),
        (IDLE, 'ready_port = "${free_port.x}"\nready_seconds = 0.5', "nothing listens on port"),
        (IDLE, 'ready_command = ["false"]\nready_seconds = 0.5', "`false` exits 1"),
    ],
)
def test_a_daemon_that_never_gets_ready_is_one_error(tmp_path, script, keys, said):
    with pytest.raises(TracerFault) as raised, session_of(tmp_path, daemon(script, keys)):
        pytest.fail("the session began")
    assert said in raised.value.cause
    assert raised.value.next_step in ("no config", "(no output)", "Terminated")
    assert is_gone(tmp_path)


@pytest.mark.parametrize(
    ("trap", "seconds", "said"),
    [("", 0.2, "did not stop within 0.2 s"), ("exit 4", 60, "exited 4 as it stopped")],
)
def test_a_daemon_that_stops_badly_is_an_error(tmp_path, trap, seconds, said):
    body = daemon(f"trap '{trap}' TERM; echo up; {IDLE}", f'ready_text = "up"\nstop_seconds = {seconds}')
    with session_of(tmp_path, body) as session, pytest.raises(TracerFault, match=said):
        session.collect()
    assert is_gone(tmp_path)


def time_out(session):
    raise TimeoutError


@pytest.mark.parametrize("then", [lambda session: session.collect(), time_out])
def test_a_daemon_that_died_is_the_error_whatever_else_failed(tmp_path, then):
    def run():
        with session_of(tmp_path, daemon(f"echo up; {IDLE}")) as session:
            session.daemon._tree.send_signal(signal.SIGKILL)
            session.daemon._tree.wait(60)
            then(session)

    with pytest.raises(TracerFault, match="mine's daemon exited -9 during the run"):
        run()


@pytest.mark.parametrize("error", [KeyboardInterrupt, ValueError])
def test_a_daemon_is_stopped_when_the_run_is_given_up(tmp_path, error):
    with pytest.raises(error), session_of(tmp_path, daemon(f"echo up; {IDLE}")):
        raise error
    assert is_gone(tmp_path)


def test_attaching_comes_before_the_workloads_first_instruction(tmp_path):
    note = "echo ${pid} $(tr -d '\\0' < /proc/${pid}/cmdline | grep -c the-workload)"
    follow = f"{note} > ${{here}}/followed; echo up; while [ -e /proc/${{pid}} ]; do sleep 0.05; done"
    body = f"attach = {json.dumps(['sh', '-c', note + ' > ${here}/attached'])}\n{daemon(follow)}"
    with session_of(tmp_path, body) as session:
        own, *seen = launch(session, tmp_path, "echo $$; cat attached followed # the-workload").splitlines()
        session.collect()
    assert seen == [f"{own} 0"] * 2


def test_the_workload_never_runs_if_attaching_fails(tmp_path):
    body = 'attach = ["sh", "-c", "echo denied; exit 1"]'
    with session_of(tmp_path, body) as session, pytest.raises(TracerFault, match="exited 1:\ndenied"):
        launch(session, tmp_path, "touch ran")
    assert not (tmp_path / "ran").exists()


SETTINGS = """
    wrap = ["env", "WRAP=file"]
    setup = [["sh", "-c", "printf file >> ${dir}/config"]]
    files = { "${dir}/config" = "template" }
    env = { A = "file", B = "${var.v}" }
    vars = { v = "file" }
    [cases.go-net-http]
    wrap = ["env", "WRAP=case"]
    setup = [["sh", "-c", "printf +case >> ${dir}/config"]]
    env = { A = "case" }
    [cases.go-net-http.runs.cgo]
    vars = { v = "${run}" }
"""


@pytest.mark.parametrize(
    ("case", "run", "printed"),
    [
        ("node-fetch", "main", "file file file https file:file"),
        ("go-net-http", "library-h1", "case case file https file:file+case"),
        ("go-net-http", "cgo", "case case cgo https cgo:file+case"),
    ],
)
def test_settings_of_the_file_the_case_and_the_run(tmp_path, case, run, printed):
    (tmp_path / "template").write_text("${scheme} ${var.v}:")
    with session_of(tmp_path, SETTINGS, case, run) as session:
        assert launch(session, tmp_path, "echo $WRAP $A $B $(cat out/config)").strip() == printed


def test_files_stay_in_the_runs_folders(tmp_path):
    (tmp_path / "template").write_text("")
    body = 'files = { "${dir}/../elsewhere" = "template" }'
    with pytest.raises(InputError, match="would write"), session_of(tmp_path, body):
        pytest.fail("the session began")


@pytest.mark.parametrize(
    ("damage", "said"),
    [
        ("rm out/evidence.json", "No such file"),
        ("echo '{\"version\": 2}' > out/evidence.json", "has format 2, of a newer tracerig"),
        ("""printf '{"version": 1, "roots": ["\\377"]}' > out/evidence.json""", r"evidence\.schema\.json"),
    ],
    ids=["absent", "newer", "not UTF-8"],
)
def test_evidence_that_cannot_be_read_is_an_error(tmp_path, damage, said):
    with session_of(tmp_path, "") as session:
        launch(session, tmp_path, damage)
        with pytest.raises(TracerFault, match=said):
            session.collect()
