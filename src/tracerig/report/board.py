"""Results as a table: cases down, tracers across."""

from msgspec import Struct

from tracerig.model.result import Result, Results


class Column(Struct, frozen=True):
    tracer: str
    version: str
    passed: int
    # Cases with a pass or a fail; the others say nothing about the tracer.
    judged: int


class Line(Struct, frozen=True):
    case: str
    description: str
    # One per column, None where that tracer did not run the case.
    cells: list[Result | None]


def board(results: Results) -> tuple[list[Column], list[Line]]:
    by_cell = {(result.case, result.tracer): result for result in results.results}
    tracers = list(dict.fromkeys(result.tracer for result in results.results))
    descriptions = {result.case: result.description for result in results.results}
    lines = [
        Line(case, descriptions[case], [by_cell.get((case, tracer)) for tracer in tracers])
        for case in sorted(descriptions)
    ]
    return [_column(tracer, results) for tracer in tracers], lines


def _column(tracer: str, results: Results) -> Column:
    own = [result for result in results.results if result.tracer == tracer]
    versions = sorted({result.tracer_version for result in own} - {""})
    verdicts = [result.verdict for result in own]
    return Column(
        tracer, ", ".join(versions), verdicts.count("pass"), verdicts.count("pass") + verdicts.count("fail")
    )
