"""Scaling time limits, and what to say when one has passed."""

import os

from tracerig.errors import InputError, TracerigError

TIME_SCALE = "TRACERIG_TIME_SCALE"


def read_time_scale(given: str | None = None) -> float:
    text = (os.environ.get(TIME_SCALE) or "1") if given is None else given
    try:
        return float(text)
    except ValueError:
        where = TIME_SCALE if given is None else "--time-scale"
        raise InputError(f"{where} is {text!r}, which is not a number.", "Give one such as 2.5.") from None


def scale_environment(time_scale: float) -> dict[str, str]:
    """Tells a workload or a tracer that has time limits of its own."""
    return {} if time_scale == 1 else {TIME_SCALE: f"{time_scale:g}"}


class OutOfTime(TracerigError):
    """A time limit passed, which by itself does not show whose fault that is."""

    def explained(self, *known: str) -> str:
        """For `tracerig check`, with the facts that help to tell a slow machine from a hang."""
        load = f"the load was {os.getloadavg()[0]:.1f} on {len(os.sched_getaffinity(0))} cores"
        return (
            f"{self}\nThe machine may be too slow, or something hangs: "
            f"{'; '.join([*known, load])}.\nRaise every time limit with --time-scale FACTOR."
        )
