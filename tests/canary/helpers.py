from tracerig.agents.canary import Options
from tracerig.agents.canary.runner import run_scenarios
from tracerig.paths import shipped
from tracerig.toolchains import Artifact

STAND_IN = shipped() / "workloads" / "standin" / "cli.py"


def faults(*names):
    return tuple(f"--fault={name}" for name in names)


def play(scenario, *args, vendor="claude", **options):
    """One scenario's finding on the stand-in."""
    options = Options(vendor, scenarios=(scenario,), args=args, **options)
    report = run_scenarios(options, Artifact(vendor, STAND_IN, "0.0.1"))
    (finding,) = report.findings
    assert report.verdict == finding.verdict
    return finding
