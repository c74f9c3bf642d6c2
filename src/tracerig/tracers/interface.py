"""What the suite needs from a tracer."""

from collections.abc import Callable, Mapping, Sequence
from contextlib import AbstractContextManager
from pathlib import Path
from typing import IO, Protocol

from msgspec import Struct

from tracerig.errors import TracerigError
from tracerig.model.census import Launch
from tracerig.model.evidence import Evidence
from tracerig.model.result import About, KnownFailure, Level
from tracerig.process import Network, OutOfTime, Tree
from tracerig.toolchains import Recipe


class TracerFault(TracerigError):
    """The tracer did not start, stop or hand over its evidence, so there is nothing to judge."""


class TracerTooSlow(TracerFault, OutOfTime):
    """One of the tracer's commands, or its daemon, passed its time limit."""


class Stage(Struct, frozen=True, kw_only=True):
    """Where one run takes place."""

    case: str
    run: str
    # Those that the case asks for.
    levels: tuple[Level, ...] = ()
    # The tracer's own. It is kept with the results, and searched for the key.
    folder: Path
    # Private, with a path short enough for Unix sockets, and removed after the run.
    scratch: Path
    network: Network
    # The provider's address and CA, and the workload's builds, by placeholder. Never the key.
    placeholders: Mapping[str, str]
    # Every time limit is multiplied by it.
    time_scale: float = 1
    # Called just before the workload's process is let go.
    on_hold: Callable[[Launch], None] = lambda launch: None


class Probed(Struct, frozen=True):
    """What a tracer's probe finder made of a binary."""

    libraries: tuple[str, ...]
    summary: str
    # False for a tracer that finds more as the workload runs, so that a miss here settles nothing.
    final: bool = True


class Session(Protocol):
    """A tracer that is ready for one workload."""

    @property
    def replacements(self) -> Mapping[str, str]:
        """Placeholders that the workload gets instead of the stage's, such as a proxy's URL."""

    def probe(self, binary: Path) -> Probed | None:
        """None when the tracer has no probe finder."""

    def launch(
        self, argv: Sequence[str], *, env: Mapping[str, str], cwd: Path, stdout: IO[bytes], stderr: IO[bytes]
    ) -> Tree:
        """Start the workload under the tracer. The tree's return code is the workload's."""

    def collect(self) -> Evidence:
        """Called once, after the workload has ended."""


class Tracer(Protocol):
    @property
    def name(self) -> str: ...

    @property
    def relays(self) -> bool:
        """Whether it holds the connections to the provider in the workload's place, as a proxy does."""

    def levels(self, case: str) -> tuple[Level, ...]:
        """The levels that it offers for a case. With none, the case is not run."""

    def applies_to(self, case: str, tags: Sequence[str]) -> bool:
        """Whether it can see into a run with these tags. Any other run is left out."""

    @property
    def misses_second_server(self) -> bool:
        """It stands in front of the provider's first port alone."""

    @property
    def about(self) -> About: ...

    def adapt(self, recipe: Recipe) -> Recipe:
        """A recipe of the workload's, with the tracer installed in it or at the release to be judged."""

    def known_failure(self, case: str) -> KnownFailure | None: ...

    def prepare(self, progress: Callable[[str], None]) -> str:
        """Provision it and return its version. Raises MissingPrerequisite when it cannot run here."""

    def session(self, stage: Stage) -> AbstractContextManager[Session]:
        """Leaving the context ends every process of the tracer's."""
