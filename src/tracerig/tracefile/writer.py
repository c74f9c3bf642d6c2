"""Writes a trace as the run goes. Once the file has been created, a failure to write never raises."""

import contextlib
import fcntl
import os
import sqlite3
import time
from itertools import count, groupby
from operator import itemgetter
from pathlib import Path
from typing import Any

import msgspec

from tracerig.errors import InputError, TracerigError
from tracerig.tracefile import layout
from tracerig.tracefile.records import Action, Diagnostic, Link, Row, Run, Stream

# What a kill can cost: changes wait in memory for at most this long, or until they are this large.
_COMMIT_SECONDS = 0.05
_COMMIT_BYTES = 1 << 20
# After this long with nothing to write, the log is copied into the file, which may be parted from it.
_CHECKPOINT_SECONDS = 0.5
_READER_PATIENCE_SECONDS = 2.0

_ROW = "INSERT INTO rows (stream, direction, time_ns, pid, symbol, data, lost) VALUES (?, ?, ?, ?, ?, ?, ?)"
_DIAGNOSTIC = """
INSERT INTO diagnostics VALUES (?, ?, ?, ?, ?, ?)
ON CONFLICT (code, message) DO UPDATE SET count = count + 1, degrades = max(degrades, excluded.degrades)
"""


class Writer:
    """A trace is incomplete until `finish` says otherwise, so a tracer that dies need do nothing."""

    def __init__(self, path: Path, run: Run) -> None:
        # Why writing stopped, if it did.
        self.failure: str | None = None
        self._run = run
        self._wanted = True
        self._ids = count(1)
        self._rows: list[tuple[Any, ...]] = []
        self._statements: list[tuple[str, tuple[Any, ...]]] = []
        self._waiting_bytes = 0
        self._committed_at = 0.0
        self._log_is_ahead = False
        self._path = Path(os.path.realpath(path))
        self._lock = _create(self._path)
        try:
            self._db = _initialise(self._path, run)
        except sqlite3.Error as error:
            _remove(self._path)
            os.close(self._lock)
            raise TracerigError(
                f"cannot write the trace {path}: {error}.", "Choose a local folder with free space."
            ) from None

    def next_id(self) -> int:
        return next(self._ids)

    def add_stream(self, stream: Stream) -> None:
        self._queue("INSERT INTO streams VALUES (?, ?, ?, ?, ?)", *msgspec.structs.astuple(stream))

    def add_row(self, row: Row) -> None:
        self._rows.append(msgspec.structs.astuple(row))
        self._waiting_bytes += len(row.data)

    def add_action(self, action: Action) -> None:
        detail = _json(action.detail)
        self._waiting_bytes += len(detail)
        self._queue(
            "INSERT INTO actions VALUES (?, ?, ?, ?, ?, ?, ?, ?, ?)",
            *(action.id, action.kind, action.parent, action.role, action.pid),
            *(action.start_ns, action.end_ns, action.status, detail),
        )

    def end_action(self, action: Action) -> None:
        """Store the end, status and detail of an action that was added earlier."""
        self._queue(
            "UPDATE actions SET end_ns = ?, status = ?, detail = ? WHERE id = ?",
            *(action.end_ns, action.status, _json(action.detail), action.id),
        )

    def move(self, link: Link) -> None:
        """Give an action another place in the tree."""
        self._queue(
            "UPDATE actions SET parent = ?, role = ? WHERE id = ?", link.parent, link.role, link.child
        )

    def move_children(self, old_parent: int, new_parent: int, role: str) -> None:
        self._queue("UPDATE actions SET parent = ?, role = ? WHERE parent = ?", new_parent, role, old_parent)

    def add_cross_link(self, link: Link) -> None:
        self._queue("INSERT INTO cross_links VALUES (?, ?, ?)", *msgspec.structs.astuple(link))

    def add_diagnostic(self, diagnostic: Diagnostic) -> None:
        self._queue(_DIAGNOSTIC, *msgspec.structs.astuple(diagnostic))

    def commit_if_due(self) -> None:
        if self._waiting_bytes >= _COMMIT_BYTES or time.monotonic() - self._committed_at >= _COMMIT_SECONDS:
            self.commit()
            if self._log_is_ahead and time.monotonic() - self._committed_at >= _CHECKPOINT_SECONDS:
                self._log_is_ahead = False
                with contextlib.suppress(sqlite3.Error):
                    self._db.execute("PRAGMA wal_checkpoint(PASSIVE)")

    def commit(self) -> None:
        rows, statements = self._rows, self._statements
        self._rows, self._statements, self._waiting_bytes = [], [], 0
        if self.failure or not (rows or statements):
            return
        try:
            with self._db:
                self._db.executemany(_ROW, rows)
                for sql, group in groupby(statements, itemgetter(0)):
                    self._db.executemany(sql, map(itemgetter(1), group))
        except (sqlite3.Error, MemoryError) as error:
            # Going on after a hole would leave rows that join up wrongly, so the trace ends here.
            self.failure = str(error) or "out of memory"
            fcntl.flock(self._lock, fcntl.LOCK_SH)
        self._committed_at, self._log_is_ahead = time.monotonic(), True

    def finish(self, end_ns: int, returncode: int) -> None:
        run = msgspec.structs.replace(self._run, end_ns=end_ns, returncode=returncode)
        self._queue("UPDATE run SET detail = ?", _json(run))
        self.commit()

    def close(self) -> None:
        self.commit()
        removed = not os.fstat(self._lock).st_nlink
        # Fold the log into the file. With no room for that, or a reader in the way, it stays beside it.
        with contextlib.suppress(sqlite3.Error):
            self._db.execute("PRAGMA wal_checkpoint(TRUNCATE)")
            if not removed:
                self._db.execute("PRAGMA journal_mode = DELETE")
        if removed and self._wanted:
            self._put_back()
        self._db.close()
        # Last, because closing any descriptor of the file drops SQLite's own locks.
        os.close(self._lock)

    def discard(self) -> None:
        """Leave no file, because there was no run."""
        self._wanted = False
        _remove(self._path)

    def _put_back(self) -> None:
        """An agent that cleans its folder, as `git clean` does, should not lose its own record."""
        try:
            self._path.parent.mkdir(parents=True, exist_ok=True)
            self._path.touch(0o600, exist_ok=False)
            _remove(self._path, layout.SIDECARS)
            self._db.execute("VACUUM INTO CAST(? AS TEXT)", (os.fsencode(self._path),))
        except (OSError, sqlite3.Error) as error:
            self.failure = f"it was removed during the run, and cannot be put back: {error}"

    def _queue(self, sql: str, *parameters: Any) -> None:
        self._statements.append((sql, parameters))


def _json(record: object) -> str:
    return msgspec.json.encode(record).decode()


def _create(path: Path) -> int:
    """A new, private, locked file. Only an empty file or a trace gives way to it."""
    try:
        if path.exists():
            _refuse_unless_replaceable(path)
        _remove(path)
        descriptor = os.open(path, os.O_RDWR | os.O_CREAT | os.O_EXCL, 0o600)
    except OSError as error:
        raise InputError(
            f"cannot create the trace {path}: {error.strerror}.", "Give -o a path that you can write."
        ) from None
    os.fchmod(descriptor, 0o600)  # whatever the umask; SQLite gives its log the same mode
    fcntl.flock(descriptor, fcntl.LOCK_EX)
    return descriptor


def _refuse_unless_replaceable(path: Path) -> None:
    version = layout.format_of(path)
    if version is None and not (path.is_file() and path.stat().st_size == 0):
        raise InputError(f"{path} exists and is not a trace.", "Remove it, or give -o another path.")
    layout.refuse_newer(path, version or 0)
    if layout.is_held(path):
        raise InputError(f"another tracerig is writing {path}.", "Give -o another path.")


def _remove(path: Path, suffixes: tuple[str, ...] = (*layout.SIDECARS, "")) -> None:
    for suffix in suffixes:
        Path(f"{path}{suffix}").unlink(missing_ok=True)


def _initialise(path: Path, run: Run) -> sqlite3.Connection:
    db = sqlite3.connect(path, timeout=_READER_PATIENCE_SECONDS)
    try:
        # The tables go into the file itself, so that it is a trace even when parted from its log.
        db.executescript(f"PRAGMA synchronous = OFF; PRAGMA journal_mode = MEMORY; BEGIN; {layout.SCHEMA}")
        db.execute("INSERT INTO run VALUES (?)", (_json(run),))
        db.commit()
        db.executescript("PRAGMA journal_mode = WAL; PRAGMA synchronous = NORMAL; SELECT * FROM run")
    except sqlite3.Error:
        db.close()
        raise
    return db
