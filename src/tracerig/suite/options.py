"""How to run and judge cases."""

import secrets
from collections.abc import Callable
from pathlib import Path

from msgspec import Struct, field

from tracerig.model.result import Level, Result
from tracerig.tracers import DEFAULT_TRACER


def new_seed() -> int:
    # Too many to try against a marker, and still exact in any reader of JSON.
    return secrets.randbelow(10**15)


def _ignore(_: object) -> None:
    pass


class Options(Struct, frozen=True, kw_only=True):
    out: Path = Path("results")
    # A shipped tracer's name, or the path of a tracer's file.
    tracer: str = DEFAULT_TRACER
    # The folder of a tracer's compiled binaries.
    bin_dir: Path | None = None
    jobs: int = 1
    # Count a skip as a failure.
    strict: bool = False
    seed: int = field(default_factory=new_seed)
    # Draw a seed for each case instead, so that a finished case's files say nothing of the next.
    seed_per_case: bool = False
    # Multiplies every time limit of a run.
    time_scale: float = 1
    # Judge only these; none means all that each case asks for.
    levels: tuple[Level, ...] = ()
    # Perform only the runs of these names; none means all.
    runs: tuple[str, ...] = ()
    # In place of the one beside the tracer's file.
    known_failures: Path | None = None
    sabotage: str | None = None
    # Relay every case to a real provider. The other three apply to such runs alone.
    live: bool = False
    upstream_base_url: str | None = None
    upstream_api_key_env: str | None = None
    model: str | None = None
    # Both may be called from several threads.
    on_progress: Callable[[str], None] = _ignore
    on_result: Callable[[Result], None] = _ignore
