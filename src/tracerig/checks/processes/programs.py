"""Tying each `process.exec` to one program that really ran."""

from collections import defaultdict
from functools import cache
from itertools import islice

from tracerig.checks.actions import name
from tracerig.checks.circumstances import Clock
from tracerig.checks.comparison import Comparison
from tracerig.checks.failure import Failure, Findings
from tracerig.checks.pairing import pair
from tracerig.checks.processes import fields
from tracerig.checks.processes.family import Family, Ran
from tracerig.checks.processes.fields import NO_PROGRAM
from tracerig.checks.processes.spelling import same_arguments
from tracerig.checks.trial import Trial
from tracerig.model.census import Arguments
from tracerig.model.evidence import Action

_LONGEST_QUOTE = 120
# One that fits nothing, or has no pid, is held against this many lost programs, which bounds the work.
_MOST_TRIED = 50


def tie(trial: Trial, family: Family, findings: Findings) -> list[tuple[Action, Ran]]:
    execs = [each for each in trial.actions.of("process.exec") if each.pid not in family.helpers]
    programs = family.programs
    on_pid: dict[int | None, list[int]] = defaultdict(list)
    for index, each in enumerate(programs):
        on_pid[each.process.pid].append(index)
    by_turn = _by_turn(execs, on_pid, family)

    @cache
    def compared(claim: int, truth: int) -> Comparison:
        return fields.compare(execs[claim], programs[truth], family, trial.subject)

    def fitting(claim: int) -> list[int]:
        truths = [by_turn[claim]] if claim in by_turn else on_pid[execs[claim].pid]
        return [each for each in truths if not compared(claim, each).wrong]

    def alike(claim: int, truths: list[int]) -> list[int]:
        return [each for each in truths if not fields.identity(execs[claim], programs[each], family).wrong]

    pairing = pair(range(len(execs)), fitting, family.needed)
    tied, lost = dict(pairing.truth_of), dict.fromkeys(pairing.missing)
    taken = set(tied.values())
    spare = sorted(set(range(len(programs))) - taken - lost.keys())
    for claim in pairing.extra:
        action, own = execs[claim], on_pid[execs[claim].pid]
        if action.pid is None:
            own = [*islice(lost, _MOST_TRIED), *islice(spare, _MOST_TRIED)]
        free, same = [each for each in own if each not in taken], alike(claim, own)
        if not same and _may_be_no_exec(action, family):
            continue
        choices = (
            [each for each in free if each == by_turn.get(claim)],
            [each for each in same if each in free],
            [each for each in free if each in lost],
            [] if same else alike(claim, list(islice(lost, _MOST_TRIED))),
            [] if same else [each for each in free if "executable" in compared(claim, each).right],
        )
        if near := next(filter(None, choices), None):
            tied[claim] = truth = min(near, key=lambda each: len(compared(claim, each).wrong))
            taken.add(truth)
            lost.pop(truth, None)
        elif same:
            findings.add(Failure(f"{name(action)} shows {programs[same[0]]} a second time"))
        else:
            cause = (
                "ran no such program" if family.places.get(action.pid or 0) else "is no process of the run"
            )
            findings.add(Failure(f"{name(action)} ({_line(action)}) is invented: pid {action.pid} {cause}"))
    for truth in lost:
        ran = programs[truth]
        line = " ".join(ran.exec.arguments.whole or [ran.exec.executable])[:_LONGEST_QUOTE]
        findings.add(Failure(f"no process.exec stands for {ran} ({line})"))
    for claim, truth in sorted(tied.items()):
        report(compared(claim, truth), programs[truth], findings)
    return [(execs[claim], programs[truth]) for claim, truth in sorted(tied.items())]


def check_unlisted(trial: Trial, family: Family, findings: Findings) -> None:
    """What holds with no list of processes: the run's own times, and its command with its exit status."""
    execs, firsts = trial.actions.of("process.exec"), dict[object, Action]()
    for action in execs:
        into = Comparison()
        Clock(into, name(action), (action.start_ns, action.end_ns)).within(trial.subject.window)
        report(into, f"pid {action.pid}", findings)
        first = firsts.setdefault((action.pid, action.program, action.start_ns), action)
        if first is not action and action.start_ns is not None:
            findings.add(Failure(f"{name(action)} is {name(first)} a second time"))
    # A wrapper may change the command, and does not say on which pid it runs it.
    own = [each for each in execs if each.pid == family.census.command_pid and each.pid is not None]
    into, truth = Comparison(), Arguments(family.census.command, script=True)
    given = [each for each in own if each.program and each.program.argv]
    if given and not any(same_arguments((each.program or NO_PROGRAM).argv, truth) for each in given):
        fields.compare_arguments(into, given[0], truth)
    for action in own:
        fields.compare_exit(into, action, trial.subject.exit_code, last=False)
    report(into, "the case's command", findings)


def report(comparison: Comparison, truth: object, findings: Findings) -> None:
    findings.add(*(each.failure(truth) for each in comparison.wrong))
    findings.miss(*comparison.unreported)


def _by_turn(execs: list[Action], on_pid: dict[int | None, list[int]], family: Family) -> dict[int, int]:
    """Where a trace has as many programs on a pid as it ran, and dates them apart, their order ties them."""
    claims: dict[int | None, list[tuple[int, int]]] = defaultdict(list)
    for index, each in enumerate(execs):
        if each.pid is not None and each.start_ns is not None and not _may_be_no_exec(each, family):
            claims[each.pid].append((each.start_ns, index))
    return {
        claim: truth
        for pid, dated in claims.items()
        if len(dated) == len(dict(dated)) == len(on_pid[pid])
        for (_, claim), truth in zip(sorted(dated), on_pid[pid], strict=True)
    }


def _may_be_no_exec(action: Action, family: Family) -> bool:
    """An attempt that failed, as in a search of PATH, or what the held process ran when a tracer attached."""
    program = action.program or NO_PROGRAM
    failed = action.status == "error" and program.exit_code is None
    held = action.pid == family.processes[0].pid and program.argv == family.census.held != ()
    return held or (failed and bool(family.places.get(action.pid or 0)))


def _line(action: Action) -> str:
    program = action.program or NO_PROGRAM
    return (" ".join(program.argv) or program.executable)[:_LONGEST_QUOTE]
