"""Traces its arguments, then prints what it saw to stderr as a Python literal."""

import os
import sys

from tracerig.recorder.capture import Capture
from tracerig.recorder.capture.events import Data, Diagnostic
from tracerig.recorder.probes import plans_for

# A sanitizer's runtime is for the engine, not for the command.
os.environ.pop("LD_PRELOAD", None)
with Capture(sys.argv[1:], lambda path, executable: plans_for(path)) as capture:
    events = [event for batch in capture for event in batch]
report = {
    "returncode": capture.returncode,
    "plaintext": b"".join(event.data for event in events if isinstance(event, Data)),
    "degraded": [event.message for event in events if isinstance(event, Diagnostic) and event.degrades],
}
print(report, file=sys.stderr)
