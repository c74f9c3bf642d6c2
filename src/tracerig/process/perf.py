"""The kernel's own news of the forks, execs and exits below one process, by perf_event_open(2).

The event counts nothing and stops no one. It needs no privilege for a process of one's own.
"""

import contextlib
import ctypes
import errno
import mmap
import os
import platform
import struct
import time
from collections.abc import Iterator
from typing import Literal, NamedTuple

# From linux/perf_event.h.
_SYSCALL = {"x86_64": 298, "aarch64": 241}
_SOFTWARE, _DUMMY, _SAMPLE_TIME, _FD_CLOEXEC = 1, 9, 1 << 2, 1 << 3
_FLAG_BITS = {
    "inherit": 1,
    "exclude_kernel": 5,
    "exclude_hv": 6,
    "mmap": 8,
    "comm": 9,
    "task": 13,
    "watermark": 14,
    "sample_id_all": 18,
    "comm_exec": 24,
    "use_clockid": 25,
}
# type, size, config, sample_type, flags, wakeup_watermark, clockid
_ATTRIBUTES = struct.Struct("=IIQ8xQ8xQI40xi")
_MMAP, _COMM, _EXIT, _FORK, _MISC_COMM_EXEC = 1, 3, 4, 7, 1 << 13
_HEADER = struct.Struct("=IHH")
_HEAD_AND_TAIL = slice(1024, 1040)

# A user may lock 516 KiB for each CPU, and runs may overlap.
RING_BYTES = 128 * 1024
# A mapping with the longest path.
_LONGEST_RECORD = 4096 + 64
_libc = ctypes.CDLL(None, use_errno=True)


class Record(NamedTuple):
    """`time` is on the monotonic clock, in nanoseconds."""

    time: int
    kind: Literal["fork", "exit", "exec", "rename", "map"]
    pid: int
    tid: int
    # Of a fork or an exit.
    parent_pid: int = 0
    # The program's new name, or the file of which code was mapped.
    text: bytes = b""


class Ring:
    """The records that were made on one CPU."""

    def __init__(self, fd: int) -> None:
        self._fd = fd
        self._memory = mmap.mmap(fd, mmap.PAGESIZE + RING_BYTES)
        self._ends = memoryview(self._memory)[_HEAD_AND_TAIL].cast("Q")
        self.overflowed = False

    def fileno(self) -> int:
        return self._fd

    def drain(self) -> list[Record]:
        head, tail = self._ends
        start = mmap.PAGESIZE + tail % RING_BYTES
        data = self._memory[start : start + head - tail]
        data += self._memory[mmap.PAGESIZE : mmap.PAGESIZE + head - tail - len(data)]
        self._ends[1] = head
        # The kernel owns up to a loss only with its next record, which may never come.
        self.overflowed |= self._ends[0] - tail > RING_BYTES - _LONGEST_RECORD
        return list(_parse(data))

    def close(self) -> None:
        self._ends.release()
        self._memory.close()
        os.close(self._fd)


def open_rings(pid: int) -> list[Ring]:
    """Follow `pid` and all that it starts from now on. Raises OSError if the kernel refuses."""
    if platform.machine() not in _SYSCALL:
        raise OSError(errno.ENOSYS, os.strerror(errno.ENOSYS))
    flags = sum(1 << bit for bit in _FLAG_BITS.values())
    attributes = _ATTRIBUTES.pack(
        _SOFTWARE, _ATTRIBUTES.size, _DUMMY, _SAMPLE_TIME, flags, 1, time.CLOCK_MONOTONIC
    )
    rings = []
    with contextlib.ExitStack() as unless_opened:
        # An event that children inherit can have a ring only if it is bound to one CPU.
        for cpu in range(os.sysconf("SC_NPROCESSORS_CONF")):
            numbers = map(ctypes.c_long, (pid, cpu, -1, _FD_CLOEXEC))
            fd = _libc.syscall(
                _SYSCALL[platform.machine()], ctypes.create_string_buffer(attributes), *numbers
            )
            if fd < 0:
                raise OSError(ctypes.get_errno(), os.strerror(ctypes.get_errno()))
            try:
                rings.append(Ring(fd))
            except OSError:
                os.close(fd)
                raise
            unless_opened.callback(rings[-1].close)
        unless_opened.pop_all()
    return rings


def _parse(data: bytes) -> Iterator[Record]:
    at = 0
    while at < len(data):
        kind, misc, size = _HEADER.unpack_from(data, at)
        body, at = data[at + _HEADER.size : at + size - 8], at + size
        (when,) = struct.unpack_from("=Q", data, at - 8)
        if kind in (_FORK, _EXIT):
            pid, parent_pid, tid = struct.unpack_from("=III", body)
            yield Record(when, "fork" if kind == _FORK else "exit", pid, tid, parent_pid)
        elif kind == _COMM:
            pid, tid = struct.unpack_from("=II", body)
            name = body[8:].partition(b"\0")[0]
            yield Record(when, "exec" if misc & _MISC_COMM_EXEC else "rename", pid, tid, text=name)
        elif kind == _MMAP:
            pid, tid = struct.unpack_from("=II", body)
            path = body[32:].partition(b"\0")[0]
            # Not `[vdso]`, nor the `//anon` of a compiler's output.
            if path.startswith(b"/") and not path.startswith(b"//"):
                yield Record(when, "map", pid, tid, text=path)
