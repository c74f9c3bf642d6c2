"""A tracer's TOML file."""

from pathlib import Path
from typing import Annotated, Any

from msgspec import Meta, Struct

from tracerig.model import settings
from tracerig.model.result import KnownFailure, Level

Command = tuple[str, ...]


class EvidenceSource(Struct, frozen=True, kw_only=True, forbid_unknown_fields=True):
    # Run once the workload has ended.
    collect: Command = ()
    # In the format of model/evidence.py.
    file: str


class Spec(Struct, frozen=True, kw_only=True, forbid_unknown_fields=True):
    name: Annotated[str, Meta(pattern=r"^\w[\w.-]*$")]
    description: str = ""
    levels: tuple[Level, ...]
    # Prints the tracer's version.
    version: Command = ()
    # Must succeed on this machine; else the cases are skipped with what it printed.
    require: Command = ()
    # Prints the plans for ${binary} as `tracerig probes --json` does.
    probe: Command = ()
    # Goes in front of the workload's command.
    wrap: Command = ()
    # For the tracer's commands and the workload alike.
    env: dict[str, str] = {}
    evidence: EvidenceSource
    known_failures: dict[str, KnownFailure] = {}


def load_spec(file: Path) -> Spec:
    table: dict[str, Any] = settings.read_toml(file)
    return settings.convert(table, Spec, file)
