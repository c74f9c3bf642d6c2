"""`process` on a real run of an awkward tree under the built-in tracer, and on changes to what it saved."""

import json
import re
import shutil
import sys

import msgspec
import pytest
from msgspec.structs import replace

from tests.checks.helpers import changing, claiming, fails, passes, run, without
from tests.forbid import forbidding
from tests.suite.helpers import CLIENT, results, tracerig
from tracerig.checks import SABOTAGE, Subject, judge, sabotage
from tracerig.checks.failure import Findings
from tracerig.checks.processes.family import Family
from tracerig.checks.processes.fields import exit_code_of
from tracerig.checks.processes.programs import tie
from tracerig.checks.trial import Trial
from tracerig.model.census import Launch
from tracerig.model.evidence import Action, Evidence, Program
from tracerig.model.ledger import read_ledger
from tracerig.process import Tree
from tracerig.process.witness import Witness
from tracerig.suite.census import load_census, save_census
from tracerig.suite.draw import draw

SECOND = 10**9
TREE = r"""
cd "$0"
./script.sh 'two words' '' "$(printf 'a\nb')" "$(printf '\377')" --token hunter2 "Bearer $KEY"
./link 0.05
sh -c 'sleep 0.05; exit 3'
sh -c 'sleep 0.05; kill -9 $$'
env env sleep 0.05
perl -e '$0 = "a title"; select(undef, undef, undef, 0.05)'
(sleep 0.05 &) | cat
./missing 2> /dev/null
"$@"
exit 0
"""


def write_programs(folder):
    case = folder / "tree"
    case.mkdir()
    (case / "client.py").write_text(CLIENT)
    (case / "script.sh").write_text("#!/bin/sh -e\nsleep 0.05\n")
    (case / "script.sh").chmod(0o755)
    (case / "link").symlink_to("/bin/sleep")
    return case


def check(folder, *more, **options):
    case = write_programs(folder)
    command = ["/bin/sh", "-c", TREE, "${case_dir}", "${python}", "-I", "client.py"]
    (case / "case.toml").write_text(
        f'description = "A tree"\ntls = false\nbystander = "plain"\nenv = {{ KEY = "${{api_key}}" }}\n'
        f"command = {json.dumps([*command, '${base_url}', '${prompt}'])}\n"
    )
    done = tracerig("check", case, "--seed=1", "--out", folder / "out", *more, **options)
    assert done.returncode == 0, done.stdout
    [result] = results(folder / "out")
    return result, next(each for each in result["checks"] if each["name"] == "process")


@pytest.fixture(scope="module")
def saved(tmp_path_factory):
    check(folder := tmp_path_factory.mktemp("processes"))
    return folder / "out/builtin/tree/main"


@pytest.fixture(scope="module")
def subject(saved):
    drawn, census = draw(1, "tree", "main"), load_census(saved)
    if census.gap:
        pytest.skip(census.gap)
    return Subject(
        ledger=read_ledger(saved / "ledger.jsonl"),
        evidence=msgspec.json.decode((saved / "evidence.json").read_bytes(), type=Evidence),
        key=drawn.workload.key,
        marker=drawn.workload.marker,
        bystander_key=drawn.bystander.key,
        stdout=(saved / "stdout.log").read_bytes(),
        window=tuple(json.loads((saved.parent / "case.json").read_bytes())["runs"][0]["window"]),
        census=census,
    )


@pytest.fixture(scope="module")
def tied(subject):
    trial = Trial(subject)
    pairs = tie(trial, Family(trial), Findings())
    assert len(pairs) == len(trial.actions.of("process.exec")) >= 15
    return pairs


def programmed(subject, action, **fields):
    return changing(subject, action.id, program=replace(action.program, **fields))


def test_the_census_holds_no_key(saved, subject):
    assert subject.key.encode() not in (saved / "census.json").read_bytes()


def test_each_field_of_a_program_is_judged(subject, tied):
    family, changed = Family(Trial(subject)), set()

    def caught(field, damaged):
        [check] = judge(damaged, ["process"])
        assert check.verdict == "fail", (field, action)
        changed.add(field)

    for action, ran in tied:
        program, argv = action.program, action.program.argv
        strangers = {each.pid for each, _ in tied} - family.lineage(action.pid)
        other = max(strangers)
        caught("pid", changing(subject, action.id, pid=other))
        caught("parent_pid", programmed(subject, action, parent_pid=other))
        caught("parent_pid", programmed(subject, action, parent_pid=action.pid))
        caught("executable", programmed(subject, action, executable="/bin/ls"))
        caught("executable", programmed(subject, action, executable=program.executable + "x"))
        if ran.exec.arguments.whole:
            for wrong in (*argv[:-1], "x" + argv[-1]), (*argv, ""), argv[:-1] or ("x",):
                caught("argv", programmed(subject, action, argv=wrong))
        if ran.last and (code := exit_code_of(ran, family, subject)) is not None:
            caught("exit_code", programmed(subject, action, exit_code=code + 1))
            if code == 0:
                caught("status", changing(subject, action.id, status="error"))
        caught("start_ns", changing(subject, action.id, start_ns=ran.process.start_ns - SECOND // 50))
        caught("start_ns", changing(subject, action.id, start_ns=action.start_ns // 1000))
        caught("start_ns", changing(subject, action.id, start_ns=action.start_ns + 3 * SECOND, end_ns=None))
        caught("end_ns", changing(subject, action.id, end_ns=action.start_ns - SECOND // 50))
        caught("end_ns", changing(subject, action.id, end_ns=ran.process.end_ns + 3 * SECOND))
        caught("kind", changing(subject, action.id, kind="process.other"))
        caught("lost", without(subject, action.id))
        caught("doubled", claiming(subject, actions=[*subject.evidence.actions, replace(action, id="again")]))
    assert changed >= {*Program.__struct_fields__, "status"}


def test_the_pid_of_every_other_action_and_row_is_judged(subject, tied):
    evidence = subject.evidence
    sibling = next(action.pid for action, ran in tied if ran.exec.name == "perl")
    # A connection's pid is for the level `network`.
    others = [each for each in evidence.actions if each.kind not in ("process.exec", "net.connection")]
    assert len({each.kind for each in others}) == 5
    for pid in sibling, 1:
        for action in others:
            fails(changing(subject, action.id, pid=pid), "process", f"{action.kind} {action.id}")
        for row in evidence.rows:
            rows = [replace(each, pid=pid) if each is row else each for each in evidence.rows]
            fails(claiming(subject, rows=rows), "process", f"1 row on pid {pid}")


def test_two_programs_of_a_process_may_not_trade_times(subject, tied):
    pid = next(action.pid for action, ran in tied if ran.exec.name == "env")
    _, first, second = (action for action, _ in tied if action.pid == pid)
    traded = changing(subject, first.id, start_ns=second.start_ns, end_ns=second.end_ns)
    fails(changing(traded, second.id, start_ns=first.start_ns, end_ns=first.end_ns), "process")


def test_an_agent_s_times_are_judged(subject):
    [agent] = Trial(subject).actions.of("agent.invocation")
    fails(changing(subject, agent.id, start_ns=subject.window[0]), "process", "`start time`")
    fails(changing(subject, agent.id, end_ns=agent.end_ns + 3 * SECOND), "process", "`end time`")


def test_a_program_under_one_that_did_not_start_it(subject, tied):
    perl, cat = (next(action for action, ran in tied if ran.exec.name == name) for name in ("perl", "cat"))
    links = [
        replace(each, parent=perl.id) if each.child == cat.id else each for each in subject.evidence.links
    ]
    fails(claiming(subject, links=links), "process", "did not start")


def test_other_right_spellings_pass(subject, tied):
    for action, ran in tied:
        program = action.program
        if ran.exec.name == "script.sh":
            passes(programmed(subject, action, executable="./script.sh", argv=program.argv[2:]), "process")
        if ran.exec.name == "link":
            passes(programmed(subject, action, executable="./link"), "process")
        if program.exit_code == -9:
            passes(programmed(subject, action, exit_code=137), "process")
        passes(programmed(subject, action, parent_pid=ran.process.last_parent_pid), "process")
        passes(changing(subject, action.id, start_ns=action.start_ns // 10**6 * 10**6), "process")
        # As a tracer has it that tells of the exec, and not of the process.
        instant = changing(subject, action.id, end_ns=action.start_ns, status="success")
        passes(programmed(instant, action, exit_code=None), "process")
    assert {-9, 3} <= {action.program.exit_code for action, _ in tied}
    passes(claiming(subject, actions=subject.evidence.actions[::-1]), "process")


@pytest.mark.parametrize("kind", [kind for kind, each in SABOTAGE.items() if each.level == "process"])
def test_sabotage_is_caught(subject, kind):
    for seed in range(10):
        fails(sabotage(kind, subject, seed), "process")


def test_a_refused_witness_is_said_and_fails_nothing(tmp_path):
    result, process = check(tmp_path, wrap=lambda argv: forbidding("perf_event_open", argv))
    assert process["verdict"] == "pass"
    assert "Not judged: which processes ran" in process["detail"]
    assert "perf_event_paranoid" in result["notes"][0]


def test_a_relaying_tracer_with_helpers_inside_and_outside_its_trace(tmp_path, subject):
    """The built-in tracer stands in for one, between two shells that each run a program first."""
    own, helper = (
        [sys.executable, "-m", "tracerig"],
        ["/bin/sh", "-c", 'uname > /dev/null; exec "$@"', "helper"],
    )
    wrap = [*helper, *own, "trace", "-o", "${dir}/t.db", "--", *helper]
    collect = [*own, "export", "${dir}/t.db", "--format", "evidence", "-o", "${dir}/e.json"]
    (tmp_path / "tracer.toml").write_text(
        f'name = "helped"\nlevels = ["llm", "process"]\nrelays = true\nwrap = {json.dumps(wrap)}\n'
        f'[evidence]\nfile = "${{dir}}/e.json"\ncollect = {json.dumps(collect)}\n'
    )
    _, process = check(tmp_path, "--tracer", tmp_path / "tracer.toml")
    assert process["verdict"] == "pass"
    assert "who made 1 call" in process["detail"]
    assert "lost processes" not in process["detail"]


def read_strace(log):
    """Each call of execve, as it was made and whether or not it worked, with its process's exit status."""
    for pid, seconds, call in re.findall(r"^(\d+) +([\d.]+) (execve\(.*)", log, re.M):
        texts = (bytes.fromhex(each.replace("\\x", "")) for each in re.findall(r'"(.*?)"', call))
        path, *argv = (each.decode(errors="replace") for each in texts)
        failed = " = -1 " in call
        end = re.search(rf"^{pid} +([\d.]+) \+\+\+ (?:exited with (\d+)|killed by SIGKILL)", log, re.M)
        yield Action(
            id=f"{pid}-{seconds}",
            kind="process.exec",
            pid=int(pid),
            status="error" if failed else "success",
            program=Program(
                executable=path, argv=tuple(argv), exit_code=None if failed else int(end[2] or -9)
            ),
            start_ns=int(seconds.replace(".", "")) * 1000,
            end_ns=None if failed else int(end[1].replace(".", "")) * 1000,
        )


@pytest.mark.skipif(not shutil.which("strace"), reason="install strace")
def test_what_strace_sees_is_right(tmp_path, subject):
    """It shares nothing with the census or the built-in tracer, and names scripts and links another way."""
    command = ("/bin/sh", "-c", TREE, str(write_programs(tmp_path)), "true")
    # With a filter on the status, it never splits a call's line in two.
    options = ["-f", "-ttt", "-xx", "-s9999", "-etrace=execve", "-estatus=successful,failed"]
    with (
        Tree(["strace", *options, "-o", tmp_path / "log", *command], hold=True) as tree,
        Witness() as witness,
    ):
        witness.watch(Launch(pid=tree.pid, command=command, wrapped=True))
        tree.release()
        assert tree.wait(60) == 0
        evidence = Evidence(version=1, actions=tuple(read_strace((tmp_path / "log").read_text())))
        save_census(tmp_path, witness, evidence, subject.expect, draw(1, "tree", "main"))
    trial = Trial(replace(run(relayed=True), evidence=evidence, census=load_census(tmp_path)))
    family, findings = Family(trial), Findings()
    assert len(tie(trial, family, findings)) == len(family.needed) >= 14
    assert [each.detail for each in findings.wrong] == []
    assert any(each.status == "error" for each in evidence.actions)
