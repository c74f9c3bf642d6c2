"""Verdicts, as results.json holds them."""

from collections.abc import Iterable
from typing import Annotated, Literal, get_args

from msgspec import Meta, Struct

Level = Literal[
    "bytes", "http", "llm", "graph", "otel", "process", "secrets", "isolation", "files", "network", "mcp"
]
LEVELS: tuple[Level, ...] = get_args(Level)
# What a case or `judge` gets without asking. It never grows: a later level is asked for by name.
DEFAULT_LEVELS: tuple[Level, ...] = (
    "bytes",
    "http",
    "llm",
    "graph",
    "otel",
    "process",
    "secrets",
    "isolation",
)
# Only a level is ever `not judged`: the run gave it nothing that could prove or disprove it.
Verdict = Literal["pass", "fail", "unsupported", "skipped", "error", "not judged"]
WORST_FIRST: tuple[Verdict, ...] = ("error", "fail", "skipped", "not judged", "pass", "unsupported")
# Controlled: the library under the probes is a stand-in made for the test.
Coverage = Literal["real", "controlled"]


class Difference(Struct, frozen=True, kw_only=True):
    """Ledger and evidence side by side, as short printable excerpts that hold no key."""

    where: str
    expected: str
    seen: str
    # The first differing byte of the whole value, and where it falls in the two excerpts.
    offset: int | None = None
    column: int | None = None


class Finding(Struct, frozen=True, kw_only=True, omit_defaults=True):
    """One thing that a level found wrong."""

    detail: str
    # The index of the ledger's call and the name of the field, where it is about one.
    call: int | None = None
    field: str | None = None
    difference: Difference | None = None


class Check(Struct, frozen=True, kw_only=True, omit_defaults=True):
    # A proof level or, in a case that drives agents, a scenario.
    name: str
    verdict: Verdict
    detail: str
    # That of the first finding that has one.
    difference: Difference | None = None
    findings: tuple[Finding, ...] = ()
    # Fields that the truth has, and that would have been compared had the tracer reported them.
    not_reported: tuple[str, ...] = ()


def overall(checks: Iterable[Check]) -> tuple[Verdict, str]:
    """The verdict of the worst check and, unless that is a pass, its reason."""
    worst = min(checks, key=lambda check: WORST_FIRST.index(check.verdict), default=None)
    if worst is None:
        return "error", "nothing was checked"
    return worst.verdict, "" if worst.verdict == "pass" else f"{worst.name}: {worst.detail}"


class KnownFailure(Struct, frozen=True, kw_only=True, forbid_unknown_fields=True, omit_defaults=True):
    """A tracer's own admission. Exactly these levels must fail, or the run does."""

    levels: Annotated[tuple[Level, ...], Meta(min_length=1)]
    reason: Annotated[str, Meta(min_length=1)]
    # If it is given, exactly these must be found as well, each as `run: level: field`.
    findings: tuple[str, ...] | None = None


class About(Struct, frozen=True, kw_only=True, forbid_unknown_fields=True, omit_defaults=True):
    """What a reader of a scoreboard needs to know of a tracer."""

    group: Literal["library", "proxy", "system", "cli"] | None = None
    description: str = ""
    homepage: str = ""
    # Which of its evidence is the work of code that tracerig's authors wrote for it.
    glue: str = ""
    # How it was set up, line by line, with the placeholders of its file.
    settings: tuple[str, ...] = ()


class RunResult(Struct, frozen=True, kw_only=True):
    name: str
    coverage: Coverage
    seconds: float
    verdict: Verdict
    checks: tuple[Check, ...]
    detail: str = ""
    # The part of `seconds` from the launch under the tracer to that command's exit.
    workload_seconds: float = 0


class Result(Struct, frozen=True, kw_only=True):
    """One case under one tracer. Each check stands for all the runs: the worst of them."""

    case: str
    tracer: str
    seconds: float
    verdict: Verdict
    checks: tuple[Check, ...]
    # Why it did not pass, with the step that mends a skip or an error.
    detail: str = ""
    description: str = ""
    runs: tuple[RunResult, ...] = ()
    # The reason from the tracer's file, when it fails just as that file says it does.
    known_failure: str | None = None
    # Whether each of its findings was known too. Such a result is as good as a pass for the exit status.
    accepted: bool = False
    # "namespace", or "proxy-variables" where the kernel refused one; then a note says why.
    network: str | None = None
    notes: tuple[str, ...] = ()
    seed: int | None = None
    sabotage: str | None = None
    tracer_version: str = ""
    # Of the workloads, by recipe.
    versions: dict[str, str] = {}
    # When the case began to run, which a recheck does not change: ISO 8601, in UTC.
    started: str = ""
    # Whether only some of the case's levels or scenarios were asked for.
    partial: bool = False
    # The command that repeats this result.
    repeat: str = ""
    about: About | None = None
    # The optional fields that the case is about.
    focus: tuple[str, ...] = ()
    # Where the case's files are, each run's in its own folder. In results.json it is relative to that file.
    folder: str = ""


class Results(Struct, frozen=True, kw_only=True):
    version: Literal[1]
    results: tuple[Result, ...]
    machine: str = ""
    tracerig: str = ""
    # ISO 8601, in UTC.
    finished: str = ""
    # True when Ctrl-C ended the run, so that cases are missing.
    interrupted: bool = False
    # Whether a skip counts as a failure.
    strict: bool = False

    @property
    def exit_code(self) -> int:
        verdicts = {result.verdict for result in self.results if result.known_failure is None}
        if "error" in verdicts:
            return 2
        failed = "fail" in verdicts or (self.strict and "skipped" in verdicts)
        proven = "pass" in verdicts or any(result.accepted for result in self.results)
        return 1 if failed or self.interrupted or not proven else 0
