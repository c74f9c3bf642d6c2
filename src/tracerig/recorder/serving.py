"""`trace --leave-running`. What a command leaves running cannot do without its tracer, and a tracee cannot be
handed to another process. So the tracer is a child from the start, and this process stands in for it."""

import ctypes
import marshal
import os
import signal
import sys
import traceback
from collections.abc import Callable
from typing import Any, BinaryIO

from tracerig.errors import TracerigError
from tracerig.recorder.capture import LaunchError, relaying_to
from tracerig.recorder.run import Ending, StandIn

_PR_SET_PDEATHSIG = 1


def in_background(record: Callable[[StandIn], Ending]) -> Ending:
    """Returns when the command has ended. The tracer goes on until all that it left running has."""
    ours, theirs = os.pipe()
    stand_in = os.getpid()
    if not (tracer := os.fork()):
        try:
            os.close(ours)
            _trace(record, _Channel(stand_in, theirs))
        except BaseException:
            traceback.print_exc()
        finally:
            os._exit(0)
    os.close(theirs)
    with open(ours, "rb") as channel, relaying_to(_receive(channel)[0]):
        ending = Ending(*_receive(channel))
    if not ending.serving:
        os.waitpid(tracer, 0)
    return ending


def _receive(channel: BinaryIO) -> tuple[Any, ...]:
    try:
        kind, *fields = marshal.load(channel)
    except EOFError:
        raise TracerigError("the tracer ended before the command did.", "See what it said above.") from None
    if kind == "refused":
        raise LaunchError(*fields) if len(fields) > 2 else TracerigError(*fields)
    return tuple(fields)


class _Channel:
    def __init__(self, stand_in: int, descriptor: int) -> None:
        self.pid = stand_in
        self._descriptor: int | None = descriptor

    def send(self, *message: str | int | None) -> None:
        if self._descriptor is not None:
            os.write(self._descriptor, marshal.dumps(message))

    def launched(self, root: int) -> None:
        # The command stays in the job's group. A signal to that group must not reach it by a third way.
        os.setpgid(0, 0)
        signal.pthread_sigmask(signal.SIG_BLOCK, [signal.SIGTTOU])  # a note may be written to the terminal
        self.send("launched", root)

    def ended(self, ending: Ending) -> None:
        _die_with_parent(0)
        # A reader of the command's output waits for every copy of it to be closed.
        with open(os.devnull, "r+b") as nowhere:
            for descriptor in map(int, os.listdir("/proc/self/fd")):
                if os.path.exists(f"/proc/self/fd/{descriptor}") and os.get_inheritable(descriptor):
                    os.dup2(nowhere.fileno(), descriptor)
        self.send("ended", *ending)
        self._descriptor = None


def _trace(record: Callable[[StandIn], Ending], channel: _Channel) -> None:
    _die_with_parent(signal.SIGKILL)
    if os.getppid() != channel.pid:
        sys.exit()
    try:
        channel.ended(record(channel))
    except LaunchError as error:
        channel.send("refused", error.cause, error.next_step, error.returncode)
    except TracerigError as error:
        channel.send("refused", error.cause, error.next_step)


def _die_with_parent(number: int) -> None:
    ctypes.CDLL(None).prctl(_PR_SET_PDEATHSIG, number, 0, 0, 0)
