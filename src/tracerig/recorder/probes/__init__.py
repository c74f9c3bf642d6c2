"""An ELF file in, probe points out."""

from tracerig.recorder.probes.cache import plans_for
from tracerig.recorder.probes.plan import Plan, Point, UnreadableBinary
from tracerig.recorder.probes.watchers import watch

__all__ = ["Plan", "Point", "UnreadableBinary", "plans_for", "watch"]
