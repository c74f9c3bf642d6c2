"""What can be read of a process while it lasts. Each reading has its time on the monotonic clock."""

import contextlib
import ctypes
import fcntl
import os
import struct
import time
from typing import NamedTuple

# From linux/pidfd.h, 6.15: the request, its mask for the exit status, and a `struct pidfd_info`.
_PIDFD_GET_INFO, _INFO_EXIT = 0xC040FF0B, 1 << 3
_INFO = struct.Struct("=Q52xi")
# Descriptors are scarce, and a status is only ever a help.
_MOST_PIDFDS = 128
# Fields of /proc/PID/stat, counted from the one after the name.
_ARG_START, _ARG_END = 45, 46
# The same on every processor. A Python that was built for an old kernel has no os.pidfd_open.
_SYS_PIDFD_OPEN = 434

# It keeps the GIL, which could take longer to get back than a process lasts.
_libc = ctypes.PyDLL(None)


class CommandLine(NamedTuple):
    pid: int
    began: int
    ended: int
    data: bytes
    # Of the place that the kernel made for the arguments, whatever has been written there since.
    size: int


class Status(NamedTuple):
    """How the process ended that had `pid` at the time `opened`."""

    pid: int
    opened: int
    exit_code: int


def read_command_line(pid: int) -> CommandLine | None:
    """None if the process is gone. Its data is empty in the middle of an exec, and for a zombie."""
    began = time.monotonic_ns()
    try:
        with open(f"/proc/{pid}/cmdline", "rb", buffering=0) as file:
            if not (data := file.read()):
                return CommandLine(pid, began, began, b"", 0)
        with open(f"/proc/{pid}/stat", "rb", buffering=0) as file:
            fields = file.read().rpartition(b")")[2].split()
    except OSError:
        return None
    return CommandLine(pid, began, time.monotonic_ns(), data, int(fields[_ARG_END]) - int(fields[_ARG_START]))


class Statuses:
    """A pidfd that was opened in time gives the exit status, once the process's parent has reaped it."""

    def __init__(self) -> None:
        self.known: list[Status] = []
        self._open: dict[int, tuple[int, int]] = {}

    def follow(self, pid: int) -> None:
        if len(self._open) >= _MOST_PIDFDS // 2:
            self.gather()
        if len(self._open) < _MOST_PIDFDS:
            fd = _libc.syscall(*map(ctypes.c_long, (_SYS_PIDFD_OPEN, pid, 0)))
            if fd >= 0:
                self._open[fd] = pid, time.monotonic_ns()

    def gather(self) -> None:
        for fd in list(self._open):
            # An older kernel refuses, at once or when the process is gone.
            with contextlib.suppress(OSError):
                mask, status = _INFO.unpack(fcntl.ioctl(fd, _PIDFD_GET_INFO, _INFO.pack(_INFO_EXIT, 0)))
                if not mask & _INFO_EXIT:
                    continue
                self.known.append(Status(*self._open[fd], os.waitstatus_to_exitcode(status)))
            del self._open[fd]
            os.close(fd)

    def close(self) -> None:
        self.gather()
        while self._open:
            os.close(self._open.popitem()[0])
