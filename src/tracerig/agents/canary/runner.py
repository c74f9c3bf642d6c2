"""A canary from its options to its reports."""

import contextlib
import re
import shlex
import subprocess
import time
from pathlib import Path

from msgspec.structs import replace

from tracerig.agents.agent import on_path
from tracerig.agents.canary.debug_log import DebugLog
from tracerig.agents.canary.findings import Finding, Report
from tracerig.agents.canary.options import LIVE_SWITCH, SCENARIOS, Options
from tracerig.agents.canary.scenarios import play
from tracerig.agents.canary.trial import Stage
from tracerig.agents.turn import TURN_SECONDS
from tracerig.agents.vendors import find_vendor
from tracerig.errors import MissingPrerequisite, TracerigError
from tracerig.model.result import Result, overall
from tracerig.process import Network, complete
from tracerig.report import now, summarise, write_reports
from tracerig.toolchains import Artifact, build, recipes
from tracerig.tracers import DEFAULT_TRACER

_VERSION_SECONDS = 30.0


def run_canary(options: Options) -> Report:
    """Provision or find the CLI, run the scenarios, and write the reports if there is an `out`."""
    began, started = time.monotonic(), now()
    ledgers = None
    if options.out:
        # An earlier run's green reports must not stand for this one if it is killed.
        write_reports(summarise([], interrupted=True), options.out)
        ledgers = options.out / "canary" / options.vendor
        for stale in ledgers.glob("*/ledger.jsonl"):
            stale.unlink()
    try:
        report = _wrong_launcher(options) or run_scenarios(options, _artifact(options), ledgers)
    except TracerigError as error:
        verdict = "skipped" if isinstance(error, MissingPrerequisite) else "error"
        report = replace(_blank(options), verdict=verdict, detail=str(error))
    if options.out:
        result = _result(report, options, started, time.monotonic() - began)
        write_reports(summarise([result]), options.out)
    return report


def run_scenarios(
    options: Options, artifact: Artifact, ledgers: Path | None = None, network: Network | None = None
) -> Report:
    """The scenarios alone, on a CLI that is at hand. Each one's ledger goes in a folder of `ledgers`."""
    report, findings = _blank(options), []
    with contextlib.ExitStack() as stack:
        log = None
        if options.debug_log:
            log = stack.enter_context(contextlib.closing(DebugLog(options.debug_log)))
        network = None if options.live else network or stack.enter_context(Network())
        if network and network.isolated:
            report = replace(report, network="namespace")
        elif network:
            report = replace(report, network="proxy-variables", notes=(network.reason,))
        stage = Stage(find_vendor(options.vendor), artifact, options, network, log, ledgers)
        for name in dict.fromkeys(options.scenarios):
            findings.append(finding := play(stage, name))
            options.on_progress(f"{options.vendor} {name}: {finding.verdict} in {finding.seconds:.1f} s")
    verdict, _ = overall(each.as_check() for each in findings)
    return replace(report, verdict=verdict, release=artifact.version, findings=tuple(findings))


def _blank(options: Options) -> Report:
    return Report(
        verdict="fail", agent=options.vendor, mode="live" if options.live else "offline", seed=options.seed
    )


def _wrong_launcher(options: Options) -> Report | None:
    if not options.launcher:
        return None
    try:
        if (found := on_path(find_vendor(options.vendor))).samefile(options.launcher):
            return None
        detail = f"PATH resolves `{options.vendor}` to {found}, not to {options.launcher}.\nMend PATH."
    except MissingPrerequisite as error:
        detail = str(error)
    finding = Finding(scenario="launcher", verdict="fail", kind="wrong-launcher")
    return replace(_blank(options), detail=detail, findings=(finding,))


def _artifact(options: Options) -> Artifact:
    vendor = find_vendor(options.vendor)
    if options.live:
        path = on_path(vendor)
        return Artifact(vendor.name, path, _installed_release(path))
    version = str(on_path(vendor)) if options.launcher else options.version
    return build(recipes()[vendor.name], progress=options.on_progress, version=version)


def _installed_release(path: Path) -> str:
    """In the user's environment, which a version manager's shim needs."""
    try:
        said = complete([path, "--version"], timeout=_VERSION_SECONDS).stdout
    except subprocess.TimeoutExpired:
        said = b""
    number = re.search(rb"\d+\.\d+\.\d+", said)
    return number[0].decode() if number else "unknown"


def _result(report: Report, options: Options, started: str, seconds: float) -> Result:
    checks = tuple(each.as_check() for each in report.findings)
    return Result(
        case=f"canary-{report.agent}{'-live' if options.live else ''}",
        # The column in which the canary cases stand.
        tracer=DEFAULT_TRACER,
        description=f"`{report.agent}` keeps its headless contract",
        seconds=round(seconds, 3),
        verdict=report.verdict,
        checks=checks,
        detail=report.detail or overall(checks)[1],
        network=report.network,
        notes=report.notes,
        seed=report.seed,
        versions={report.agent: report.release},
        started=started,
        partial=set(options.scenarios) != set(SCENARIOS),
        repeat=_repeat(options),
    )


def _repeat(options: Options) -> str:
    flags = {
        "version": options.version,
        "launcher": options.launcher,
        "fault": options.fault,
        "timeout": None if options.turn_seconds == TURN_SECONDS else options.turn_seconds,
        "seed": options.seed,
    }
    words = ["tracerig", "canary", options.vendor]
    words += [f"--scenario={name}" for name in options.scenarios if options.scenarios != SCENARIOS]
    words += [f"--{name}={value}" for name, value in flags.items() if value is not None]
    if options.live:
        words = [f"{LIVE_SWITCH}=1", *words, "--live"]
    return shlex.join([*words, *(["--", "..."] if options.args else [])])
