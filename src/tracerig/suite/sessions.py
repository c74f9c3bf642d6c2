"""The results that the cases' nox sessions, and `invoke check`, have left below one folder."""

import datetime
from pathlib import Path

from tracerig.model.result import Results
from tracerig.report import merge, missing, read_results, summarise
from tracerig.report.files import RESULTS
from tracerig.suite import saved
from tracerig.suite.catalog import all_cases
from tracerig.suite.options import Options
from tracerig.suite.verdict import judge_case
from tracerig.tracers import DEFAULT_TRACER


def merge_sessions(root: Path) -> Results:
    """The latest result of each case under each tracer."""
    sessions = sorted(file.parent for file in root.glob(f"*/{RESULTS}"))
    # A session removes its reports as it begins, so one that has none never reached its check.
    unchecked = [
        missing(case.name, DEFAULT_TRACER, _changed(folder))
        for case in all_cases()
        if (folder := root / case.name).is_dir() and folder not in sessions
    ]
    parts = [read_results(folder) for folder in sessions or ([] if unchecked else [root])]
    reported = {(each.case, each.tracer, each.started) for part in parts for each in part.results}
    # A folder's reports are those of its last check. The runs of other tracers are still saved there.
    others = [
        judge_case(place, case, Options())
        for folder in (root, *sessions)
        for place, case in saved.load_cases(folder)
        if (case.case, case.tracer, case.started) not in reported
    ]
    if more := [*others, *unchecked]:
        parts.append(summarise(more, strict=all(part.strict for part in parts)))
    return merge(parts)


def _changed(folder: Path) -> str:
    when = datetime.datetime.fromtimestamp(folder.stat().st_mtime, datetime.UTC)
    return when.isoformat(timespec="milliseconds")
