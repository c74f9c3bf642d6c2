"""Reading a child's stdout and stderr as lines, without ever waiting for their end."""

import os
import select
from collections.abc import Callable, Iterable
from typing import Literal

from tracerig.agents.stream import Lines
from tracerig.process import Tree

Stream = Literal["stdout", "stderr"]
# All that a pipe can hold.
_READ_BYTES = 1 << 20


class Pipes:
    """`take` gets the lines that each read completes."""

    def __init__(self, tree: Tree, take: Callable[[Stream, Iterable[bytes]], None]) -> None:
        assert tree.stdout and tree.stderr  # noqa: PT018
        self._take = take
        self._open: dict[int, tuple[Stream, Lines]] = {
            tree.stdout.fileno(): ("stdout", Lines()),
            tree.stderr.fileno(): ("stderr", Lines()),
        }

    def read(self, timeout: float, *others: int) -> set[int]:
        """Wait for output, or for one of `others` to be readable. Returns those that are."""
        poll = select.poll()
        for fd in (*self._open, *others):
            poll.register(fd, select.POLLIN)
        ready = [fd for fd, _ in poll.poll(max(timeout, 0) * 1000)]
        for fd in ready:
            if fd in self._open:
                self._feed(fd, os.read(fd, _READ_BYTES))
        return set(ready).intersection(others)

    def finish(self) -> None:
        """Take what is there once the tree is gone. A process outside it may keep a pipe open for ever."""
        self.read(0)
        for fd in list(self._open):
            self._feed(fd, b"")

    def _feed(self, fd: int, data: bytes) -> None:
        stream, lines = self._open[fd] if data else self._open.pop(fd)
        self._take(stream, lines.feed(data))
