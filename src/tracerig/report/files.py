"""The reports in an --out folder."""

import datetime
import os
import platform
import shlex
from collections.abc import Callable, Iterable, Sequence
from pathlib import Path

import msgspec
from msgspec.structs import replace

from tracerig import __version__
from tracerig.atomic import write_whole
from tracerig.formats import read_json
from tracerig.model.result import Result, Results
from tracerig.report.junit import junit
from tracerig.report.markdown import markdown
from tracerig.report.page import page
from tracerig.report.text import label

RESULTS = "results.json"


def now(precision: str = "milliseconds") -> str:
    return datetime.datetime.now(datetime.UTC).isoformat(timespec=precision)


def summarise(results: Iterable[Result], interrupted: bool = False, strict: bool = False) -> Results:
    """`results`, with the machine and the time."""
    return Results(
        version=1,
        results=tuple(results),
        machine=_machine(),
        tracerig=__version__,
        finished=now("seconds"),
        interrupted=interrupted,
        strict=strict,
    )


def merge(parts: Sequence[Results]) -> Results:
    """One result for each case and tracer: that of the latest run, but a partial pass replaces no other."""
    found = [
        (result, (result.started or part.finished, part.finished))
        for part in parts
        for result in part.results
    ]
    cells = {(result.case, result.tracer): result for result, _ in found}
    for result, _ in sorted(found, key=lambda each: (not _proves_little(each[0]), each[1])):
        cells[result.case, result.tracer] = result
    return Results(
        version=1,
        results=tuple(cells.values()),
        machine=" | ".join(dict.fromkeys(part.machine for part in parts)),
        tracerig=", ".join(dict.fromkeys(part.tracerig for part in parts)),
        finished=max(part.finished for part in parts),
        interrupted=any(part.interrupted for part in parts),
        strict=all(part.strict for part in parts),
    )


def _proves_little(result: Result) -> bool:
    return result.partial and label(result) not in ("fail", "error")


def missing(case: str, tracer: str, started: str = "") -> Result:
    """What stands for a case that was to run, and left no result."""
    return Result(
        case=case,
        tracer=tracer,
        seconds=0,
        verdict="error",
        checks=(),
        detail="its job failed or was stopped before it had a result.\nSee that job's log.",
        started=started,
        repeat=shlex.join(["tracerig", "check", case]),
    )


def write_reports(results: Results, out: Path) -> None:
    results = _moved(results, lambda folder: os.path.relpath(folder, out))
    # All are drawn up first, so that an interrupt hardly has time to leave old and new side by side.
    reports = {
        RESULTS: msgspec.json.format(msgspec.json.encode(results)) + b"\n",
        "junit.xml": junit(results),
        "report.html": page(results).encode(),
        "summary.md": markdown(results).encode(),
    }
    out.mkdir(parents=True, exist_ok=True)
    for name, content in reports.items():
        write_whole(out / name, content)


def read_results(folder: Path) -> Results:
    results = read_json(folder / RESULTS, Results, "Name the --out folder of a `tracerig check`.")
    return _moved(results, lambda inner: os.path.abspath(folder / inner))


def _moved(results: Results, place: Callable[[str], str]) -> Results:
    moved = (replace(each, folder=place(each.folder)) if each.folder else each for each in results.results)
    return replace(results, results=tuple(moved))


def _machine() -> str:
    try:
        system = platform.freedesktop_os_release()["PRETTY_NAME"]
    except OSError:
        system = "Linux"
    return (
        f"{system}, kernel {platform.release()}, {os.cpu_count()} cores, Python {platform.python_version()}"
    )
