"""Reading a saved run's files into what the checks judge."""

from pathlib import Path

from tracerig.checks import Subject
from tracerig.errors import InputError
from tracerig.formats import read_json
from tracerig.model.evidence import Evidence
from tracerig.model.ledger import read_ledger
from tracerig.suite import saved
from tracerig.suite.census import load_census
from tracerig.suite.draw import Draw
from tracerig.suite.saved import SavedRun
from tracerig.suite.surroundings import load_effects


def load_subject(folder: Path, run: SavedRun, drawn: Draw, *, truth_only: bool = False) -> Subject:
    written = saved.tracer_files(folder)
    if gone := [name for name in run.tracer_files if name not in written]:
        raise InputError(f"the run saved in {folder} has lost {gone[0]}.", "Run the case again.")
    try:
        return Subject(
            ledger=read_ledger(folder / saved.LEDGER),
            evidence=Evidence(version=1)
            if run.problem or truth_only
            else read_json(folder / saved.EVIDENCE, Evidence, "Run the case again."),
            expect=run.expect,
            key=drawn.workload.key,
            marker=drawn.workload.marker,
            bystander_key=drawn.bystander.key,
            bystander_marker=drawn.bystander.marker,
            stdout=(folder / saved.STDOUT).read_bytes(),
            exit_code=run.exit_code,
            files=written | {name: folder / name for name in (saved.STDOUT, saved.STDERR)},
            window=run.window,
            other_connections=run.other_connections,
            census=load_census(folder),
            effects=load_effects(folder),
        )
    except OSError as error:
        raise InputError(f"cannot read the run saved in {folder}: {error}.", "Run the case again.") from error
