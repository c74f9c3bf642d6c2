"""What a canary found. Every value is a number or one of our own words, never the vendor's text."""

from collections.abc import Iterable, Mapping
from typing import Literal

from msgspec import Struct, structs

from tracerig.model.result import Check, Verdict

# In a failure's line, after its kind and categories.
_COUNTS = ("provider_errors", "tool_errors", "rate_limits", "event_gaps", "warnings", "stderr_bytes")


class Finding(Struct, frozen=True, kw_only=True):
    """One scenario. None stands for what it does not test, or what the vendor does not report."""

    scenario: str
    verdict: Literal["pass", "fail"]
    # The most telling of `problems`.
    kind: str | None = None
    categories: tuple[str, ...] = ()
    # Of each child. Negative for a signal, and None for one that outlasted its stop.
    exit_codes: tuple[int | None, ...] = ()
    completed_turns: int | None = None
    marker_observed: bool | None = None
    same_provider_session: bool | None = None
    generation: int | None = None
    isolated_cwd: bool | None = None
    active_sessions: int = 0
    # Set when a child had to be stopped.
    forced_stop: Literal["worked", "failed"] | None = None
    provider_errors: int = 0
    tool_errors: int = 0
    rate_limits: int = 0
    event_gaps: int = 0
    warnings: int = 0
    stderr_bytes: int = 0
    problems: tuple[str, ...] = ()
    seconds: float = 0

    @property
    def line(self) -> str:
        hidden = ("scenario", "verdict", "seconds", *(_COUNTS if self.verdict == "pass" else ()))
        fields = structs.asdict(self).items()
        return _line(
            {name: value for name, value in fields if name not in hidden and value not in (None, ())}
        )

    def as_check(self) -> Check:
        return Check(name=self.scenario, verdict=self.verdict, detail=self.line)


class Report(Struct, frozen=True, kw_only=True):
    version: Literal[1] = 1
    verdict: Verdict
    agent: str
    release: str = "unknown"
    mode: Literal["offline", "live"]
    transport: Literal["pipe"] = "pipe"
    seed: int
    # Why nothing ran, and the next step.
    detail: str = ""
    # "namespace", or "proxy-variables" where the kernel refused one; then a note says why.
    network: str | None = None
    notes: tuple[str, ...] = ()
    findings: tuple[Finding, ...] = ()

    @property
    def exit_code(self) -> int:
        return {"pass": 0, "error": 2}.get(self.verdict, 1)

    @property
    def lines(self) -> list[str]:
        """One for a pass, and one for each scenario that failed."""
        head = _line(
            {name: getattr(self, name) for name in ("verdict", "agent", "release", "mode", "transport")}
        )
        if self.verdict == "pass":
            return [f"{head} {_line(self._totals())}"]
        failed = [each for each in self.findings if each.verdict == "fail"]
        return [f"{head} scenario={each.scenario} {each.line}" for each in failed] or [head]

    def _totals(self) -> dict[str, object]:
        def known(name: str) -> list[int]:
            return [value for each in self.findings if (value := getattr(each, name)) is not None]

        def held(name: str) -> bool | None:
            return all(known(name)) if known(name) else None

        answered = [each for each in self.findings if each.scenario != "stop"]
        return {
            "scenarios": tuple(each.scenario for each in self.findings),
            "exit_codes": tuple(code for each in answered for code in each.exit_codes) or None,
            "completed_turns": sum(known("completed_turns")) if known("completed_turns") else None,
            "marker_observed": held("marker_observed"),
            "same_provider_session": held("same_provider_session"),
            "generation": max(known("generation"), default=None),
            "isolated_cwd": held("isolated_cwd"),
            "active_sessions": sum(known("active_sessions")),
        }


def _line(fields: Mapping[str, object]) -> str:
    return " ".join(f"{name}={_word(value)}" for name, value in fields.items())


def _word(value: object) -> str:
    if isinstance(value, Iterable) and not isinstance(value, str):
        return ",".join(map(_word, value))
    return "n/a" if value is None else str(value).lower() if isinstance(value, bool) else str(value)
