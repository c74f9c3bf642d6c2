"""Ctrl-C at each step of `tracerig check` leaves a report, and no process, file or half-built entry."""

import contextlib
import json
import os
import shutil
import signal
import socket
import subprocess
import time
import uuid

import filelock
import psutil
import pytest

from tests.suite.helpers import TRACERIG, results, tracerig, write_case
from tracerig.report import files
from tracerig.suite import Options, find_cases
from tracerig.suite import check as run_cases


@pytest.fixture
def doorbell():
    """`.ring` is Python that says it has been reached and then stays; `.wait()` returns then."""

    class Doorbell:
        address = f"/tmp/tracerig-test-{uuid.uuid4().hex}"
        ring = f"import socket, time; socket.socket(socket.AF_UNIX).connect({address!r}); time.sleep(600)"

        def wait(self):
            listener.accept()[0].close()

    with socket.socket(socket.AF_UNIX) as listener:
        listener.bind(Doorbell.address)
        listener.listen()
        yield Doorbell()
        os.unlink(Doorbell.address)


@contextlib.contextmanager
def interrupted(tmp_path, *arguments, number=signal.SIGINT, again=False, **env):
    """The signal is sent when the block ends and, with `again`, over and over until the last line."""
    (scratch := tmp_path / "tmp").mkdir()
    argv = [*TRACERIG, "check", *arguments, "--out", tmp_path / "out"]
    env = os.environ | {"TMPDIR": str(scratch), **env}
    with (
        (tmp_path / "output").open("w") as output,
        subprocess.Popen(argv, env=env, stdout=output, stderr=subprocess.PIPE, text=True) as check,
    ):
        try:
            yield check
            tree = psutil.Process(check.pid).children(recursive=True)
            check.send_signal(number)
            while again and check.poll() is None and "interrupted" not in (tmp_path / "output").read_text():
                check.send_signal(number)
                with contextlib.suppress(subprocess.TimeoutExpired):
                    check.wait(0.002)
            complaints = check.communicate(timeout=120)[1]
        finally:
            check.kill()
    assert "then interrupted" in (tmp_path / "output").read_text(), complaints
    # The last of many signals may find it on its way out.
    assert again or (check.returncode, "Traceback" in complaints) == (130, False), complaints
    assert json.loads((tmp_path / "out/results.json").read_text())["interrupted"]
    assert [process for process in tree if process.is_running()] == []
    assert list(scratch.iterdir()) == []


@pytest.mark.parametrize(
    ("number", "again"),
    [(signal.SIGINT, False), (signal.SIGTERM, False), (signal.SIGHUP, False), (signal.SIGINT, True)],
    ids=["SIGINT", "SIGTERM", "SIGHUP", "again-and-again"],
)
def test_during_a_run(tmp_path, doorbell, number, again):
    cases = [write_case(tmp_path), write_case(tmp_path, "stuck", 'bystander = "plain"', doorbell.ring)]
    with interrupted(tmp_path, *cases, number=number, again=again):
        doorbell.wait()
    assert [(each["case"], each["verdict"]) for each in results(tmp_path / "out")] == [("small", "pass")]
    done = tracerig("check", "stuck", "--recheck", tmp_path / "out", "--out", tmp_path / "again")
    assert (done.returncode, "the run was interrupted" in done.stdout) == (2, True)


def test_the_reports_hold_what_has_finished_even_after_sigkill(tmp_path, doorbell):
    cases = [write_case(tmp_path), write_case(tmp_path, "stuck", 'bystander = "plain"', doorbell.ring)]
    argv = [*TRACERIG, "check", *cases, "--out", tmp_path / "out"]
    with subprocess.Popen(argv, env=os.environ | {"TMPDIR": str(tmp_path)}) as killed:
        try:
            doorbell.wait()
            tree = psutil.Process(killed.pid).children(recursive=True)
            # They are written while the next case begins.
            for _ in range(600):
                if "1 passed" in (tmp_path / "out/summary.md").read_text():
                    break
                time.sleep(0.1)
        finally:
            killed.kill()
    _, left = psutil.wait_procs(tree, timeout=60)
    assert [process for process in left if process.status() != psutil.STATUS_ZOMBIE] == []
    assert [(each["case"], each["verdict"]) for each in results(tmp_path / "out")] == [("small", "pass")]
    assert "1 passed, then interrupted" in (tmp_path / "out/summary.md").read_text()


def interrupt_once(monkeypatch, module, name, when):
    """Ctrl-C at the first call of `module.name` whose first argument meets `when`."""
    real = getattr(module, name)

    def interrupting(first, *arguments, **options):
        if when(first):
            monkeypatch.setattr(module, name, real)
            raise KeyboardInterrupt
        return real(first, *arguments, **options)

    monkeypatch.setattr(module, name, interrupting)


def test_while_the_reports_are_written(tmp_path, monkeypatch):
    interrupt_once(monkeypatch, files, "page", lambda results: results.results)
    try:
        run_cases(find_cases([str(write_case(tmp_path))]), Options(out=tmp_path / "out"))
    except KeyboardInterrupt:
        pytest.fail("the reports were left half written")
    assert "## tracerig: 1 passed\n" in (tmp_path / "out/summary.md").read_text()


def test_while_an_earlier_run_is_cleared_away(tmp_path, monkeypatch):
    case, out = write_case(tmp_path), tmp_path / "out"
    assert tracerig("check", case, "--out", out).returncode == 0
    interrupt_once(monkeypatch, shutil, "rmtree", lambda path: str(path).startswith(str(out)))
    assert run_cases(find_cases([str(case)]), Options(out=out)).interrupted
    done = tracerig("check", "--recheck", out, "--out", tmp_path / "again")
    assert (done.returncode, "the run was interrupted" in done.stdout) == (2, True)


def with_build(tmp_path, name, compiler):
    """A case whose build runs `compiler`, a line of Python."""
    case = write_case(tmp_path, name, 'probe = "slow"')
    (case / "slow.c").write_text("int main(void) { return 0; }\n")
    (case / "build.toml").write_text('[slow]\nkind = "cc"\nsources = ["slow.c"]\n')
    (cc := tmp_path / "cc").write_text(
        f"#!/usr/bin/env python3\nimport sys\nif '--version' not in sys.argv:\n    {compiler}\n"
    )
    cc.chmod(0o755)
    return case, {"CC": str(cc), "TRACERIG_CACHE": str(tmp_path / "cache")}


def test_during_a_build_that_a_second_job_waits_for(tmp_path, doorbell):
    compiler = f"import tempfile; tempfile.mkdtemp(); {doorbell.ring}"
    first, env = with_build(tmp_path, "first", compiler)
    second, _ = with_build(tmp_path, "second", compiler)
    with interrupted(tmp_path, first, second, "--jobs=2", **env):
        doorbell.wait()
    assert [path for path in (tmp_path / "cache/builds").iterdir() if path.is_dir()] == []
    done = tracerig("check", "--recheck", tmp_path / "out", "--out", tmp_path / "again")
    assert {each["detail"].split(".")[0] for each in results(tmp_path / "again")} == {
        "the run was interrupted"
    }
    assert done.returncode == 2


def test_while_another_process_builds(tmp_path):
    case, env = with_build(tmp_path, "case", "sys.exit(1)")
    tracerig("check", case, "--out", tmp_path / "failed", env=os.environ | env)
    (log,) = (tmp_path / "cache/builds").glob("*.log")
    with filelock.FileLock(log.with_suffix(".lock")), interrupted(tmp_path, case, **env) as check:
        assert "waiting for another build" in check.stderr.readline()


def test_a_version_that_was_cut_short_is_not_remembered(tmp_path, doorbell):
    case = write_case(tmp_path, extra='probe = "mine"')
    (case / "build.toml").write_text('[mine]\nkind = "program"\nsetting = "MINE"\n')
    (mine := tmp_path / "mine").write_text(f"#!/usr/bin/env python3\n{doorbell.ring}\n")
    mine.chmod(0o755)
    with interrupted(tmp_path, case, MINE=str(mine), TRACERIG_CACHE=str(tmp_path / "cache")):
        doorbell.wait()
    assert list(tmp_path.glob("cache/facts/*")) == []
