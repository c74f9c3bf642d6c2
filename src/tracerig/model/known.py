"""A file of known failures: a table for each case."""

from pathlib import Path

from tracerig.model import settings
from tracerig.model.result import KnownFailure

# The one that lies beside a tracer's file is read with it.
FILE = "known-failures.toml"


def read_known_failures(file: Path) -> dict[str, KnownFailure]:
    tables = settings.read_toml(file).items()
    return {case: settings.convert(table, KnownFailure, f"{file}, [{case}]") for case, table in tables}
