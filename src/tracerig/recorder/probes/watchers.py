"""The engine's hook for points with the convention `candidate`."""

from tracerig.recorder.probes.plan import Plan
from tracerig.recorder.probes.rustls.watcher import Watcher
from tracerig.recorder.probes.unfollowed import Unfollowed


def watch(plan: Plan) -> Watcher | Unfollowed:
    """What handles the stops at one plan's points in one process."""
    return Watcher(plan) if plan.library == "rustls" else Unfollowed(plan.path)
