"""From a saved case to its result."""

import shlex
from collections.abc import Iterable, Sequence
from pathlib import Path

import msgspec

from tracerig.checks import Subject, judge, sabotage, took_place
from tracerig.errors import InputError, TracerigError
from tracerig.formats import read_json
from tracerig.model.evidence import Evidence
from tracerig.model.ledger import read_ledger
from tracerig.model.result import WORST_FIRST, Check, KnownFailure, Level, Result, RunResult, Verdict, overall
from tracerig.process import tail
from tracerig.suite import saved
from tracerig.suite.draw import draw
from tracerig.suite.options import Options
from tracerig.suite.saved import Problem, SavedCase, SavedRun

# Only these compare content. Without one of them, an empty trace could pass.
_ANCHORS: tuple[Level, ...] = ("bytes", "llm")
DRIVES_AGENTS = Problem("unsupported", "this case drives agents offline, and judges no tracer's levels")


def judge_case(folder: Path, case: SavedCase, options: Options) -> Result:
    shown = [level for level in case.asked if level in (options.levels or case.asked)]
    runs = tuple(_judge_run(folder / run.name, case, run, shown, options) for run in case.runs)
    parts: Sequence[SavedCase | SavedRun] = [case] if case.checks else case.runs
    problem = DRIVES_AGENTS if case.checks and (options.levels or options.sabotage) else case.problem
    if problem:
        verdict: Verdict = problem.verdict
        checks, detail = _unjudged(problem, shown, case.offered), problem.detail
    elif not runs:
        checks = case.checks
        verdict, detail = overall(checks)
    else:
        worst = _worst(runs)
        verdict, detail = worst.verdict, worst.detail and _in_run(worst, worst.detail, runs)
        checks = tuple(_merge(runs, position) for position in range(len(shown)))
    unisolated = sorted({part.unisolated for part in parts if part.unisolated})
    notes = [f"proxy variables stood in for a namespace, because {reason}" for reason in unisolated]
    if controlled := [run.name for run in runs if run.coverage == "controlled"]:
        notes.append(f"controlled coverage, through test libraries: {', '.join(controlled)}")
    flags = [f"--level={level}" for level in options.levels]
    flags += [f"--sabotage={options.sabotage}"] if options.sabotage else []
    some_levels = bool(options.levels) and (len(shown) < len(case.asked) or not case.asked)
    some_runs = any(run.problem and run.problem.verdict == "unsupported" for run in case.runs)
    result = Result(
        case=case.case,
        tracer=case.tracer,
        seconds=case.seconds,
        verdict=verdict,
        checks=checks,
        detail=detail,
        description=case.description,
        runs=runs,
        network=("proxy-variables" if unisolated else "namespace") if parts else None,
        notes=tuple(dict.fromkeys([*notes, *(note for run in case.runs for note in run.notes)])),
        seed=case.seed,
        sabotage=options.sabotage,
        tracer_version=case.tracer_version,
        versions=case.versions,
        started=case.started,
        partial=some_levels or some_runs,
        repeat=shlex.join([*case.repeat, *flags]),
    )
    # Damage that we did ourselves is no failure of the tracer's, known or not.
    if case.known_failure and not options.sabotage and verdict in ("pass", "fail"):
        fair = all(_was_fair(folder / run.name, case, run) for run in case.runs)
        return _admit(result, case.known_failure, fair)
    return result


def _judge_run(
    folder: Path, case: SavedCase, run: SavedRun, shown: Sequence[Level], options: Options
) -> RunResult:
    def result(verdict: Verdict, checks: Iterable[Check], detail: str) -> RunResult:
        return RunResult(
            name=run.name,
            coverage=run.coverage,
            seconds=run.seconds,
            workload_seconds=run.workload_seconds,
            verdict=verdict,
            checks=tuple(checks),
            detail=detail,
        )

    def unjudged(problem: Problem) -> RunResult:
        return result(problem.verdict, _unjudged(problem, shown, case.offered), problem.detail)

    if run.problem:
        return unjudged(run.problem)
    offered = [level for level in case.asked if level in case.offered]
    try:
        subject = _load_subject(folder, case, run)
        if options.sabotage:
            subject = sabotage(options.sabotage, subject, case.seed)
    except TracerigError as error:
        return unjudged(Problem("error", str(error)))
    judged = {each.name: each for each in judge(subject, [x for x in offered if x in (*shown, *_ANCHORS)])}
    checks = [judged.get(level) or _unsupported(level) for level in shown]
    anchors = [judged[level] for level in _ANCHORS if level in judged]
    if failed := [check for check in checks if check.verdict == "fail"]:
        detail = f"{failed[0].name}: {failed[0].detail}"
        if run.exit_code != run.expect.exit_code:
            said = tail((folder / saved.STDERR).read_bytes().replace(subject.key.encode(), b"***"))
            detail += f"\nThe workload's last words:\n{said}"
        return result("fail", checks, detail)
    if not anchors or not any(check.verdict == "pass" for check in checks):
        return result("unsupported", checks, "the tracer offers too few of the levels asked for")
    if not any(anchor.verdict == "pass" for anchor in anchors):
        return result(
            "fail", checks, f"a pass needs bytes or llm too; {anchors[0].name}: {anchors[0].detail}"
        )
    return result("pass", checks, "")


def _load_subject(folder: Path, case: SavedCase, run: SavedRun) -> Subject:
    drawn = draw(case.seed, case.case, run.name)
    written = saved.tracer_files(folder)
    if gone := [name for name in run.tracer_files if name not in written]:
        raise InputError(f"the run saved in {folder} has lost {gone[0]}.", "Run the case again.")
    try:
        return Subject(
            ledger=read_ledger(folder / saved.LEDGER),
            evidence=read_json(folder / saved.EVIDENCE, Evidence, "Run the case again."),
            expect=run.expect,
            key=drawn.workload.key,
            marker=drawn.workload.marker,
            bystander_key=drawn.bystander.key,
            bystander_marker=drawn.bystander.marker,
            stdout=(folder / saved.STDOUT).read_bytes(),
            exit_code=run.exit_code,
            files=written | {name: folder / name for name in (saved.STDOUT, saved.STDERR)},
            window=run.window,
        )
    except OSError as error:
        raise InputError(f"cannot read the run saved in {folder}: {error}.", "Run the case again.") from error


def _unjudged(problem: Problem, shown: Iterable[Level], offered: Sequence[Level]) -> tuple[Check, ...]:
    return tuple(
        Check(name=level, verdict=problem.verdict, detail=problem.detail)
        if level in offered
        else _unsupported(level)
        for level in shown
    )


def _unsupported(level: Level) -> Check:
    return Check(name=level, verdict="unsupported", detail="the tracer does not offer this level")


def _worst(runs: Iterable[RunResult]) -> RunResult:
    return min(runs, key=lambda run: WORST_FIRST.index(run.verdict))


def _merge(runs: Sequence[RunResult], position: int) -> Check:
    """One level across all runs."""
    run = min(runs, key=lambda run: WORST_FIRST.index(run.checks[position].verdict))
    check = run.checks[position]
    if check.verdict == "unsupported":
        return check
    among = runs if check.verdict == "pass" else [run]
    detail = "; ".join(_in_run(each, each.checks[position].detail, runs) for each in among)
    findings = tuple(
        msgspec.structs.replace(finding, detail=_in_run(each, finding.detail, runs))
        for each in runs
        for finding in each.checks[position].findings
    )
    not_reported = dict.fromkeys(name for each in runs for name in each.checks[position].not_reported)
    return msgspec.structs.replace(check, detail=detail, findings=findings, not_reported=tuple(not_reported))


def _in_run(run: RunResult, detail: str, runs: Sequence[RunResult]) -> str:
    return f"[{run.name}] {detail}" if len(runs) > 1 else detail


def _was_fair(folder: Path, case: SavedCase, run: SavedRun) -> bool:
    """Whether nothing but the tracer can have failed. A broken workload fails every level too."""
    if run.problem:
        return run.problem.of_tracer or run.problem.verdict == "unsupported"
    return took_place(_load_subject(folder, case, run))


def _admit(result: Result, known: KnownFailure, fair: bool) -> Result:
    """Hold a result against what the tracer's file says must fail."""
    failed = {check.name for check in result.checks if check.verdict == "fail"}
    if mended := [c.name for c in result.checks if c.name in known.levels and c.verdict == "pass"]:
        detail = (
            f"listed as a known failure ({known.reason}), but passed: {', '.join(mended)}.\n"
            "Take it out of the tracer's known_failures."
        )
        return msgspec.structs.replace(result, verdict="fail", detail=detail)
    if not failed or not failed <= set(known.levels):
        return result
    if not fair:
        note = "the tracer's known failure does not excuse a run that did not take place"
        return msgspec.structs.replace(result, notes=(*result.notes, note))
    return msgspec.structs.replace(result, known_failure=known.reason)
