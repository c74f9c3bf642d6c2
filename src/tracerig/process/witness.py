"""Watching one tree of ours from outside, without ptrace and without stopping it. All is kept in memory."""

import contextlib
import os
import select
import threading
import time
from collections.abc import Collection
from typing import Self

import psutil

from tracerig.model.census import Census, Launch
from tracerig.process.chronicle import Chronicle
from tracerig.process.perf import Record, Ring, open_rings
from tracerig.process.readings import CommandLine, Statuses, read_command_line

# An exec is announced just before its arguments can be read, so they are asked for again for this long.
_EAGER_NS = 500_000
# Bounds on memory. Past the first there is no census, and past the second no more arguments.
_MOST_RECORDS = 1_000_000
_MOST_ARGUMENT_BYTES = 64 << 20


class Witness:
    def __init__(self) -> None:
        self._launch: Launch | None = None
        self._thread: threading.Thread | None = None
        self._rings: list[Ring] = []
        self._records: list[Record] = []
        self._command_lines: list[CommandLine] = []
        self._statuses = Statuses()
        self._gap: str | None = None

    def watch(self, launch: Launch) -> None:
        self._launch = launch
        self._start, self._epoch = time.monotonic_ns(), time.time_ns() - time.monotonic_ns()
        self._keeper_pid, self._helper_pids = None, _family(launch.daemon_pid)
        self._held: tuple[str, ...] = ()
        with contextlib.suppress(psutil.Error):
            process = psutil.Process(launch.pid)
            self._keeper_pid = process.ppid()
            self._held = tuple(os.fsencode(each).decode(errors="replace") for each in process.cmdline())
        try:
            self._rings = open_rings(launch.pid)
        except OSError as error:
            self._gap = (
                f"the kernel refused perf_event_open ({error.strerror}), which needs "
                "kernel.perf_event_paranoid at 2 or less and, in a container, a profile that allows it"
            )
            return
        self._statuses.follow(launch.pid)
        self._stop = os.eventfd(0)
        self._thread = threading.Thread(target=self._listen, daemon=True)
        self._thread.start()

    def census(self, words: Collection[str] = ()) -> Census | None:
        """Ends the watch, if there was one. `words` are expected among the programs' arguments."""
        if (launch := self._launch) is None:
            return None
        self.close()
        chronicle = Chronicle(launch.pid, self._start, () if self._gap else self._records)
        for read in self._command_lines:
            chronicle.add_command_line(read)
        for status in self._statuses.known:
            chronicle.add_status(status)
        processes = chronicle.processes(launch.command, words, wrapped=launch.wrapped, epoch=self._epoch)
        gap = self._gap or (None if processes[0].execs else "the kernel reported none of them")
        return Census(
            version=1,
            command=launch.command,
            command_pid=None if launch.wrapped else launch.pid,
            processes=() if gap else processes,
            gap=gap,
            keeper_pid=self._keeper_pid,
            held=self._held,
            helper_pids=self._helper_pids,
            helper_names=launch.helper_names,
        )

    def close(self) -> None:
        if self._thread:
            os.eventfd_write(self._stop, 1)
            self._thread.join()
            os.close(self._stop)
            self._thread = None
        while self._rings:
            self._rings.pop().close()
        self._statuses.close()

    def __enter__(self) -> Self:
        return self

    def __exit__(self, *_: object) -> None:
        self.close()

    def _listen(self) -> None:
        self._gap = "the suite's watch on them ended early"
        poll = select.poll()
        for source in (self._stop, *(ring.fileno() for ring in self._rings)):
            poll.register(source, select.POLLIN)
        unread: dict[int, int] = {}
        room, ready = _MOST_ARGUMENT_BYTES, {}
        while self._stop not in ready:
            eager = any(time.monotonic_ns() < until for until in unread.values())
            ready = dict(poll.poll(0 if eager else 1 if unread else None))
            for source, events in ready.items():
                if events & select.POLLHUP:
                    poll.unregister(source)
            news = sorted(record for ring in self._rings for record in ring.drain())
            self._records += news
            if len(self._records) > _MOST_RECORDS or any(ring.overflowed for ring in self._rings):
                self._gap = "they came faster, or in greater number, than the suite could note them"
                return
            for record in news:
                if record.kind == "exec" and room > 0:
                    unread[record.pid] = record.time + _EAGER_NS
                elif record.kind == "exit" and record.pid == record.tid:
                    unread.pop(record.pid, None)
            for pid in list(unread):
                if (read := read_command_line(pid)) is None or read.data:
                    del unread[pid]
                if read and read.data:
                    room -= len(read.data)
                    self._command_lines.append(read)
            for record in news:
                if record.kind == "fork" and record.pid == record.tid:
                    self._statuses.follow(record.pid)
        self._gap = None


def _family(pid: int | None) -> tuple[int, ...]:
    with contextlib.suppress(psutil.Error):
        if pid:
            return pid, *(each.pid for each in psutil.Process(pid).children(recursive=True))
    return ()
