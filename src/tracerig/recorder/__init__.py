"""The built-in tracer, and the API for reading what it recorded."""

from tracerig.recorder.store.reader import Trace, open_trace
from tracerig.recorder.store.records import Call

__all__ = ["Call", "Trace", "open_trace"]
