"""What to say when a time limit has passed."""

import os

from tracerig.errors import TracerigError


class OutOfTime(TracerigError):
    """A time limit passed, which by itself does not show whose fault that is."""

    def explained(self, *known: str) -> str:
        """For `tracerig check`, with the facts that help to tell a slow machine from a hang."""
        load = f"the load was {os.getloadavg()[0]:.1f} on {len(os.sched_getaffinity(0))} cores"
        return (
            f"{self}\nThe machine may be too slow, or the tracer may hang the workload: "
            f"{'; '.join([*known, load])}.\nRaise every time limit with --time-scale FACTOR."
        )
