"""Results as a table: behaviours down, tracers across."""

from itertools import groupby
from typing import Literal

from msgspec import Struct

from tracerig.model.result import About, Result, Results, RunResult

State = Literal["right", "wrong", "not reported", "not applicable", "no verdict"]
GROUPS = {
    "library": "Libraries",
    "proxy": "Proxies",
    "system": "System tracers",
    "cli": "The CLIs' own telemetry",
    None: "Tracers",
}


class Column(Struct, frozen=True):
    tracer: str
    version: str
    passed: int
    # Cases with a pass or a fail; the others say nothing about the tracer.
    judged: int
    about: About
    results: list[Result]

    @property
    def runs(self) -> str:
        """One SDK's fault can fail every case, so the runs say more than the cases do."""
        verdicts = [run.verdict for result in self.results for run in result.runs]
        return f"{verdicts.count('pass')} of {verdicts.count('pass') + verdicts.count('fail')}"


class Line(Struct, frozen=True):
    case: str
    description: str
    # One per column, None where that tracer did not run the case.
    cells: list[Result | None]

    @property
    def runs(self) -> dict[str, list[RunResult | None]]:
        """Each of the case's runs under each tracer."""
        by_name = [{run.name: run for run in result.runs} if result else {} for result in self.cells]
        names = dict.fromkeys(name for runs in sorted(by_name, key=len, reverse=True) for name in runs)
        return {name: [runs.get(name) for runs in by_name] for name in names}


def board(results: Results) -> tuple[list[Column], list[Line]]:
    """The columns go by group. The SDK behaviours, which most tracers can run, come first."""
    by_cell = {(result.case, result.tracer): result for result in results.results}
    tracers = dict.fromkeys(result.tracer for result in results.results)
    columns = [_column(tracer, results) for tracer in tracers]
    columns.sort(key=lambda column: list(GROUPS).index(column.about.group))
    descriptions = {result.case: result.description for result in results.results}
    lines = [
        Line(case, descriptions[case], [by_cell.get((case, column.tracer)) for column in columns])
        for case in sorted(descriptions, key=lambda case: (not case.startswith("sdk-"), case))
    ]
    return columns, lines


def grouped(columns: list[Column]) -> list[tuple[str, list[Column]]]:
    return [(GROUPS[group], list(some)) for group, some in groupby(columns, lambda each: each.about.group)]


def state(outcome: Result | RunResult | None, focus: tuple[str, ...] = ()) -> State:
    if outcome is None or outcome.verdict == "unsupported":
        return "not applicable"
    if outcome.verdict == "pass":
        return "not reported" if left_out(outcome, focus) else "right"
    return "wrong" if outcome.verdict == "fail" else "no verdict"


def left_out(outcome: Result | RunResult, focus: tuple[str, ...]) -> list[str]:
    """The fields that the case is about, and that the tracer did not report."""
    return [field for field in focus if any(field in check.not_reported for check in outcome.checks)]


def failed_levels(outcome: Result | RunResult) -> list[str]:
    return [check.name for check in outcome.checks if check.verdict == "fail"]


def wrong_fields(outcome: Result | RunResult) -> list[str]:
    """The fields that differ or, for a failure that is about none, its level."""
    fields = [
        field
        for check in outcome.checks
        if check.verdict == "fail"
        for field in [each.field for each in check.findings if each.field] or [check.name]
    ]
    return list(dict.fromkeys(fields))


def _column(tracer: str, results: Results) -> Column:
    own = [result for result in results.results if result.tracer == tracer]
    versions = sorted({result.tracer_version for result in own} - {""})
    verdicts = [result.verdict for result in own]
    judged = verdicts.count("pass") + verdicts.count("fail")
    about = next((result.about for result in own if result.about), About())
    return Column(tracer, ", ".join(versions), verdicts.count("pass"), judged, about, own)
