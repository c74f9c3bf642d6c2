"""The runner: cases in, verdicts out."""

from tracerig.suite.catalog import all_cases, find_cases
from tracerig.suite.options import Options
from tracerig.suite.runner import check, recheck

__all__ = ["Options", "all_cases", "check", "find_cases", "recheck"]
