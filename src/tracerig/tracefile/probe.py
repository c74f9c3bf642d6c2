"""Looking at a trace's header and lock without disturbing its readers.

Closing any descriptor of a file drops all of the process's POSIX locks on it, SQLite's among them. The tracer
would then take a reader's log away. So each file has one descriptor, which is closed by its last user.
"""

import fcntl
import os
import stat
import threading
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path

from tracerig.tracefile.layout import APPLICATION_ID

# Re-entrant, because a Trace that nobody closed is closed by the garbage collector, at any moment.
_LOCK = threading.RLock()
_OPEN: dict[tuple[int, int], "Probe"] = {}


class Probe:
    def __init__(self, descriptor: int) -> None:
        self.descriptor = descriptor
        self.users = 0

    def format(self) -> int | None:
        """The format version of a trace, or None for any other file."""
        header = os.pread(self.descriptor, 72, 0)
        if not header.startswith(b"SQLite format 3\0") or int.from_bytes(header[68:72]) != APPLICATION_ID:
            return None
        return int.from_bytes(header[60:64])

    def uses_log(self) -> bool:
        """Whether commits go to a write-ahead log, as they do until a run ends normally."""
        return os.pread(self.descriptor, 1, 18) == b"\x02"

    def is_being_written(self) -> bool:
        """A tracer holds an exclusive lock on its file, which the kernel drops however the tracer ends."""
        return self._is_locked_against(fcntl.LOCK_SH)

    def is_held(self) -> bool:
        """A tracer that can write no more keeps a shared lock until its command ends."""
        return self._is_locked_against(fcntl.LOCK_EX)

    def _is_locked_against(self, lock: int) -> bool:
        with _LOCK:
            try:
                fcntl.flock(self.descriptor, lock | fcntl.LOCK_NB)
            except BlockingIOError:
                return True
            fcntl.flock(self.descriptor, fcntl.LOCK_UN)
            return False


@contextmanager
def probing(path: Path) -> Iterator[Probe | None]:
    """None if `path` is not a regular file. Raises OSError."""
    status = path.stat()
    if not stat.S_ISREG(status.st_mode):
        yield None
        return
    inode = status.st_dev, status.st_ino
    with _LOCK:
        probe = _OPEN[inode] = _OPEN.get(inode) or Probe(os.open(path, os.O_RDONLY))
        probe.users += 1
    try:
        yield probe
    finally:
        with _LOCK:
            probe.users -= 1
            if not probe.users:
                os.close(_OPEN.pop(inode).descriptor)


def format_of(path: Path) -> int | None:
    with probing(path) as probe:
        return probe.format() if probe else None
