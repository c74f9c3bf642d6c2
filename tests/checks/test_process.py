import pytest
from msgspec.structs import replace

from tests.checks.helpers import (
    PID,
    TOOL_PID,
    call,
    changing,
    claiming,
    fails,
    passes,
    run,
    tool_turn,
    where,
    without,
)
from tracerig.model.evidence import Program
from tracerig.model.ledger import Owner


def printing(subject, line):
    return replace(subject, stdout=line + subject.stdout)


def moving(subject, number, pid):
    for kind in "call", "request", "response", "sent", "received":
        subject = changing(subject, f"{kind}{number}", pid=pid)
    rows = [replace(row, pid=pid) if row.stream == f"s{number}" else row for row in subject.evidence.rows]
    return claiming(subject, rows=rows)


@pytest.mark.parametrize("name", ["call0", "request0", "response0"])
def test_a_call_on_another_process(name):
    fails(changing(run(), name, pid=TOOL_PID), "process", f"made by pid {PID}", str(TOOL_PID))


def test_a_call_on_no_process():
    fails(moving(run(), 0, None), "process")


def test_two_callers_may_not_trade_calls():
    subject = where(run([call(0)], [call(1, "Say more")]), 1, owners=(Owner(TOOL_PID, "/bin/sh"),))
    passes(moving(subject, 1, TOOL_PID), "process")
    fails(moving(subject, 0, TOOL_PID), "process")


def test_the_workload_s_word_counts_only_when_the_socket_shows_nothing():
    unseen = where(run(), owners=())
    fails(unseen, "process", "nothing shows who made")
    fails(printing(unseen, b"ppid=%d\n" % PID), "process", "nothing shows who made")
    fails(printing(unseen, b"pid=7\n"), "process", "made by pid 7")
    assert "the workload reports" in passes(printing(unseen, b"pid=%d\n" % PID), "process")
    fails(printing(where(run(), owners=(Owner(7, "/a"),)), b"pid=%d\n" % PID), "process", "made by pid 7")


def test_a_relay_s_socket_is_not_the_truth():
    relayed = where(run(relayed=True), owners=(Owner(7, "/relay"),))
    fails(relayed, "process", "nothing shows who made")
    passes(printing(relayed, b"pid=%d\n" % PID), "process")


def test_the_caller_s_exec():
    fails(without(run(), "exec", "tool"), "process", "no process.exec")
    fails(changing(run(), "exec", program=None), "process", f"no process.exec has the pid {PID}")
    fails(changing(run(), "exec", pid=7), "process", f"no process.exec has the pid {PID}")
    passes(changing(run(forked=True), "exec", pid=7), "process")


def test_the_agent():
    fails(without(run(), "agent"), "process", "no agent.invocation")
    unlinked = claiming(changing(run(), "agent", kind="agent.identity"), links=[])
    passes(unlinked, "process")
    fails(changing(unlinked, "agent", pid=7), "process", "under no agent")


def test_a_tool_and_both_its_calls_are_under_one_agent():
    subject = run(tool_turn(), tool_exec="echo ran")
    passes(subject, "process")
    fails(without(subject, "tool"), "process", "`echo ran`")
    for child in "tool", "call0", "call1":
        links = [
            replace(each, parent="exec") if each.child == child else each for each in subject.evidence.links
        ]
        fails(claiming(subject, links=links), "process", "not under one agent")


def test_a_prompt_that_names_the_command_is_not_the_tool():
    subject = run(tool_turn(), tool_exec="echo ran")
    prompted = changing(subject, "exec", program=Program(executable="/usr/bin/agent", argv=("Run echo ran",)))
    fails(without(prompted, "tool"), "process", "`echo ran`")
