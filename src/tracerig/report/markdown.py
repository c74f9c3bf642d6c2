"""summary.md, for a workflow's summary page."""

import re

from tracerig.model.result import Result, Results
from tracerig.report.board import board
from tracerig.report.text import explain, label, printable, tally, unreported

_SIGNS = {
    "pass": "✅",
    "fail": "❌",
    "error": "💥",
    "known": "⚠️",
    "skipped": "⏭️",
    "unsupported": "➖",
    "not judged": "❔",
}


def markdown(results: Results) -> str:
    columns, lines = board(results)
    rows = [
        ["case", *(escape(f"{column.tracer} ({column.passed}/{column.judged})") for column in columns)],
        ["---"] * (len(columns) + 1),
        *([escape(line.case), *map(_cell, line.cells)] for line in lines),
    ]
    versions = [column.version for column in columns if column.version]
    parts = [
        f"## tracerig: {tally(results)}",
        escape("; ".join([*versions, results.machine])),
        "\n".join(f"| {' | '.join(row)} |" for row in rows),
    ]
    for result in results.results:
        if label(result) in ("fail", "error", "skipped"):
            parts += [
                f"### {escape(f'{result.case}, {result.tracer}')}",
                _fenced("\n".join([*explain(result), *unreported(result)])),
            ]
    return "\n\n".join(parts) + "\n"


def _cell(result: Result | None) -> str:
    if result is None:
        return ""
    failed = [check.name for check in result.checks if check.verdict == "fail"]
    return f"{_SIGNS[label(result)]} {label(result)}" + (f": {', '.join(failed)}" if failed else "")


def escape(text: str) -> str:
    return re.sub(r"[\\`*_\[\]<>|#&!~$@:]", r"\\\g<0>", " ".join(printable(text).split()))


def _fenced(text: str) -> str:
    fence = "`" * max([3, *(len(run) + 1 for run in re.findall("`+", text))])
    return f"{fence}text\n{text}\n{fence}"
