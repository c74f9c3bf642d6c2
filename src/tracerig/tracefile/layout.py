"""The tables of a trace file, and how such a file is told from any other."""

import fcntl
import os
import stat
from pathlib import Path

from tracerig.errors import InputError

FORMAT = 1
APPLICATION_ID = int.from_bytes(b"TRig")
SIDECARS = ("-wal", "-shm", "-journal")

SCHEMA = f"""
PRAGMA application_id = {APPLICATION_ID};
PRAGMA user_version = {FORMAT};
CREATE TABLE run (detail TEXT NOT NULL);
CREATE TABLE streams (
    id INTEGER PRIMARY KEY, pid INTEGER NOT NULL, source TEXT NOT NULL, library TEXT NOT NULL,
    server_port INTEGER);
CREATE TABLE rows (
    id INTEGER PRIMARY KEY, stream INTEGER NOT NULL, direction TEXT NOT NULL, time_ns INTEGER NOT NULL,
    pid INTEGER NOT NULL, symbol TEXT NOT NULL, lost INTEGER NOT NULL, data BLOB NOT NULL);
CREATE INDEX rows_by_stream ON rows (stream, time_ns);
CREATE INDEX gaps ON rows (lost) WHERE lost > 0;
CREATE TABLE actions (
    id INTEGER PRIMARY KEY, kind TEXT NOT NULL, parent INTEGER, role TEXT, pid INTEGER NOT NULL,
    start_ns INTEGER NOT NULL, end_ns INTEGER, status TEXT NOT NULL, detail TEXT NOT NULL);
CREATE INDEX actions_by_parent ON actions (parent);
CREATE TABLE cross_links (parent INTEGER NOT NULL, child INTEGER NOT NULL, role TEXT NOT NULL);
CREATE VIEW links AS
    SELECT parent, id AS child, role FROM actions WHERE parent IS NOT NULL
    UNION ALL SELECT parent, child, role FROM cross_links;
CREATE TABLE diagnostics (
    time_ns INTEGER NOT NULL, pid INTEGER, code TEXT NOT NULL, message TEXT NOT NULL,
    degrades INTEGER NOT NULL, count INTEGER NOT NULL, UNIQUE (code, message));
"""


def format_of(path: Path) -> int | None:
    """The format version of a trace, or None for any other file. Reads only SQLite's header."""
    if not stat.S_ISREG(path.stat().st_mode):
        return None
    with path.open("rb") as file:
        header = file.read(72)
    if not header.startswith(b"SQLite format 3\0") or int.from_bytes(header[68:72]) != APPLICATION_ID:
        return None
    return int.from_bytes(header[60:64])


def lacks_log(path: Path) -> bool:
    """Whether the file was left with commits in a write-ahead log, and that log is not beside it."""
    with path.open("rb") as file:
        uses_log = file.read(19)[18:] == b"\x02"
    log = Path(f"{path.resolve()}-wal")
    return uses_log and not (log.exists() and log.stat().st_size)


def refuse_newer(path: Path, version: int) -> None:
    if version > FORMAT:
        raise InputError(
            f"{path} is a trace of format {version}, and this tracerig knows formats up to {FORMAT}.",
            "Upgrade tracerig.",
        )


def is_being_written(path: Path) -> bool:
    """A tracer holds an exclusive lock on its file, which the kernel drops however the tracer ends."""
    return _is_locked_against(path, fcntl.LOCK_SH)


def is_held(path: Path) -> bool:
    """A tracer that can write no more keeps a shared lock until its command ends."""
    return _is_locked_against(path, fcntl.LOCK_EX)


def _is_locked_against(path: Path, lock: int) -> bool:
    descriptor = os.open(path, os.O_RDONLY)
    try:
        fcntl.flock(descriptor, lock | fcntl.LOCK_NB)
    except BlockingIOError:
        return True
    finally:
        os.close(descriptor)
    return False
