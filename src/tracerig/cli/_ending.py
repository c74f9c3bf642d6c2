"""Notes on standard error, and the exit status of a command that stands in front of another."""

import contextlib
import os
import signal
import sys

from tracerig.present.text import harmless


def say(line: str) -> None:
    # The command's status must get through even if standard error is closed or its reader has left.
    with contextlib.suppress(OSError):
        if sys.stderr:
            os.write(sys.stderr.fileno(), os.fsencode(f"tracerig: {harmless(line)}\n"))


def note(line: str) -> None:
    """For a command that runs nothing else."""
    print(f"tracerig: {harmless(line)}", file=sys.stderr)


def end_as(returncode: int) -> int:
    """End as the command did, so that a shell or a supervisor sees the same thing."""
    if returncode >= 0:
        return returncode
    import resource

    resource.setrlimit(resource.RLIMIT_CORE, (0, 0))  # a core of the tracer would hold unmasked bytes
    with contextlib.suppress(OSError, ValueError):  # SIGKILL has no disposition
        signal.signal(-returncode, signal.SIG_DFL)
        signal.pthread_sigmask(signal.SIG_UNBLOCK, [-returncode])
    os.kill(os.getpid(), -returncode)
    return 128 - returncode  # as process 1 of a container, which cannot signal itself
