import gc
import os
import sqlite3
import stat
import subprocess
import sys
from concurrent.futures import ThreadPoolExecutor
from contextlib import closing
from pathlib import Path
from unittest.mock import Mock

import pytest

from tests.recorder.helpers import ScriptedEngine, request
from tracerig.errors import InputError
from tracerig.recorder import open_trace

KILLED_MIDWAY = """
import os, pathlib, sys
from tests.recorder.helpers import ScriptedEngine, request
engine = ScriptedEngine(pathlib.Path(sys.argv[1]))
engine.call(text="kept")
engine.write(engine.open(), request())
engine.writer.commit()
os.kill(os.getpid(), 9)
"""
UNTIL_TOLD = """
import pathlib, sys
from tests.recorder.helpers import ScriptedEngine
with ScriptedEngine(pathlib.Path(sys.argv[1])) as engine:
    for _ in range(50):
        engine.call(text="early")
    engine.writer.commit()
    print(flush=True)
    sys.stdin.read()
    for _ in range(50):
        engine.call(text="late")
"""
# Root may write anywhere, so it gives that up once all is loaded.
READ_AS_A_USER = """
import ctypes, shutil, sys, tempfile
from tracerig.recorder import open_trace
header, none = (ctypes.c_uint32 * 2)(0x20080522, 0), (ctypes.c_uint32 * 6)()
assert ctypes.CDLL(None).capset(header, none) == 0
with open_trace(sys.argv[1]) as trace:
    print(trace.state, next(trace.calls()).text)
"""


def python(script, path):
    root = Path(__file__).parents[2]
    return subprocess.run([sys.executable, "-c", script, path], cwd=root, capture_output=True, text=True)


def record(path):
    with ScriptedEngine(path) as engine:
        engine.call(text="kept")


def test_a_finished_trace_is_one_private_file(path):
    umask = os.umask(0)
    try:
        with ScriptedEngine(path) as engine:
            engine.call()
            modes = {stat.S_IMODE(file.stat().st_mode) for file in path.parent.iterdir()}
    finally:
        os.umask(umask)
    open_trace(path).close()
    assert modes == {0o600}
    assert list(path.parent.iterdir()) == [path]


def test_it_can_be_read_during_the_run(path):
    with ScriptedEngine(path) as engine:
        engine.call()
        engine.writer.commit()
        with open_trace(path) as trace:
            engine.write(engine.open(), request())
            engine.writer.commit()
            assert (trace.state, trace.health, len(list(trace.calls()))) == ("running", "clean", 1)
    assert engine.writer.failure is None


def test_opening_it_again_does_not_break_a_reader_of_a_running_trace(path):
    command = [sys.executable, "-c", UNTIL_TOLD, path]
    pipes = {"stdin": subprocess.PIPE, "stdout": subprocess.PIPE}
    with subprocess.Popen(command, cwd=Path(__file__).parents[2], **pipes) as writer:
        writer.stdout.readline()
        with open_trace(path) as first:
            open_trace(path).close()
            with pytest.raises(InputError, match="another tracerig is writing"):
                record(path)
            writer.communicate()
            assert [call.text for call in first.calls()] == ["early"] * 50
    with open_trace(path) as trace:
        assert (trace.state, len(list(trace.calls()))) == ("finished", 100)


def test_threads_can_share_a_trace_and_one_that_is_dropped_closes_itself(path):
    with ScriptedEngine(path) as engine:
        for number in range(40):
            engine.call(prompt=f"{number} " * 3000)
    descriptors = len(os.listdir("/proc/self/fd"))
    trace = open_trace(path)

    def prompts(trace):
        return [trace.request(call).messages[0].text for call in trace.calls()]

    with ThreadPoolExecutor(8) as pool:
        assert list(pool.map(prompts, [trace] * 16)) == [[f"{n} " * 3000 for n in range(40)]] * 16
    del trace
    gc.collect()
    assert len(os.listdir("/proc/self/fd")) <= descriptors


def test_a_killed_writer_leaves_all_that_it_committed(path):
    assert python(KILLED_MIDWAY, path).returncode == -9
    with open_trace(path) as trace:
        assert (trace.state, trace.health) == ("incomplete", "degraded")
        assert [(call.status, call.text) for call in trace.calls()] == [
            ("success", "kept"),
            ("incomplete", ""),
        ]


def test_parted_from_its_log_it_is_still_marked_incomplete(path):
    python(KILLED_MIDWAY, path)
    with open_trace(path.rename(path.with_name("alone.db"))) as trace:
        assert (trace.state, trace.health) == ("incomplete", "degraded")
        assert "alone.db-wal" in trace.diagnostics[-1].message


def test_after_a_quiet_moment_the_file_needs_no_log(path, monkeypatch):
    monkeypatch.setattr("tracerig.tracefile.writer._COMMIT_SECONDS", 0)
    monkeypatch.setattr("tracerig.tracefile.writer._CHECKPOINT_SECONDS", 0)
    with ScriptedEngine(path) as engine:
        engine.call(text="kept")
        subprocess.run(["cp", path, copy := path.with_name("copy.db")], check=True)
    with open_trace(copy) as trace:
        assert (trace.state, [call.text for call in trace.calls()]) == ("incomplete", ["kept"])


@pytest.mark.parametrize("how", ["finished", "killed", "killed, and the index removed"])
def test_it_opens_in_a_read_only_folder(path, how):
    record(path) if how == "finished" else python(KILLED_MIDWAY, path)
    if "index" in how:
        Path(f"{path}-shm").unlink()
    for each in [*path.parent.iterdir(), path.parent]:
        each.chmod(0o500)
    result = python(READ_AS_A_USER, path)
    path.parent.chmod(0o700)
    assert result.stdout == f"{'finished' if how == 'finished' else 'incomplete'} kept\n", result.stderr


def test_a_trace_or_an_empty_file_is_replaced(path):
    path.touch(0o644)
    python(KILLED_MIDWAY, path)
    record(path)
    with open_trace(path) as trace:
        assert (trace.state, len(list(trace.calls()))) == ("finished", 1)
    assert list(path.parent.iterdir()) == [path]


def other_database(path):
    with closing(sqlite3.connect(path)) as db:
        db.execute("CREATE TABLE precious (x)")


def newer_trace(path):
    record(path)
    with closing(sqlite3.connect(path)) as db:
        db.execute("PRAGMA user_version = 3")


@pytest.mark.parametrize(
    ("make", "message"),
    [
        (lambda path: path.write_text("notes"), "not a trace"),
        (other_database, "not a trace"),
        (newer_trace, "format 3"),
    ],
)
def test_any_other_file_is_refused_and_left_alone(path, make, message):
    make(path)
    before = path.read_bytes()
    for use in (record, open_trace):
        with pytest.raises(InputError, match=message):
            use(path)
    assert path.read_bytes() == before


@pytest.mark.parametrize("make", [os.mkfifo, os.mkdir])
def test_what_is_not_a_file_is_refused(path, make):
    make(path)
    for use in (record, open_trace):
        with pytest.raises(InputError, match="not a trace"):
            use(path)


@pytest.mark.parametrize("error", [sqlite3.OperationalError("disk is full"), MemoryError()])
def test_once_writing_has_failed_a_reader_is_told_while_the_command_runs_on(path, monkeypatch, error):
    with ScriptedEngine(path) as engine:
        engine.call()
        engine.writer.commit()
        monkeypatch.setattr("tracerig.tracefile.writer.groupby", Mock(side_effect=error))
        engine.call()
        engine.writer.commit()
        with open_trace(path) as trace:
            assert (trace.state, trace.health, len(list(trace.calls()))) == ("incomplete", "degraded", 1)
        with pytest.raises(InputError, match="another tracerig is writing"):
            record(path)
    assert engine.writer.failure


def test_a_trace_that_is_being_written_is_not_replaced(path):
    with ScriptedEngine(path), pytest.raises(InputError, match="another tracerig is writing"):
        record(path)


def test_a_missing_folder_and_a_damaged_trace_are_named(path):
    with pytest.raises(InputError, match=r"cannot create the trace .*No such file"):
        record(path / "t.db")
    record(path)
    os.truncate(path, 5000)
    with pytest.raises(InputError, match="is damaged"):
        open_trace(path)


def test_odd_characters_in_the_path(tmp_path):
    record(path := tmp_path / "a b?mode=rw#%41 추적.db")
    with open_trace(path) as trace:
        assert next(trace.calls()).text == "kept"
