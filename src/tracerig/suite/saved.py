"""What a case leaves on disk. Verdicts are drawn from these files alone, at once or on a later day.

OUT/TRACER/CASE/case.json        a SavedCase
OUT/TRACER/CASE/RUN/             the files named below, the provider's, and tracer/
"""

import os
import shutil
from pathlib import Path
from typing import Literal

import msgspec
from msgspec import Struct

from tracerig.errors import InputError
from tracerig.formats import read_json
from tracerig.model.expect import Expect
from tracerig.model.result import About, Check, Coverage, KnownFailure, Level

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
    # Nothing shows the tracer to be wrong, so no level is judged. Its files are still searched for leaks.
    unproven: bool = False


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
    # What `secrets` and `isolation` search. With one of them gone, they could pass wrongly.
    tracer_files: tuple[str, ...] = ()
    # Unix nanoseconds just before the launch, and just after the evidence was collected.
    window: tuple[int, int] | None = None
    # False when the key was in neither the workload's command nor its environment.
    had_key: bool = True
    # How many connections the run's network saw that were not the provider's.
    other_connections: int = 0
    # If the workload ran out of time: for how much of it the provider had been waiting for it to leave.
    stalled_seconds: float = 0


class SavedCase(Struct, frozen=True, kw_only=True):
    version: Literal[1]
    case: str
    description: str
    tracer: str
    seed: int
    # While the case runs, `seed` is 0 and `repeat` lacks it: the key, markers and replies follow from it.
    seed_withheld: bool = False
    started: str = ""
    asked: tuple[Level, ...]
    offered: tuple[Level, ...]
    # The command that records it again.
    repeat: tuple[str, ...]
    known_failure: KnownFailure | None = None
    focus: tuple[str, ...] = ()
    about: About | None = None
    # Whether some of its runs were left out on request.
    some_runs: bool = False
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
    earlier = list(folder.iterdir()) if folder.exists() else []
    if earlier and folder / _INDEX not in earlier:
        raise InputError(f"{folder} holds files that are not tracerig's.", "Choose another --out.")
    folder.mkdir(parents=True, exist_ok=True)
    # First, so that a kill leaves a folder that is known to be ours, and not to be whole.
    save(folder, saved)
    for path in earlier:
        if path.is_dir() and not path.is_symlink():
            shutil.rmtree(path)
        elif path.name != _INDEX:
            path.unlink()


def save(folder: Path, saved: SavedCase) -> None:
    (folder / _INDEX).write_bytes(msgspec.json.format(msgspec.json.encode(saved)))


def without_seed(saved: SavedCase) -> SavedCase:
    repeat = tuple(word for word in saved.repeat if not word.startswith("--seed="))
    return msgspec.structs.replace(saved, seed=0, seed_withheld=True, repeat=repeat)


def tracer_files(run: Path) -> dict[str, Path]:
    """The files that the tracer left in a run's folder, by a name that JSON can hold."""
    return {
        os.fsencode(path.relative_to(run)).decode(errors="backslashreplace"): path
        for path in sorted((run / TRACER).rglob("*"))
        if path.is_file()
    }


def load_all(out: Path) -> list[tuple[Path, SavedCase]]:
    """The cases saved in an --out folder, in one tracer's part of it, or in one case's."""
    if not (found := _load(out, "", "*/", "*/*/")):
        raise InputError(
            f"{out} holds no saved run.", "Name the --out folder of an earlier `tracerig check`."
        )
    return found


def load_cases(out: Path) -> list[tuple[Path, SavedCase]]:
    """The cases saved in an --out folder, if any."""
    return _load(out, "*/*/")


def _load(out: Path, *depths: str) -> list[tuple[Path, SavedCase]]:
    files = sorted(file for depth in depths for file in out.glob(depth + _INDEX))
    return [(file.parent, read_json(file, SavedCase, "Run the case again.")) for file in files]
