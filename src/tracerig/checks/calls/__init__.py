"""Holding what a tracer says of model calls against the ledger's calls."""

from tracerig.checks.calls.index import NONE, Calls, group

__all__ = ["NONE", "Calls", "group"]
