"""Known failures: holding a result against them, and writing them down from results."""

from pathlib import Path

import msgspec
import tomli_w

from tracerig.errors import InputError
from tracerig.model.known import read_known_failures
from tracerig.model.result import LEVELS, KnownFailure, Result, Results

_HEAD = "# Written by `tracerig accept`, which keeps any `reason` that you edit.\n\n"
_NO_REASON = "Accepted as it was."


def faults(result: Result) -> set[str]:
    """What is wrong, as `run: level: field`, in words that are the same for any seed."""
    return {
        f"{run.name}: {check.name}: {field or 'other'}"
        for run in result.runs
        for check in run.checks
        if check.verdict == "fail"
        for field in _steady({finding.field for finding in check.findings} or {None})
    }


def _steady(fields: set[str | None]) -> set[str | None]:
    """A span that ends too soon races the provider, so a time counts only where nothing else is wrong."""
    return fields - {"start time", "end time"} or fields


def admit(result: Result, known: KnownFailure, fair: bool) -> Result:
    """`fair` says that nothing but the tracer can have failed."""
    failed = {check.name for check in result.checks if check.verdict == "fail"}
    if known.findings is None:
        mended, new = sorted({c.name for c in result.checks if c.verdict == "pass"} & set(known.levels)), []
    else:
        judged = tuple(
            f"{run.name}: {check.name}: "
            for run in result.runs
            for check in run.checks
            if check.verdict in ("pass", "fail")
        )
        mended = sorted({each for each in known.findings if each.startswith(judged)} - faults(result))
        new = sorted(faults(result) - set(known.findings))
    if new:
        return _noting(result, f"not among its known failures: {'; '.join(new)}")
    if mended:
        detail = (
            f"listed as a known failure ({known.reason}), but passed: {', '.join(mended)}.\n"
            "Take it out of the tracer's known_failures, or run `tracerig accept`."
        )
        return msgspec.structs.replace(result, verdict="fail", detail=detail)
    if not failed or not failed <= set(known.levels):
        return result
    if not fair:
        return _noting(result, "the tracer's known failure does not excuse a run that did not take place")
    return msgspec.structs.replace(result, known_failure=known.reason, accepted=known.findings is not None)


def accept(results: Results, file: Path) -> dict[str, KnownFailure]:
    """Make `file` say that these results are expected. Cases that they do not hold stay as they are."""
    tracers = sorted({result.tracer for result in results.results})
    if len(tracers) != 1:
        held = " and ".join(tracers) or "no tracer"
        raise InputError(f"these results are of {held}.", "Name the --out folder of one `tracerig check`.")
    known = read_known_failures(file) if file.exists() else {}
    for result in results.results:
        _require_whole(result)
        if failed := [
            level for level in LEVELS for c in result.checks if (c.name, c.verdict) == (level, "fail")
        ]:
            reason = known[result.case].reason if result.case in known else _NO_REASON
            found = tuple(sorted(faults(result)))
            known[result.case] = KnownFailure(levels=tuple(failed), reason=reason, findings=found)
        elif result.verdict in ("pass", "fail"):
            known.pop(result.case, None)
    file.write_text(
        _HEAD + tomli_w.dumps(msgspec.to_builtins(dict(sorted(known.items()))), indent=2), "utf-8"
    )
    return known


def _require_whole(result: Result) -> None:
    if result.verdict == "error":
        raise InputError(
            f"{result.case} ended in an error, which is no failure of the tracer's.",
            "Mend what it says, and run the case again.",
        )
    if result.partial or result.sabotage:
        raise InputError(
            f"{result.case} was judged in part, or on damaged evidence.",
            "Run it again without --level, --run and --sabotage.",
        )


def _noting(result: Result, note: str) -> Result:
    return msgspec.structs.replace(result, notes=(*result.notes, note))
