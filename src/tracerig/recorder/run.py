"""Runs a command under the capture engine, and records it."""

import os
import time
from collections.abc import Mapping, Sequence
from contextlib import ExitStack, closing
from pathlib import Path
from typing import NamedTuple

from tracerig import __version__
from tracerig.errors import TracerigError
from tracerig.recorder.capture import Capture
from tracerig.recorder.masking import Secrets, mask_arguments, mask_text
from tracerig.recorder.probes import plans_for, watch
from tracerig.recorder.recording import Recording
from tracerig.tracefile.kinds import KINDS
from tracerig.tracefile.records import Run
from tracerig.tracefile.writer import Writer


class Ending(NamedTuple):
    # The command's, as in subprocess: negative for a signal.
    returncode: int
    # Why the trace could not be written to its end, or None.
    write_failure: str | None


def record(argv: Sequence[str], output: Path, name: str | None, env: Mapping[str, str]) -> Ending:
    """Run `argv` with this process's stdio, and write its trace to `output`."""
    secrets = Secrets(os.environb | {os.fsencode(key): os.fsencode(value) for key, value in env.items()})
    run = Run(
        id=os.urandom(16).hex(),
        name=mask_text(name or os.path.basename(argv[0]), secrets),
        command=mask_arguments([os.fsencode(argument) for argument in argv], secrets),
        tracer_version=__version__,
        start_ns=time.time_ns(),
        captured=("rows", *KINDS),
    )
    _reserve_closed_streams()
    with closing(Writer(output, run)) as writer:
        recording = Recording(writer, secrets)
        with ExitStack() as running:
            try:
                capture = running.enter_context(Capture(argv, lambda path, _: plans_for(path), env, watch))
            except TracerigError:
                writer.discard()
                raise
            for batch in capture:
                recording.add(batch)
        recording.end(time.time_ns())
        writer.finish(time.time_ns(), capture.returncode)
    return Ending(capture.returncode, writer.failure)


def _reserve_closed_streams() -> None:
    """Otherwise SQLite fills those numbers with descriptors that the command would inherit."""
    while (descriptor := os.open(os.devnull, os.O_RDWR | os.O_CLOEXEC)) <= 2:
        pass
    os.close(descriptor)
