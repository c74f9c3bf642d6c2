"""What a case leaves on disk. Verdicts are drawn from these files alone, at once or on a later day.

OUT/TRACER/CASE/case.json        a SavedCase
OUT/TRACER/CASE/RUN/             the files named below, the provider's, and tracer/
"""

import shutil
from pathlib import Path
from typing import Literal

import msgspec
from msgspec import Struct

from tracerig.errors import InputError
from tracerig.model.expect import Expect
from tracerig.model.result import Check, Coverage, KnownFailure, Level

LEDGER = "ledger.jsonl"
EVIDENCE = "evidence.json"
STDOUT = "stdout.log"
STDERR = "stderr.log"
TRACER = "tracer"
_INDEX = "case.json"


class Problem(Struct, frozen=True):
    """Why there is nothing to judge."""

    verdict: Literal["fail", "unsupported", "skipped", "error"]
    detail: str
    # Whether it is the tracer's doing beyond doubt, and so may be among its known failures.
    of_tracer: bool = False


class SavedRun(Struct, frozen=True, kw_only=True):
    name: str
    coverage: Coverage
    seconds: float = 0
    workload_seconds: float = 0
    expect: Expect = Expect()
    exit_code: int = 0
    problem: Problem | None = None
    # Why the kernel refused a network namespace.
    unisolated: str | None = None
    notes: tuple[str, ...] = ()


class SavedCase(Struct, frozen=True, kw_only=True):
    version: Literal[1]
    case: str
    description: str
    tracer: str
    seed: int
    started: str = ""
    asked: tuple[Level, ...]
    offered: tuple[Level, ...]
    # The command that records it again.
    repeat: tuple[str, ...]
    known_failure: KnownFailure | None = None
    tracer_version: str = ""
    versions: dict[str, str] = {}
    seconds: float = 0
    # It stands until every run has ended, so an interrupted case cannot be judged to have passed.
    problem: Problem | None = Problem("error", "the run was interrupted.\nRun the case again.")
    runs: tuple[SavedRun, ...] = ()
    # What a driver found. Such a case has no runs to judge.
    checks: tuple[Check, ...] = ()
    # As for a run.
    unisolated: str | None = None


def start_folder(folder: Path, saved: SavedCase) -> None:
    """Replace an earlier run of this case, and nothing else."""
    if (folder / _INDEX).exists():
        shutil.rmtree(folder)
    elif folder.exists() and any(folder.iterdir()):
        raise InputError(f"{folder} holds files that are not tracerig's.", "Choose another --out.")
    folder.mkdir(parents=True, exist_ok=True)
    save(folder, saved)


def save(folder: Path, saved: SavedCase) -> None:
    (folder / _INDEX).write_bytes(msgspec.json.format(msgspec.json.encode(saved)))


def load_all(out: Path) -> list[tuple[Path, SavedCase]]:
    """The cases saved in an --out folder, in one tracer's part of it, or in one case's."""
    files = sorted(file for depth in ("", "*/", "*/*/") for file in out.glob(depth + _INDEX))
    if not files:
        raise InputError(
            f"{out} holds no saved run.", "Name the --out folder of an earlier `tracerig check`."
        )
    return [(file.parent, _load(file)) for file in files]


def _load(file: Path) -> SavedCase:
    try:
        return msgspec.json.decode(file.read_bytes(), type=SavedCase)
    except msgspec.DecodeError as error:
        raise InputError(
            f"{file} is damaged, or from a newer tracerig: {error}.", "Upgrade, or run the case again."
        ) from error
