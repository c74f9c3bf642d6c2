"""Proving that a release of a vendor's CLI keeps its headless contract."""

from tracerig.agents.canary.findings import Finding, Report
from tracerig.agents.canary.options import SCENARIOS, Options
from tracerig.agents.canary.runner import run_canary

__all__ = ["SCENARIOS", "Finding", "Options", "Report", "run_canary"]
