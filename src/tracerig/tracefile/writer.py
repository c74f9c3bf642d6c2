"""Writes a trace as the run goes. Once the file has been created, a failure to write never raises."""

import contextlib
import fcntl
import os
import sqlite3
import stat
import time
from collections import defaultdict
from collections.abc import Iterator
from itertools import count, groupby
from operator import itemgetter
from pathlib import Path
from typing import Any

import msgspec

from tracerig.errors import InputError, TracerigError
from tracerig.formats import refuse_newer
from tracerig.tracefile import layout
from tracerig.tracefile.content import Packer, deal
from tracerig.tracefile.probe import probing
from tracerig.tracefile.records import Action, Diagnostic, Link, Row, Run, Stream

# What a kill can cost: changes wait in memory for at most this long, or until they are this large.
_COMMIT_SECONDS = 0.05
_COMMIT_BYTES = 1 << 20
# After this long with nothing to write, the log is copied into the file, which may be parted from it.
_CHECKPOINT_SECONDS = 0.5
_READER_PATIENCE_SECONDS = 2.0
# What is shorter stays in its own record. Most details do, where SQL can read them.
_PACKED_ROW_BYTES, _PACKED_DETAIL_BYTES = 512, 4096

# A commit first gives the run its next revision, which then marks all that the commit touches.
_NOW = "(SELECT revision FROM run)"
_ROW = "INSERT INTO rows VALUES (?, ?, ?, ?, ?, ?, ?, ?, ?)"
_ACTION = f"INSERT INTO actions VALUES (?, {_NOW}, ?, ?, ?, ?, ?, ?, ?, ?, ?, ?)"
_END = f"UPDATE actions SET revision = {_NOW}, end_ns = ?, status = ?, detail = ?, pieces = ? WHERE id = ?"
_MOVE = f"UPDATE actions SET revision = {_NOW}, parent = ?, role = ?, inferred = ?"
_DIAGNOSTIC = f"""
INSERT INTO diagnostics VALUES (NULL, {_NOW}, ?, ?, ?, ?, ?, ?) ON CONFLICT (code, message)
DO UPDATE SET revision = excluded.revision, count = count + 1, degrades = max(degrades, excluded.degrades)
"""


class Writer:
    """A trace is incomplete until `finish` says otherwise, so a tracer that dies need do nothing."""

    def __init__(self, path: Path, run: Run) -> None:
        # Why writing stopped, if it did.
        self.failure: str | None = None
        self.run = run
        self._ids = count(1)
        # A row's id comes from this count too, so the rows after a revision are those with a greater id.
        self._revisions = count(1)
        self._packer = Packer()
        self._rows: list[Row] = []
        # The streams among those whose content is looked for in the trace.
        self._sought: set[int] = set()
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
        """Or replace it, when more has become known."""
        self._queue(f"REPLACE INTO streams VALUES (?, {_NOW}, ?)", stream.id, _json(stream))

    def add_row(self, row: Row, *, bulk: bool = False) -> None:
        """`bulk` is part of a long transfer that is not a model's."""
        if not bulk:
            self._sought.add(row.stream)
        self._rows.append(row)
        self._waiting_bytes += len(row.data)

    def add_action(self, action: Action) -> None:
        self._queue(
            _ACTION,
            *(action.id, action.kind, action.parent, action.role, action.inferred, action.pid),
            *(action.start_ns, action.end_ns, action.status, *self._detail(action)),
        )

    def end_action(self, action: Action) -> None:
        """Store the end, status and detail of an action that was added earlier."""
        self._queue(_END, action.end_ns, action.status, *self._detail(action), action.id)

    def move(self, link: Link) -> None:
        """Give an action another place in the tree."""
        self._queue(f"{_MOVE} WHERE id = ?", link.parent, link.role, link.inferred, link.child)

    def move_children(self, old_parent: int, new_parent: int, role: str) -> None:
        self._queue(f"{_MOVE} WHERE parent = ?", new_parent, role, False, old_parent)

    def add_cross_link(self, link: Link) -> None:
        self._queue(f"INSERT INTO cross_links VALUES (?, ?, ?, ?, {_NOW})", *msgspec.structs.astuple(link))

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
                self._db.executemany(_ROW, self._row_records(rows))
                self._db.executemany("INSERT INTO blocks VALUES (?, ?)", self._packer.take_blocks())
                self._db.execute("UPDATE run SET revision = ?", (next(self._revisions),))
                for sql, group in groupby(statements, itemgetter(0)):
                    self._db.executemany(sql, map(itemgetter(1), group))
        except (sqlite3.Error, MemoryError) as error:
            # Going on after a hole would leave rows that join up wrongly, so the trace ends here.
            self.failure = str(error) or "out of memory"
            fcntl.flock(self._lock, fcntl.LOCK_SH)
        self._committed_at, self._log_is_ahead = time.monotonic(), True

    def finish(self, end_ns: int | None, returncode: int) -> None:
        """With no `end_ns`, the command has ended and what it left running is still recorded."""
        run = msgspec.structs.replace(self.run, end_ns=end_ns, returncode=returncode)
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
        if removed:
            self._put_back()
        self._db.close()
        # Last, because closing any descriptor of the file drops SQLite's own locks.
        os.close(self._lock)

    def _put_back(self) -> None:
        """An agent that cleans its folder, as `git clean` does, should not lose its own record."""
        try:
            self._path.parent.mkdir(parents=True, exist_ok=True)
            self._path.touch(0o600, exist_ok=False)
            _remove(self._path, layout.SIDECARS)
            self._db.execute("VACUUM INTO CAST(? AS TEXT)", (os.fsencode(self._path),))
        except (OSError, sqlite3.Error) as error:
            self.failure = f"it was removed during the run, and cannot be put back: {error}"

    def _row_records(self, rows: list[Row]) -> Iterator[tuple[Any, ...]]:
        """The rows of one direction are packed as one, because a client cuts its writes anywhere."""
        lanes: defaultdict[tuple[int, str], list[bytes]] = defaultdict(list)
        for row in rows:
            lanes[row.stream, row.direction].append(row.data)
        shares = {}
        for lane, datas in lanes.items():
            if len(joined := b"".join(datas)) >= _PACKED_ROW_BYTES:
                put = self._packer.put if lane[0] in self._sought else self._packer.put_unsought
                shares[lane] = deal(put(joined), map(len, datas))
        self._sought.clear()
        for row in rows:
            share = shares.get((row.stream, row.direction))
            fields = row.stream, row.direction, row.time_ns, row.pid, row.symbol, row.lost
            content = (None, _json(next(share))) if share else (row.data, None)
            yield (next(self._revisions), *fields, *content)

    def _detail(self, action: Action) -> tuple[str | None, str | None]:
        encoded = msgspec.json.encode(action.detail)
        self._waiting_bytes += len(encoded)
        if len(encoded) < _PACKED_DETAIL_BYTES:
            return encoded.decode(), None
        return None, _json(self._packer.put(encoded))

    def _queue(self, sql: str, *parameters: Any) -> None:
        self._statements.append((sql, parameters))


def _json(record: object) -> str:
    return msgspec.json.encode(record).decode()


def refuse_unless_free(path: Path) -> None:
    """Only an empty file, or a trace that may be written, gives way to a new trace."""
    with _creating(path):
        if path.exists():
            _refuse_unless_replaceable(path)


@contextlib.contextmanager
def _creating(path: Path) -> Iterator[None]:
    try:
        yield
    except OSError as error:
        raise InputError(
            f"cannot create the trace {path}: {error.strerror}.", "Give -o a path that you can write."
        ) from None


def _create(path: Path) -> int:
    """A new, private, locked file."""
    refuse_unless_free(path)
    with _creating(path):
        _remove(path)
        descriptor = os.open(path, os.O_RDWR | os.O_CREAT | os.O_EXCL, 0o600)
    os.fchmod(descriptor, 0o600)  # whatever the umask; SQLite gives its log the same mode
    fcntl.flock(descriptor, fcntl.LOCK_EX)
    return descriptor


def _refuse_unless_replaceable(path: Path) -> None:
    with probing(path) as probe:
        version = probe.format() if probe else None
        if not probe or (version is None and path.stat().st_size):
            raise InputError(f"{path} exists and is not a trace.", "Remove it, or give -o another path.")
        refuse_newer(path, version or 0, layout.FORMAT)
        if not (path.stat().st_mode & stat.S_IWUSR and os.access(path, os.W_OK)):
            raise InputError(f"{path} is read-only.", "Remove it, or give -o another path.")
        if probe.is_held():
            raise InputError(f"another tracerig is writing {path}.", "Give -o another path.")


def _remove(path: Path, suffixes: tuple[str, ...] = (*layout.SIDECARS, "")) -> None:
    for suffix in suffixes:
        Path(f"{path}{suffix}").unlink(missing_ok=True)


def _initialise(path: Path, run: Run) -> sqlite3.Connection:
    db = sqlite3.connect(path, timeout=_READER_PATIENCE_SECONDS)
    try:
        # The tables go into the file itself, so that it is a trace even when parted from its log.
        db.executescript(f"PRAGMA synchronous = OFF; PRAGMA journal_mode = MEMORY; BEGIN; {layout.SCHEMA}")
        db.execute("INSERT INTO run VALUES (0, ?)", (_json(run),))
        db.commit()
        db.executescript("PRAGMA journal_mode = WAL; PRAGMA synchronous = NORMAL; SELECT * FROM run")
    except sqlite3.Error:
        db.close()
        raise
    return db
