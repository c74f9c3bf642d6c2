"""The keys of a tracer's TOML file. docs/tracers.md says what each means."""

from collections.abc import Collection, Iterator
from functools import reduce
from typing import Annotated, Any, Literal

from msgspec import Meta, Struct
from packaging.requirements import InvalidRequirement, Requirement

from tracerig.model.result import KnownFailure, Level

Command = tuple[str, ...]
Seconds = Annotated[float, Meta(gt=0, le=86400)]


class _Table(Struct, frozen=True, kw_only=True, forbid_unknown_fields=True):
    pass


class Binaries(_Table, frozen=True, kw_only=True):
    """Compiled programs that the user supplies, in the folder ${bin_dir}."""

    files: Annotated[tuple[str, ...], Meta(min_length=1)]
    # The environment variable that names the folder when --bin-dir does not.
    setting: str = ""
    # A sentence on how to get them.
    hint: str = ""


class DaemonSpec(_Table, frozen=True, kw_only=True):
    start: Annotated[Command, Meta(min_length=1)]
    # It is ready when all of these that are given hold.
    ready_text: str = ""
    ready_port: str = ""
    ready_command: Command = ()
    ready_seconds: Seconds = 60
    stop: Command = ()
    # Sent after `stop`. With neither, SIGTERM.
    signal: Literal["SIGTERM", "SIGINT", "SIGHUP", "SIGQUIT", "SIGUSR1", "SIGUSR2"] | None = None
    stop_seconds: Seconds = 30


class EvidenceSource(_Table, frozen=True, kw_only=True):
    # Run once the workload and the daemon have ended.
    collect: Command = ()
    # In the format of model/evidence.py.
    file: str = ""
    # Whether to start a receiver at ${otlp_endpoint}.
    otlp: bool = False
    # The tracer's names of attributes, and those to read them by. TOML nests a dotted name without quotes.
    rename: dict[str, Any] = {}

    def __post_init__(self) -> None:
        if self.renamed and not self.otlp:
            raise ValueError("rename needs otlp = true")

    @property
    def renamed(self) -> dict[str, str]:
        return dict(_dotted(self.rename))


def _dotted(table: dict[str, Any], prefix: str = "") -> Iterator[tuple[str, str]]:
    for key, value in table.items():
        if isinstance(value, dict):
            yield from _dotted(value, f"{prefix}{key}.")
        elif not (isinstance(value, str) and value):
            raise ValueError(f"rename must give '{prefix}{key}' the name of an attribute, in quotes")
        elif key.endswith("*") != value.endswith("*") or "*" in prefix + key[:-1] + value[:-1]:
            raise ValueError(
                f"rename has '{prefix}{key}' = '{value}', but a * must end both names or be in neither"
            )
        else:
            yield prefix + key, value


class PythonSpec(_Table, frozen=True, kw_only=True):
    """A library, which is installed in each virtualenv of the workload's."""

    # The first is the one that NAME@VERSION is about.
    install: Annotated[tuple[str, ...], Meta(min_length=1)]
    # A file of pins, which win over the workload's own.
    constraints: str = ""
    # Code that each Python process of the workload runs first.
    startup: str = ""

    def __post_init__(self) -> None:
        for each in self.install:
            try:
                Requirement(each)
            except InvalidRequirement as error:
                raise ValueError(f"'{each}' is not a requirement such as `name` or `name>=2`") from error


class NodeSpec(_Table, frozen=True, kw_only=True):
    """A library, which is installed beside the packages of a Node workload."""

    # The first is the one that NAME@VERSION is about.
    install: Annotated[tuple[Annotated[str, Meta(pattern=r"^@?\w")], ...], Meta(min_length=1)]
    # A folder with a package.json and its lock file, which take the place of the workload's own.
    lock: str = ""
    # A module that each Node process of the workload imports first.
    startup: str = ""
    # The workload's `npm-project` recipe.
    project: str = "sdk-node"


class Settings(_Table, frozen=True, kw_only=True):
    """What a case, or one of its runs, may set for itself."""

    # Run in turn before the daemon starts. A case's come after the file's.
    setup: tuple[Annotated[Command, Meta(min_length=1)], ...] = ()
    # Goes in front of the workload's command.
    wrap: Command | None = None
    # For the tracer's commands and the workload alike.
    env: dict[str, str] = {}
    # Placeholders that the workload gets instead of the provider's.
    replace: dict[str, str] = {}
    # The values of ${var.NAME}.
    vars: dict[str, str] = {}

    def overlaid(self, other: "Settings") -> "Settings":
        return Settings(
            setup=self.setup + other.setup,
            wrap=self.wrap if other.wrap is None else other.wrap,
            env=self.env | other.env,
            replace=self.replace | other.replace,
            vars=self.vars | other.vars,
        )


class CaseSettings(Settings, frozen=True, kw_only=True):
    levels: tuple[Level, ...] | None = None
    runs: dict[str, Settings] = {}


class Spec(Settings, frozen=True, kw_only=True):
    name: Annotated[str, Meta(pattern=r"^\w[\w.-]*$")]
    description: str = ""
    # For the scoreboard: see About.
    group: Literal["library", "proxy", "system", "cli"] | None = None
    homepage: str = ""
    glue: str = ""
    levels: tuple[Level, ...]
    # The tags that a run must have. Of an inner list, any one will do.
    needs: tuple[str | Annotated[tuple[str, ...], Meta(min_length=1)], ...] = ()
    # A run with any of these tags is left out.
    not_for: tuple[str, ...] = ()
    # Whether the tracer, and not the workload, holds the connection to the provider.
    relays: bool = False
    # The file names of programs that the tracer runs from inside the workload, and need not report.
    helpers: tuple[str, ...] = ()
    binaries: Binaries | None = None
    python: PythonSpec | None = None
    node: NodeSpec | None = None
    # The recipe that NAME@VERSION is about. By default it is the first in the build.toml beside the file.
    release: str = ""
    # Prints the tracer's version.
    version: Command = ()
    # Must succeed on this machine; else the cases are skipped with what it printed.
    require: Command = ()
    # Prints the plans for ${binary} as `tracerig probes --json` does.
    probe: Command = ()
    # Whether a library that `probe` misses fails the run. If not, its answer is only recorded.
    probe_must_find: bool = True
    # Destination to the name of a template beside the file; once loaded, to the template's text.
    files: dict[str, str] = {}
    daemon: DaemonSpec | None = None
    # Run to its end while the workload's process, ${pid}, is held.
    attach: Command = ()
    evidence: EvidenceSource
    # Folders that hold cases of the author's own, so that the tables below may name them.
    case_dirs: tuple[str, ...] = ()
    cases: dict[str, CaseSettings] = {}
    # For the runs of that name in every case, and for the cases that ask for that level.
    runs: dict[str, Settings] = {}
    asked: dict[Level, Settings] = {}
    known_failures: dict[str, KnownFailure] = {}

    def levels_for(self, case: str) -> tuple[Level, ...]:
        own = self.cases.get(case, CaseSettings()).levels
        return self.levels if own is None else own

    @property
    def needed_tags(self) -> list[set[str]]:
        return [{need} if isinstance(need, str) else set(need) for need in self.needs]

    def applies_to(self, case: str, tags: Collection[str]) -> bool:
        """A case whose own table gives `levels` is an exception to `needs` and `not_for`."""
        excepted = self.cases.get(case, CaseSettings()).levels is not None
        fits = all(any_of.intersection(tags) for any_of in self.needed_tags)
        return excepted or (fits and set(self.not_for).isdisjoint(tags))

    def settings_for(self, case: str, run: str, levels: Collection[Level] = ()) -> Settings:
        own = self.cases.get(case, CaseSettings())
        layers = (*map(self.asked.get, levels), self.runs.get(run), own, own.runs.get(run))
        return reduce(Settings.overlaid, filter(None, layers), self.overlaid(Settings()))
