"""What is put before the checks."""

from collections.abc import Mapping
from pathlib import Path

from msgspec import Struct

from tracerig.model.census import Census
from tracerig.model.effects import Effects
from tracerig.model.evidence import Evidence
from tracerig.model.expect import Expect
from tracerig.model.ledger import Ledger


class Subject(Struct, frozen=True, kw_only=True):
    """One finished run: the truth, the claim, and what the run was given."""

    ledger: Ledger
    evidence: Evidence
    expect: Expect = Expect()
    key: str
    marker: str
    bystander_key: str | None = None
    bystander_marker: str | None = None
    # The workload's.
    stdout: bytes = b""
    exit_code: int = 0
    # How many connections the run's network saw that were not the provider's.
    other_connections: int = 0
    # All that the tracer wrote or printed, by the name that a failure should give it.
    files: Mapping[str, Path | bytes] = {}
    # Unix nanoseconds just before the launch, and just after the evidence was collected.
    window: tuple[int, int] | None = None
    # The truth about processes, if the suite watched them.
    census: Census | None = None
    # The truth for `files`, `network` and `mcp`, if the case asked for one of them.
    effects: Effects | None = None
