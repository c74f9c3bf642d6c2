"""Whether a watcher lives, and asking it to stop, without a pid.

The lifeline is a FIFO whose only reader is the watcher. The kernel closes it however the watcher ends,
so a writer can test for life, wait for the end, and send an order that no other process could get.
"""

import contextlib
import errno
import os
import select
import time
from collections.abc import Iterator
from pathlib import Path

from msgspec import Struct


def create(path: Path) -> int:
    """The watcher's end. The FIFO is new, so an order meant for an earlier generation cannot arrive."""
    path.unlink(missing_ok=True)
    os.mkfifo(path, 0o600)
    return os.open(path, os.O_RDWR | os.O_NONBLOCK)


@contextlib.contextmanager
def reach(path: Path) -> Iterator[int | None]:
    """The other end, or None if there is no watcher."""
    try:
        fd = os.open(path, os.O_WRONLY | os.O_NONBLOCK)
    except OSError as error:
        if error.errno not in (errno.ENXIO, errno.ENOENT):
            raise
        fd = None
    try:
        yield fd
    finally:
        if fd is not None:
            os.close(fd)


def is_held(path: Path) -> bool:
    with reach(path) as fd:
        return fd is not None


def ask_to_stop(fd: int, grace: float) -> None:
    with contextlib.suppress(BrokenPipeError, BlockingIOError):
        os.write(fd, f"{grace}\n".encode())


def stop_orders(fd: int) -> list[float]:
    """The grace that each waiting order gives. Short writes to a FIFO arrive whole."""
    return [float(word) for word in os.read(fd, 1 << 20).split()]


def released(fd: int, timeout: float | None) -> bool:
    """Whether the watcher is gone within `timeout` seconds."""
    poll = select.poll()
    poll.register(fd, select.POLLERR)
    return bool(poll.poll(None if timeout is None else max(timeout, 0) * 1000))


class Identity(Struct, frozen=True):
    """One process, and no later one with its pid."""

    pid: int
    birth: str

    def gone(self, timeout: float) -> bool:
        deadline = time.monotonic() + timeout
        while _birth(self.pid) == self.birth:
            if time.monotonic() > deadline:
                return False
            time.sleep(0.02)
        return True


def parent_of(pid: int) -> Identity:
    parent = int(_stat(pid)[1])
    return Identity(parent, _birth(parent) or "")


def _birth(pid: int) -> str | None:
    try:
        fields = _stat(pid)
    except OSError:
        return None
    boot = Path("/proc/sys/kernel/random/boot_id").read_text().strip()
    return None if fields[0] == b"Z" else f"{boot}/{int(fields[19])}"


def _stat(pid: int) -> list[bytes]:
    """The fields after the name: the state, the parent, and at 19 the start in ticks since boot."""
    return Path(f"/proc/{pid}/stat").read_bytes().rpartition(b")")[2].split()
