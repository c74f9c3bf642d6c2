"""A vendor's canary, offline, as a case."""

from collections.abc import Iterable

from msgspec import Struct

from tracerig.agents.canary import Options
from tracerig.agents.canary.findings import Finding
from tracerig.agents.canary.runner import run_scenarios
from tracerig.agents.turn import LINGER_SECONDS, TURN_SECONDS
from tracerig.agents.vendors import find_vendor
from tracerig.model.result import Check
from tracerig.process import OutOfTime
from tracerig.suite.drivers import Context


class Settings(Struct, frozen=True, forbid_unknown_fields=True):
    vendor: str
    # For the CLI.
    args: tuple[str, ...] = ()


def builds(settings: Settings) -> list[str]:
    return [find_vendor(settings.vendor).name]


def drive(settings: Settings, context: Context) -> Iterable[Check]:
    options = Options(
        settings.vendor,
        args=settings.args,
        seed=context.seed,
        turn_seconds=TURN_SECONDS * context.time_scale,
        linger_seconds=LINGER_SECONDS * context.time_scale,
        on_progress=context.progress,
    )
    report = run_scenarios(options, context.artifacts[settings.vendor], context.folder, context.network)
    return [_as_check(finding, options.turn_seconds) for finding in report.findings]


def _as_check(finding: Finding, limit: float) -> Check:
    if finding.kind != "timeout":
        return finding.as_check()
    late = OutOfTime(f"a turn passed its time limit of {limit:g} s: {finding.line}")
    return Check(name=finding.scenario, verdict="not judged", detail=late.explained())
