from tracerig.api.checking import check
from tracerig.api.recording import record
from tracerig.api.replaying import replay
from tracerig.provider import Provider
from tracerig.tracefile.reader import open_trace

__version__: str
__all__ = ["Provider", "check", "open_trace", "record", "replay"]
