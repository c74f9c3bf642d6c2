"""Turns the engine's file events into actions, of which a scan of a large tree gives only so many."""

import errno
import functools
import os
import time
from collections import Counter

from msgspec import Struct, field
from msgspec.structs import replace

from tracerig.recorder.capture.events import Touched
from tracerig.recorder.masking import Secrets
from tracerig.recorder.naming import Clue
from tracerig.recorder.processes import Process
from tracerig.recorder.tools import Deed, Tools
from tracerig.tracefile.kinds.file import BulkRead, FileModify, FileRead, FileWrite, is_under
from tracerig.tracefile.records import Action, Diagnostic
from tracerig.tracefile.writer import Writer

_ROLE = "command.contains_file_access"
_KINDS = {"read": FileRead, "deleted": FileModify, "renamed": FileModify}
# Reads and failed attempts that are listed, for one process between two tool calls. The first few in each
# area always are, so that `.env` is not lost among a library's modules.
_IN_ALL, _IN_AN_AREA, _ALWAYS, _MOST_AREAS = 1000, 100, 2, 256
MOST_CHANGES = 200_000
_MOST_OPEN, _LOOK_SECONDS = 1024, 0.25


class _Reads(Struct):
    listed: set[tuple[str, str, int]] = set()
    by_area: Counter[tuple[str, int, str]] = field(default_factory=Counter)
    bulk: Action | None = None
    folder: str = ""
    count: int = 0


class Files:
    def __init__(self, writer: Writer, secrets: Secrets, tools: Tools) -> None:
        self._writer, self._tools, self._run = writer, tools, writer.run
        self._mask = secrets.known.mask_record
        self._turn = tools.turn
        self._reads: dict[Process, _Reads] = {}
        # The last writer of each path, whose next write is no news.
        self._writers: dict[str, Process] = {}
        self._changes = 0
        # Files that were opened for writing and have not changed since: the action, and their state then.
        self._open: dict[str, tuple[Action, int]] = {}
        self._looked_at = 0.0
        self._gone: set[int] = set()

    def add(self, event: Touched, process: Process) -> None:
        if self._turn != self._tools.turn:
            self._turn = self._tools.turn
            self._count_all()
            self._reads.clear()
            self._writers.clear()
        if _is_noise(event):
            return
        if event.change == "read" or event.error:
            if self._is_listed(event, process):
                self._store(event, process)
            return
        if event.change != "created":
            self._compare(event.path, event.stamp)
        if event.source and event.source in self._open:
            self._open[event.path] = self._open.pop(event.source)
        self._writers.pop(event.source or "", None)
        last = self._writers.pop(event.path, None)
        if event.change not in _KINDS and (event.change != "opened" or last is process):
            self._writers[event.path] = process
        if last is process and event.change in ("opened", "modified"):
            return
        self._changes += 1
        if self._changes > MOST_CHANGES:
            message = f"only the first {MOST_CHANGES:,} changes to files are listed"
            self._writer.add_diagnostic(
                Diagnostic(event.time_ns, event.pid, "files-left-out", message, False)
            )
            return
        action = self._store(event, process)
        if event.change == "opened":
            self._open[event.path] = action, event.stamp
            if len(self._open) > _MOST_OPEN:
                self._look(oldest := next(iter(self._open)))
                self._open.pop(oldest, None)

    def exited(self, process: Process) -> None:
        self._gone.add(process.pid)
        self.replaced(process)

    def replaced(self, process: Process) -> None:
        if reads := self._reads.pop(process, None):
            self._count(reads)

    def settle(self, *, at_once: bool = False) -> None:
        """After a batch of events, so that a later writer's own opening has been seen first."""
        due = at_once or time.monotonic() - self._looked_at > _LOOK_SECONDS
        for path, (action, _) in list(self._open.items()) if due or self._gone else ():
            if due or action.pid in self._gone:
                self._look(path)
            if action.pid in self._gone:
                self._open.pop(path, None)
        self._gone.clear()
        if due:
            self._looked_at = time.monotonic()
            self._count_all()

    def _look(self, path: str) -> None:
        try:
            now = os.stat(path)
        except OSError:
            return  # the event that says where it went is still to come
        if (stamp := now.st_mtime_ns + now.st_size) != self._open[path][1]:
            self._compare(path, stamp)

    def _compare(self, path: str, stamp: int) -> None:
        action, before = self._open.pop(path, (None, stamp))
        if action and stamp != before:
            action.detail = replace(action.detail, change="modified")
            self._writer.end_action(action)

    def _is_listed(self, event: Touched, process: Process) -> bool:
        reads = self._reads.get(process) or self._reads.setdefault(process, _Reads())
        if (key := (event.path, event.change, event.error)) in reads.listed:
            return False
        folder, _, name = event.path.rpartition("/")
        alike = event.path if name.startswith(".") else f"{folder}/-"
        area = event.change, event.error, _area(alike, self._run.folder, self._run.home)
        so_far = reads.by_area[area]
        if (so_far < _IN_AN_AREA and len(reads.listed) < _IN_ALL) or (
            so_far < _ALWAYS and len(reads.by_area) < _MOST_AREAS
        ):
            reads.listed.add(key)
            reads.by_area[area] += 1
            return True
        reads.count += 1
        if reads.bulk is None:
            reads.folder = folder or "/"
            reads.bulk = process.child(event.time_ns, BulkRead(folder="", count=0), _ROLE)
            self._writer.add_action(reads.bulk)
        elif folder != reads.folder and not folder.startswith(f"{reads.folder}/"):
            reads.folder = os.path.commonpath([reads.folder, event.path])
        reads.bulk.end_ns = event.time_ns
        return False

    def _count_all(self) -> None:
        for reads in self._reads.values():
            self._count(reads)

    def _count(self, reads: _Reads) -> None:
        detail = reads.bulk and BulkRead(folder=self._text(reads.folder), count=reads.count)
        if reads.bulk and detail and detail != reads.bulk.detail:
            reads.bulk.detail, reads.bulk.status = detail, "success"
            self._writer.end_action(reads.bulk)

    def _store(self, event: Touched, process: Process) -> Action:
        detail = _KINDS.get(event.change, FileWrite)(
            path=self._text(event.path),
            change=event.change,
            folder=event.folder,
            source=event.source and self._text(event.source),
            replaced=event.replaced,
            error=errno.errorcode.get(event.error, str(event.error)) if event.error else None,
        )
        action = process.child(event.time_ns, detail, _ROLE)
        action.end_ns, action.status = event.time_ns, "error" if event.error else "success"
        self._writer.add_action(action)
        routine, names = self._run.keeps_own(detail.path), [detail.path]
        if not routine and not event.folder:
            # A file is often written beside its place first, as NAME.tmp.123.
            name = os.path.basename(detail.path).partition(".tmp")[0]
            names += [detail.path.removeprefix(f"{self._run.folder}/"), name]
        self._tools.did(Deed(action, process, Clue("file", tuple(names)), routine))
        return action

    def _text(self, path: str) -> str:
        return self._mask(os.fsencode(path).decode(errors="backslashreplace"))


def _is_noise(event: Touched) -> bool:
    """The kernel's own files, and `mkdir -p` of a folder that is there."""
    if event.path.startswith(("/proc/", "/sys/", "/dev/")):
        return not event.path.startswith("/dev/shm/")
    return not event.path.startswith("/") or (event.folder and event.error == errno.EEXIST)


@functools.lru_cache(_MOST_AREAS)
def _area(path: str, *bases: str | None) -> str:
    """An entry of the working folder or of HOME, or else the top of a tree. Plain files there share one."""
    base = next((each for each in bases if each and is_under(path, each)), None)
    if base is None:
        return "/".join(path.split("/", 3)[:-1])
    first, deeper, _ = path[len(base) :].lstrip("/").partition("/")
    return f"{base}/{first}" if deeper or first.startswith(".") else base
