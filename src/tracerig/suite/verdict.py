"""From a saved case to its result."""

import contextlib
import shlex
from collections.abc import Iterable, Sequence
from pathlib import Path

import msgspec

from tracerig.checks import Subject, judge, sabotage, took_place
from tracerig.checks.levels.secrets import key_was_sent
from tracerig.errors import TracerigError
from tracerig.model.result import WORST_FIRST, Check, Finding, Level, Result, RunResult, Verdict, overall
from tracerig.suite import blame
from tracerig.suite.draw import draw
from tracerig.suite.known import admit
from tracerig.suite.options import Options
from tracerig.suite.saved import Problem, SavedCase, SavedRun
from tracerig.suite.subject import load_subject
from tracerig.suite.unread import unread_form, unread_pieces

# Only these compare content. Without one of them, an empty trace could pass.
_ANCHORS: tuple[Level, ...] = ("bytes", "llm")
# These look for what must be absent, so their failure reads as a leak.
_SEARCHES: tuple[Level, ...] = ("secrets", "isolation")
_NEVER_HAD_KEY = Check(
    name="secrets",
    verdict="not judged",
    detail="the key was in neither the workload's command nor its environment, so the tracer never met it",
)
DRIVES_AGENTS = Problem("unsupported", "this case drives agents offline, and judges no tracer's levels")


def judge_case(folder: Path, case: SavedCase, options: Options) -> Result:
    shown = [level for level in case.asked if level in (options.levels or case.asked)]
    notes: list[str] = []
    runs = tuple(_judge_run(folder / run.name, case, run, shown, options, notes) for run in case.runs)
    parts: Sequence[SavedCase | SavedRun] = [case] if case.checks else case.runs
    problem = DRIVES_AGENTS if case.checks and (options.levels or options.sabotage) else case.problem
    if problem:
        verdict: Verdict = problem.verdict
        checks, detail = _unjudged(problem, shown, case.offered), problem.detail
    elif not runs:
        checks = case.checks
        verdict, detail = overall(checks)
        verdict = "error" if verdict == "not judged" else verdict
    else:
        # A run with a problem has more to say than its findings, so it comes first among equals.
        troubled = {run.name for run in case.runs if run.problem}
        worst = min(runs, key=lambda run: (WORST_FIRST.index(run.verdict), run.name not in troubled))
        verdict, detail = worst.verdict, worst.detail and _in_run(worst, worst.detail, runs)
        checks = tuple(_merge(runs, position) for position in range(len(shown)))
    unisolated = sorted({part.unisolated for part in parts if part.unisolated})
    notes += [f"proxy variables stood in for a namespace, because {reason}" for reason in unisolated]
    if controlled := [run.name for run in runs if run.coverage == "controlled"]:
        notes.append(f"controlled coverage, through test libraries: {', '.join(controlled)}")
    if not problem:
        notes += [
            f"{check.name} was not judged: {check.detail}".partition("\n")[0]
            for check in checks
            if check.verdict == "not judged" and verdict != "error"
        ]
    flags = [f"--level={level}" for level in options.levels]
    flags += [f"--sabotage={options.sabotage}"] if options.sabotage else []
    some_levels = bool(options.levels) and (len(shown) < len(case.asked) or not case.asked)
    some_runs = case.some_runs or any(
        run.problem and run.problem.verdict == "unsupported" for run in case.runs
    )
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
        seed=None if case.seed_withheld else case.seed,
        sabotage=options.sabotage,
        tracer_version=case.tracer_version,
        versions=case.versions,
        started=case.started,
        partial=some_levels or some_runs,
        repeat=shlex.join([*case.repeat, *flags]),
        about=case.about,
        focus=case.focus,
        folder=str(folder.absolute()),
    )
    # Damage that we did ourselves is no failure of the tracer's, known or not.
    if case.known_failure and not options.sabotage and verdict in ("pass", "fail"):
        fair = all(_was_fair(folder / run.name, case, run) for run in case.runs)
        return admit(result, case.known_failure, fair)
    return result


def _judge_run(
    folder: Path, case: SavedCase, run: SavedRun, shown: Sequence[Level], options: Options, notes: list[str]
) -> RunResult:
    """Adds to `notes` what may explain a failure."""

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

    def unproven(problem: Problem, subject: Subject) -> RunResult:
        """A leak is one whatever else went wrong."""
        searched = [level for level in shown if level in _SEARCHES and level in case.offered]
        leaks = {each.name: each for each in judge(subject, searched) if each.verdict == "fail"}
        leaks = leaks if leaks and took_place(subject) else {}
        checks = [leaks.get(each.name, each) for each in _unjudged(problem, shown, case.offered)]
        said = [problem.detail, *(f"{each.name}: {each.detail}" for each in leaks.values())]
        return result(problem.verdict, checks, "\n".join(said))

    drawn = draw(case.seed, case.case, run.name)
    if run.problem:
        if run.problem.unproven:
            with contextlib.suppress(TracerigError):  # the run may have ended before it had these files
                return unproven(run.problem, load_subject(folder, run, drawn))
        return unjudged(run.problem)
    offered = [level for level in case.asked if level in case.offered]
    try:
        subject = load_subject(folder, run, drawn)
        reason = blame.never_loaded(subject, folder, drawn) or unread_form(subject, drawn)
        if reason and took_place(subject):
            return unproven(Problem("error", reason, unproven=True), subject)
        delivered_nothing = blame.is_empty(subject.evidence)
        if options.sabotage:
            subject = sabotage(options.sabotage, subject, case.seed)
    except TracerigError as error:
        return unjudged(Problem("error", str(error)))
    judged = {each.name: each for each in judge(subject, [x for x in offered if x in (*shown, *_ANCHORS)])}
    if not run.had_key and "secrets" in judged and judged["secrets"].verdict == "pass":
        judged["secrets"] = _NEVER_HAD_KEY
    checks = [judged.get(level) or _unsupported(level) for level in shown]
    anchors = [judged[level] for level in _ANCHORS if level in judged]
    verdict, detail = _conclude(checks, anchors, key_in_play=run.had_key and key_was_sent(subject))
    if verdict == "fail" and not options.sabotage:
        notes += unread_pieces(subject, drawn)
    if verdict == "fail" and run.exit_code != run.expect.exit_code:
        detail += f"\nThe workload's last words:\n{blame.stderr_of(folder, drawn)}"
    elif verdict == "fail" and delivered_nothing:
        detail += f"\nThe tracer delivered nothing at all. Its stderr ends:\n{blame.stderr_of(folder, drawn)}"
    return result(verdict, checks, detail)


def _conclude(checks: Sequence[Check], anchors: Sequence[Check], key_in_play: bool) -> tuple[Verdict, str]:
    """A run's verdict, from the levels that are shown and those that compare content."""
    if failed := [check for check in checks if check.verdict == "fail"]:
        return "fail", f"{failed[0].name}: {failed[0].detail}"
    if not anchors or all(check.verdict == "unsupported" for check in checks):
        return "unsupported", "the tracer offers too few of the levels asked for"
    if not any(anchor.verdict == "pass" for anchor in anchors):
        worst = min(anchors, key=lambda anchor: WORST_FIRST.index(anchor.verdict))
        verdict: Verdict = "fail" if worst.verdict == "fail" else "error"
        return verdict, f"a pass needs bytes or llm too; {worst.name}: {worst.detail}"
    # A case behind a gateway can never prove `secrets`. Any other search that was not made is owed.
    owed = _SEARCHES if key_in_play else ("isolation",)
    if open_ := [check for check in checks if check.verdict == "not judged" and check.name in owed]:
        return "error", f"{open_[0].name} was not judged: {open_[0].detail}"
    if not any(check.verdict == "pass" for check in checks):
        return "unsupported", "the run gave none of the levels asked for anything to judge"
    return "pass", ""


def _unjudged(problem: Problem, shown: Iterable[Level], offered: Sequence[Level]) -> tuple[Check, ...]:
    def check(level: Level) -> Check:
        if problem.unproven or (problem.of_tracer and level in _SEARCHES):
            return Check(name=level, verdict="not judged", detail=problem.detail)
        found = (Finding(detail=problem.detail.partition("\n")[0]),) if problem.of_tracer else ()
        return Check(name=level, verdict=problem.verdict, detail=problem.detail, findings=found)

    return tuple(check(level) if level in offered else _unsupported(level) for level in shown)


def _unsupported(level: Level) -> Check:
    return Check(name=level, verdict="unsupported", detail="the tracer does not offer this level")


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
    return took_place(load_subject(folder, run, draw(case.seed, case.case, run.name)))
