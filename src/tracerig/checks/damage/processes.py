"""Damage to processes and pids. It spares what a tracer may leave out, and what the census cannot tell."""

from random import Random

from msgspec.structs import replace

from tracerig.checks.damage.choosing import NothingToDamage, beside, changed, choose, spliced, without
from tracerig.checks.failure import Findings
from tracerig.checks.processes.agents import agents_of
from tracerig.checks.processes.family import Family, Ran
from tracerig.checks.processes.fields import NO_PROGRAM, exit_code_of
from tracerig.checks.processes.programs import tie
from tracerig.checks.trial import Trial
from tracerig.checks.truth import owners
from tracerig.model.evidence import Action, Evidence

_SECOND = 10**9


def invent(trial: Trial, random: Random) -> Evidence:
    action, _ = choose(random, _programs(trial), "process.exec")
    program = replace(action.program or NO_PROGRAM, parent_pid=action.pid)
    return beside(trial.evidence, action, pid=_unused_pid(trial), program=program)


def double(trial: Trial, random: Random) -> Evidence:
    return beside(trial.evidence, choose(random, _programs(trial), "process.exec")[0])


def drop(trial: Trial, random: Random) -> Evidence:
    return without(trial.evidence, choose(random, _programs(trial), "process.exec")[0])


def change_argument(trial: Trial, random: Random) -> Evidence:
    known = [
        (action, action.program)
        for action, ran in _programs(trial)
        if action.program and action.program.argv and ran.exec.arguments.whole
    ]
    action, program = choose(random, known, "process.exec with arguments that the census has")
    return changed(trial.evidence, action, program=replace(program, argv=(*program.argv, "--again")))


def change_exit(trial: Trial, random: Random) -> Evidence:
    family = Family(trial)
    known = [
        (action, action.program, action.program.exit_code)
        for action, ran in _programs(trial)
        if action.program and action.program.exit_code is not None
        if exit_code_of(ran, family, trial.subject) is not None
    ]
    action, program, code = choose(random, known, "process.exec with an exit status that the census has")
    return changed(trial.evidence, action, program=replace(program, exit_code=int(not code)))


def change_parent(trial: Trial, random: Random) -> Evidence:
    action, _ = choose(random, _programs(trial), "process.exec")
    program = replace(action.program or NO_PROGRAM, parent_pid=_unused_pid(trial))
    return changed(trial.evidence, action, program=program)


def shift(trial: Trial, random: Random) -> Evidence:
    timed = [each for each in _programs(trial) if each[0].start_ns is not None]
    action, ran = choose(random, timed, "process.exec with a start")
    # The first process is held for a while before the census begins.
    window = trial.subject.window if ran.process.parent is None else None
    return changed(trial.evidence, action, start_ns=(window[0] if window else ran.process.start_ns) - _SECOND)


def move_row(trial: Trial, random: Random) -> Evidence:
    rows = trial.evidence.rows
    of_calls = [
        index
        for run, target in trial.streams.matched
        if any(each.calls for each in target.connection.exchanges) and not target.preamble
        for index in run.outbound.rows + run.inbound.rows
    ]
    index = choose(random, [each for each in of_calls if rows[each].pid is not None], "row with a pid")
    moved = replace(rows[index], pid=_other_pid(trial, random))
    return replace(trial.evidence, rows=spliced(rows, index, moved))


def move_message(trial: Trial, random: Random) -> Evidence:
    # Of the others, it may not be known who held the socket.
    linked = {link.child for link in trial.evidence.links if link.role.endswith(".http_message")}
    messages = [each for each in trial.actions.of("http.message") if each.pid is not None]
    action = choose(
        random, [each for each in messages if each.id in linked] or messages, "message with a pid"
    )
    return changed(trial.evidence, action, pid=_other_pid(trial, random))


def move_agent(trial: Trial, random: Random) -> Evidence:
    action = choose(random, [each for each in agents_of(trial) if each.pid is not None], "agent with a pid")
    pid = _unused_pid(trial) if Family(trial).gap else _other_pid(trial, random)
    return changed(trial.evidence, action, pid=pid)


def _programs(trial: Trial) -> list[tuple[Action, Ran]]:
    """Each `process.exec` that the trace must have, with the program that it stands for."""
    family = Family(trial)
    if not trial.actions.of("process.exec"):
        return []
    if family.gap:
        raise NothingToDamage(f"the run's processes were not listed, because {family.gap}")
    needed = {family.programs[index][:2] for index in family.needed}
    return [(action, ran) for action, ran in tie(trial, family, Findings()) if ran[:2] in needed]


def _other_pid(trial: Trial, random: Random) -> int:
    """Another process of the trace is the likelier mistake, so take one that started no caller."""
    family, calls = Family(trial), trial.actions.of("llm.call")
    callers = owners(trial.subject.ledger.connections) | {each.pid or 0 for each in calls}
    spared = family.helpers.union(*map(family.lineage, callers))
    others = sorted({each.pid for each in trial.actions.of("process.exec") if each.pid} - spared)
    return random.choice(others) if others else _unused_pid(trial)


def _unused_pid(trial: Trial) -> int:
    family = Family(trial)
    claimed = {each.pid or 0 for each in trial.evidence.actions}
    return max(claimed | family.places.keys() | family.helpers | owners(trial.subject.ledger.connections)) + 1
