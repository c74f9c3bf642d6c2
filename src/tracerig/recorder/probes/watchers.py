"""The engine's hook for points with the convention `candidate`."""

from typing import Protocol

from tracerig.recorder.probes.hit import Hit
from tracerig.recorder.probes.plan import Plan
from tracerig.recorder.probes.unfollowed import Unfollowed


class Watcher(Protocol):
    def hit(self, hit: Hit) -> None: ...


def watch(plan: Plan) -> Watcher:
    """What handles the stops at one plan's points in one process. Most commands need neither import."""
    if plan.library == "rustls":
        from tracerig.recorder.probes.rustls import watcher as rustls

        return rustls.Watcher(plan)
    if plan.library == "jdk":
        from tracerig.recorder.probes.jdk import watcher as jdk

        return jdk.Watcher()
    return Unfollowed(plan.path)
