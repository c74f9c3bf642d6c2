import os
import sys

import pytest

from tracerig.model.census import Launch
from tracerig.process import Tree, witness
from tracerig.process.witness import Witness


def census_of(*command, wrap=()):
    with Tree([*wrap, *command], hold=True) as tree, Witness() as watching:
        watching.watch(Launch(pid=tree.pid, command=command, wrapped=bool(wrap)))
        tree.release()
        tree.wait(60)
        census = watching.census()
    if "refused" in (census.gap or ""):
        pytest.skip(census.gap)
    return census


def test_it_lists_every_program_however_short(tmp_path):
    script = f'for i in $(seq 200); do /bin/sh -c "echo \\$\\$ \\$PPID" >> {tmp_path}/pids; done'
    census = census_of("/bin/sh", "-c", script)
    listed = [
        f"{each.pid} {census.processes[each.parent].pid}"
        for each in census.processes[1:]
        if [program.name for program in each.execs] == ["sh"]
    ]
    assert listed == (tmp_path / "pids").read_text().splitlines()
    assert len(listed) == 200


def test_threads_are_no_processes_and_one_may_exec():
    code = "import os, threading; threading.Thread(target=os.execv, args=('/bin/true', ['true'])).start()"
    [process] = census_of(sys.executable, "-c", code).processes
    assert [each.executable for each in process.execs] == [
        *map(os.path.realpath, (sys.executable, "/bin/true"))
    ]


def test_a_first_thread_that_leaves_early_gives_no_false_status():
    code = (
        "import ctypes, os, threading;"
        "threading.Timer(0.1, os._exit, [3]).start(); ctypes.CDLL(None).pthread_exit(None)"
    )
    assert census_of(sys.executable, "-c", code).processes[0].exit_code in (None, 3)


def test_a_title_is_never_taken_for_arguments():
    title = "$0 = 'title'; select(undef, undef, undef, 0.01)"
    census = census_of("/bin/sh", "-c", 'for i in $(seq 20); do perl -e "$0" one; done', title)
    seen = [each.arguments.whole for p in census.processes for each in p.execs if each.name == "perl"]
    assert len(seen) == 20
    assert set(seen) <= {None, ("perl", "-e", title, "one")}


def test_the_command_is_found_behind_a_wrapper_and_in_front_of_its_like():
    command = ("/bin/sh", "-c", '"$@"; :', "outer", "/bin/sh", "-c", "sleep 0.3; :")
    census = census_of(*command, wrap=("/bin/sh", "-c", 'uname > /dev/null; "$@"; :', "wrapper"))
    [found] = [each for process in census.processes for each in process.execs if each.command]
    assert found.arguments.whole == command


def test_too_many_records_give_no_list_rather_than_a_short_one(monkeypatch):
    monkeypatch.setattr(witness, "_MOST_RECORDS", 20)
    census = census_of("/bin/sh", "-c", "for i in $(seq 20); do /bin/true; done")
    assert census.processes == ()
    assert "in greater number" in census.gap
