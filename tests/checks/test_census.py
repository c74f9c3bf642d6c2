"""`process` against made-up censuses, for what is hard to bring about in a real run."""

import pytest
from msgspec.structs import replace

from tests.checks.census import COMMAND, KEEPER, process, ran, watched_run
from tests.checks.helpers import PID, TOOL_PID, action, changing, claiming, fails, passes, where, without
from tracerig.checks import judge
from tracerig.checks.processes.spelling import names_program, same_arguments
from tracerig.model.census import Arguments, Exec, File
from tracerig.model.evidence import Action, Program
from tracerig.model.ledger import Owner


def counted(subject, **fields):
    return replace(subject, census=replace(subject.census, **fields))


def with_processes(subject, *more):
    return counted(subject, processes=(*subject.census.processes, *more))


def showing(subject, pid, executable, *argv, parent_pid=None, **more):
    program = Program(executable=executable, argv=argv, parent_pid=parent_pid)
    shown = Action(id=f"exec-{len(subject.evidence.actions)}", kind="process.exec", pid=pid, program=program)
    return claiming(subject, actions=[*subject.evidence.actions, replace(shown, **more)])


def programmed(subject, name, **fields):
    return changing(subject, name, program=replace(action(subject, name).program, **fields))


def unlisted(subject, **fields):
    return counted(subject, processes=(), gap="the kernel refused", **fields)


def test_every_finding_is_listed():
    subject = programmed(watched_run(), "tool", argv=("sh",), parent_pid=7, exit_code=1)
    subject = showing(with_processes(subject, process(4200, 1, ran("/bin/ls", "ls"))), 9, "/bin/id")
    check = fails(changing(subject, "sent0", pid=TOOL_PID), "process", "is invented", "stands for `ls`")
    fields = sorted(each.field or "" for each in check.findings)
    assert fields == ["", "", "arguments", "exit status", "parent pid", "pid"]


def test_what_is_left_out_is_listed_and_passes():
    subject = changing(watched_run(), "tool", program=Program(executable="/bin/sh"), start_ns=None, pid=None)
    subject = claiming(subject, rows=[replace(row, pid=None) for row in subject.evidence.rows])
    [check] = judge(changing(changing(subject, "sent0", pid=None), "agent", pid=None), ["process"])
    assert check.verdict == "pass"
    assert set(check.not_reported) == {
        *("arguments", "parent pid", "exit status", "times of a process"),
        *(f"pid of {each}" for each in ("a process", "a row", "an HTTP message", "an agent")),
    }


def test_a_wrapper_s_processes_are_optional_but_must_be_right():
    subject = with_processes(watched_run(), process(4200, 0, ran("/bin/uname", "uname")))
    passes(subject, "process")
    passes(showing(subject, 4200, "/bin/uname", "uname"), "process")
    fails(showing(subject, 4200, "/bin/uname", "uname", "-a"), "process", "`arguments`")


def test_a_helper_inside_the_workload_is_optional_once_it_is_declared():
    helper, below = ran("/bin/collect-symbols", "collect"), ran("/bin/nm", "nm", time_ns=1200)
    helper = replace(helper, name="collect-symbols", time_ns=1100)
    subject = with_processes(watched_run(), process(4200, 1, helper), process(4201, 3, below, start_ns=1150))
    assert len(fails(subject, "process").findings) == 2
    passes(counted(subject, helper_names=("collect-symbols-2",)), "process")
    fails(without(counted(subject, helper_names=("collect-symbols",)), "tool"), "process", "`sh`")


def test_a_daemon_and_what_it_starts_are_not_invented():
    subject = showing(showing(watched_run(), 300, "/bin/daemon"), 301, "/bin/worker", parent_pid=300)
    assert len(fails(subject, "process").findings) == 2
    passes(counted(subject, helper_pids=(300,)), "process")


def test_a_program_that_no_tracer_could_have_seen_is_optional():
    killed = process(4200, 1, ran("/bin/ls", "ls", ran=False), exit_code=-9)
    late = process(4201, 1, ran("/bin/ls", "ls", time_ns=2500), end_ns=2600)
    passes(with_processes(watched_run(), killed, late), "process")


def test_a_failed_attempt_is_no_invention():
    passes(showing(watched_run(), TOOL_PID, "/usr/local/bin/sh", "sh", status="error"), "process")
    fails(showing(watched_run(), TOOL_PID, "/usr/local/bin/sh", "sh"), "process", "ran no such program")
    fails(showing(watched_run(), 9, "/usr/local/bin/sh", status="error"), "process", "no process of the run")


def test_a_tracer_that_attached_may_show_the_held_process():
    subject = showing(watched_run(), KEEPER + 1, "/bin/python", "python", "keeper")
    fails(subject, "process", "invented")
    passes(counted(subject, held=("python", "keeper")), "process")


def test_a_pid_that_is_used_again():
    subject = with_processes(watched_run(), process(TOOL_PID, 1, ran("/bin/ls", "ls")))
    fails(subject, "process", "`ls`")
    passes(showing(subject, TOOL_PID, "/bin/ls", "ls"), "process")


def test_only_an_orphan_may_have_its_grandparent_for_a_parent():
    for end_ns, verdict in (1800, fails), (1950, passes):
        subject = with_processes(watched_run(), process(4200, 2, ran("/bin/ls", "ls"), end_ns=end_ns))
        verdict(showing(subject, 4200, "/bin/ls", parent_pid=PID), "process")


def test_an_agent_may_be_the_caller_s_launcher():
    passes(changing(watched_run(), "agent", pid=KEEPER + 1), "process")
    fails(changing(watched_run(), "agent", pid=TOOL_PID), "process", "neither the caller")


def test_a_privileged_program_hides_the_processes():
    subject = showing(with_processes(watched_run(), process(4200, 1)), 4200, "/bin/sudo")
    subject = showing(subject, 4201, "/bin/id")
    fails(subject, "process", "invented")
    hidden = counted(subject, files={"/bin/sudo": File("/bin/sudo", privileged=True)})
    assert "Not judged: which processes ran" in passes(hidden, "process")


def test_a_relay_may_have_the_bytes_and_the_workload_the_call():
    subject = where(counted(watched_run(relayed=True), helper_pids=(300,)), owners=(Owner(300, "/relay"),))
    subject = claiming(subject, rows=[replace(row, pid=300) for row in subject.evidence.rows])
    assert "Not judged: who made 1 call" in passes(subject, "process")
    fails(changing(subject, "call0", pid=9), "process", "no process of the run")
    assert judge(unlisted(subject), ["process"])[0].verdict == "not judged"
    told = replace(subject, stdout=b"pid=%d\n" % PID + subject.stdout)
    assert "Not judged" not in passes(told, "process")
    fails(changing(told, "sent0", pid=TOOL_PID), "process", "held its socket")


def test_with_no_list_the_command_and_the_sockets_are_still_judged():
    subject = unlisted(watched_run(), command_pid=PID)
    assert "because the kernel refused" in passes(showing(subject, 9, "/bin/id"), "process")
    fails(programmed(subject, "exec", argv=COMMAND[:1]), "process", "`arguments`")
    fails(programmed(subject, "exec", exit_code=1), "process", "`exit status`")
    fails(changing(subject, "received0", pid=TOOL_PID), "process", "held its socket")
    fails(changing(subject, "agent", pid=9), "process", "neither the caller")
    again = replace(action(subject, "tool"), id="again")
    fails(claiming(subject, actions=[*subject.evidence.actions, again]), "process", "a second time")


SCRIPT = Arguments(("/opt/run.sh", "a"), script=True)
KEYED = Arguments(("curl", "Bearer ************ x"))


@pytest.mark.parametrize(
    ("truth", "claimed", "right"),
    [
        (SCRIPT, ["run.sh", "a"], True),
        (SCRIPT, ["/bin/sh", "-e", "/opt/run.sh", "a"], True),
        (SCRIPT, ["/bin/sh", "a"], False),
        (Arguments(("ls", "a")), ["sh", "ls", "a"], False),
        (Arguments(("ls", "a", "b")), ["ls", "a b"], False),
        (Arguments(("ls", "a", "")), ["ls", "a"], False),
        (Arguments(("ls", "--token=abc", "z")), ["ls", "--token=[REDACTED]", "z"], True),
        (Arguments(("ls", "--token=abc")), ["ls", "--other=***"], False),
        (Arguments(("ls", "abcdef")), ["ls", "abc…"], True),
        (Arguments(("ls", "abcdef")), ["ls", "abc"], False),
        (Arguments(("ls", "a\ufffdb")), ["ls", "a\\xffb"], True),
        (KEYED, ["curl", "Bearer hidden x"], True),
        (KEYED, ["curl", "Bearer ***"], True),
        (KEYED, ["curl", "Basic *** x"], False),
        (Arguments(some=("a", "b"), size=7), ["ls", "a", "b"], True),
        (Arguments(some=("a", "b"), size=7), ["ls", "b", "a"], False),
        (Arguments(size=7), ["ls", "a"], False),
    ],
)
def test_arguments(truth, claimed, right):
    assert same_arguments(claimed, truth) == right


@pytest.mark.parametrize(
    ("name", "claimed", "right"),
    [
        ("sh", "/usr/bin/dash", True),
        ("sh", "/bin/sh", True),
        ("sh", "./sh", True),
        ("sh", "/opt/sh", False),
        ("sh", "/usr/bin/bash", False),
        ("dash", "/nowhere/dash", False),
        ("run.sh", "/opt/run.sh", True),
        ("run.sh", "/bin/sh", True),
        ("other.sh", "/opt/run.sh", False),
    ],
)
def test_the_names_of_a_program(name, claimed, right):
    files = {
        "/bin/sh": File("/usr/bin/dash"),
        "/opt/sh": File("/usr/bin/bash"),
        "/opt/run.sh": File("/opt/run.sh", script=True),
    }
    assert names_program(claimed, Exec(time_ns=0, name=name, executable="/usr/bin/dash"), files) == right
