import pytest
from msgspec.structs import replace

from tests.checks.census import watched_run as run
from tests.checks.helpers import PROTOCOLS, call, claiming, fails, passes, tool_turn
from tracerig.checks import SABOTAGE, NothingToDamage, judge, sabotage
from tracerig.errors import InputError
from tracerig.model.evidence import Evidence
from tracerig.model.ledger import Ledger
from tracerig.model.result import DEFAULT_LEVELS, LEVELS

# test_effects.py has the others, on a real run.
KINDS = [kind for kind, entry in SABOTAGE.items() if entry.level in DEFAULT_LEVELS]


def in_pieces(subject, size):
    rows = [
        replace(row, data=row.data[at : at + size])
        for row in subject.evidence.rows
        for at in range(0, len(row.data), size)
    ]
    return claiming(subject, rows=rows)


def in_one_row_each_way(subject):
    rows = {}
    for row in subject.evidence.rows:
        before = rows.get(row.direction)
        rows[row.direction] = replace(row, data=before.data + row.data) if before else row
    return claiming(subject, rows=list(rows.values()))


SHAPES = {
    "one call": lambda protocol: run(protocol=protocol),
    "plain": lambda protocol: run(protocol=protocol, tls=False),
    "tool turn": lambda protocol: run(tool_turn(), protocol=protocol),
    "retry": lambda protocol: run([call(0, outcome="error")], [call(1)], protocol=protocol),
    "tiny rows": lambda protocol: in_pieces(run(protocol=protocol), 3),
    "whole rows": lambda protocol: in_one_row_each_way(run(protocol=protocol)),
}


@pytest.mark.parametrize("protocol", PROTOCOLS)
@pytest.mark.parametrize("shape", SHAPES)
def test_each_kind_is_caught_at_its_level(shape, protocol):
    subject = SHAPES[shape](protocol)
    for level in DEFAULT_LEVELS:
        passes(subject, level)
    for kind in KINDS:
        for seed in range(6):
            [check] = judge(sabotage(kind, subject, seed), [SABOTAGE[kind].level])
            assert check.verdict == "fail", (kind, seed)
            assert "scenario" not in check.detail


def test_every_level_has_a_kind():
    assert {entry.level for entry in SABOTAGE.values()} == set(LEVELS)


@pytest.mark.parametrize(
    "kind", ["flip-row", "change-status", "change-text", "change-usage", "drop-span", "swap-process"]
)
def test_narrow_damage_leaves_unrelated_levels_passing(kind):
    failed = {check.name for check in judge(sabotage(kind, run())) if check.verdict == "fail"}
    assert failed == {SABOTAGE[kind].level} | ({"graph"} if kind == "change-status" else set())


@pytest.mark.parametrize("kind", KINDS)
def test_the_seed_decides_and_the_original_is_kept(kind):
    subject = run(tool_turn())
    assert sabotage(kind, subject, 7) == sabotage(kind, subject, 7) != subject
    assert subject == run(tool_turn())


@pytest.mark.parametrize("kind", sorted(set(KINDS) - {"leak-key"}))
def test_a_kind_with_nothing_to_damage_says_so(kind):
    subject = run()
    bare = replace(subject, evidence=Evidence(version=1), ledger=Ledger(subject.ledger.connections[:1]))
    with pytest.raises(NothingToDamage, match=f"{kind} has nothing to damage: the (evidence|ledger) has no "):
        sabotage(kind, bare)


@pytest.mark.parametrize("kind", ["leak-key", "add-bystander"])
def test_leaks_are_caught_in_evidence_with_no_rows(kind):
    fails(sabotage(kind, claiming(run(), rows=[])), SABOTAGE[kind].level, "the evidence")


def test_an_unknown_kind_gets_the_nearest():
    with pytest.raises(InputError, match="Did you mean 'drop-row'"):
        sabotage("drop-rows", run())
