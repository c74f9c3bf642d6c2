"""`files`, `network` and `mcp`, on a real run of the official MCP SDK under the built-in tracer."""

import pytest
from msgspec.structs import replace

from tests.checks.helpers import fails, passes
from tracerig.checks import SABOTAGE, judge, sabotage
from tracerig.checks.damage.choosing import beside
from tracerig.model.evidence import File
from tracerig.model.result import DEFAULT_LEVELS


@pytest.fixture
def subject(effects_run):
    return effects_run


@pytest.mark.parametrize(
    "kind", [kind for kind, entry in SABOTAGE.items() if entry.level not in DEFAULT_LEVELS]
)
def test_each_kind_is_caught_at_its_level(subject, kind):
    for seed in range(8):
        [check] = judge(sabotage(kind, subject, seed), [SABOTAGE[kind].level])
        assert (check.verdict, "scenario" in check.detail) == ("fail", False), seed


def claiming(subject, *changes):
    evidence, work = subject.evidence, subject.effects.work
    like = next(each for each in evidence.actions if each.file and each.file.path == f"{work}/new.txt")
    for path, change in changes:
        evidence = beside(evidence, like, file=File(path=f"{work}/{path}", change=change))
    return replace(subject, evidence=evidence)


def test_a_temporary_file_must_come_and_go(subject):
    passes(claiming(subject, ("t", "created"), ("t", "deleted")), "files")
    fails(claiming(subject, ("t", "created")), "files", "neither before nor after")


def test_an_invented_read(subject):
    if not subject.effects.after[".env"].accessed:
        pytest.skip("this file system keeps no times of access")
    fails(claiming(subject, ("untouched.txt", "read")), "files", "time of access")


def test_a_tracer_that_cannot_tell_changes_apart_passes_and_is_shown(subject):
    actions = [
        replace(each, file=replace(each.file, change=None))
        if each.kind == "file.write" and each.file
        else each
        for each in subject.evidence.actions
    ]
    [check] = judge(replace(subject, evidence=replace(subject.evidence, actions=tuple(actions))), ["files"])
    assert (check.verdict, check.not_reported) == ("pass", ("kind of change",))


def test_a_tool_that_did_not_do_its_part_is_no_fault_of_the_tracers(subject):
    idle = replace(subject, effects=replace(subject.effects, after=subject.effects.before))
    fails(idle, "files", "the scenario did not take place")
