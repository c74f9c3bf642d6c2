"""The built-in tracer, and the API for reading what it recorded."""

from tracerig.recorder.bodies import read_exchanges
from tracerig.tracefile.reader import Trace, open_trace
from tracerig.tracefile.records import Call

__all__ = ["Call", "Trace", "open_trace", "read_exchanges"]
