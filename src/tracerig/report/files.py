"""The reports in an --out folder."""

import datetime
import os
import platform
from collections.abc import Iterable, Sequence
from pathlib import Path

import msgspec

from tracerig import __version__
from tracerig.errors import InputError
from tracerig.model.result import Result, Results
from tracerig.report.junit import junit
from tracerig.report.markdown import markdown
from tracerig.report.page import page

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
    return result.partial and result.verdict not in ("fail", "error")


def write_reports(results: Results, out: Path) -> None:
    out.mkdir(parents=True, exist_ok=True)
    _replace(out / RESULTS, msgspec.json.format(msgspec.json.encode(results)) + b"\n")
    _replace(out / "junit.xml", junit(results))
    _replace(out / "report.html", page(results).encode())
    _replace(out / "summary.md", markdown(results).encode())


def read_results(folder: Path) -> Results:
    file = folder / RESULTS
    try:
        return msgspec.json.decode(file.read_bytes(), type=Results)
    except OSError as error:
        raise InputError(
            f"cannot read {file}: {error.strerror}.", "Name the --out folder of a `tracerig check`."
        ) from error
    except msgspec.DecodeError as error:
        raise InputError(
            f"{file} is damaged, or from a newer tracerig: {error}.", "Upgrade, or run the cases again."
        ) from error


def _replace(file: Path, content: bytes) -> None:
    draft = file.with_name(f".{file.name}.{os.getpid()}")
    draft.write_bytes(content)
    draft.replace(file)


def _machine() -> str:
    try:
        system = platform.freedesktop_os_release()["PRETTY_NAME"]
    except OSError:
        system = "Linux"
    return (
        f"{system}, kernel {platform.release()}, {os.cpu_count()} cores, Python {platform.python_version()}"
    )
