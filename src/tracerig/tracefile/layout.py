"""The tables of a trace file. docs/internals/trace-file.md describes them."""

FORMAT = 2
APPLICATION_ID = int.from_bytes(b"TRig")
SIDECARS = ("-wal", "-shm", "-journal")

SCHEMA = f"""
PRAGMA application_id = {APPLICATION_ID};
PRAGMA user_version = {FORMAT};
CREATE TABLE run (revision INTEGER NOT NULL, detail TEXT NOT NULL);
CREATE TABLE streams (id INTEGER PRIMARY KEY, revision INTEGER NOT NULL, detail TEXT NOT NULL);
CREATE TABLE blocks (id INTEGER PRIMARY KEY, data BLOB NOT NULL);
CREATE TABLE rows (
    id INTEGER PRIMARY KEY, stream INTEGER NOT NULL, direction TEXT NOT NULL, time_ns INTEGER NOT NULL,
    pid INTEGER NOT NULL, symbol TEXT NOT NULL, lost INTEGER NOT NULL, data BLOB, pieces TEXT);
CREATE INDEX rows_by_stream ON rows (stream, time_ns);
CREATE INDEX gaps ON rows (lost) WHERE lost > 0;
CREATE TABLE actions (
    id INTEGER PRIMARY KEY, revision INTEGER NOT NULL, kind TEXT NOT NULL, parent INTEGER, role TEXT,
    inferred INTEGER NOT NULL, pid INTEGER NOT NULL, start_ns INTEGER NOT NULL, end_ns INTEGER,
    status TEXT NOT NULL, detail TEXT, pieces TEXT);
CREATE INDEX actions_by_parent ON actions (parent);
CREATE INDEX actions_by_revision ON actions (revision);
CREATE TABLE cross_links (
    parent INTEGER NOT NULL, child INTEGER NOT NULL, role TEXT NOT NULL, inferred INTEGER NOT NULL,
    revision INTEGER NOT NULL);
CREATE VIEW links AS
    SELECT parent, id AS child, role, inferred, revision FROM actions WHERE parent IS NOT NULL
    UNION ALL SELECT parent, child, role, inferred, revision FROM cross_links;
CREATE TABLE diagnostics (
    id INTEGER PRIMARY KEY, revision INTEGER NOT NULL, time_ns INTEGER NOT NULL, pid INTEGER,
    code TEXT NOT NULL, message TEXT NOT NULL, degrades INTEGER NOT NULL, count INTEGER NOT NULL,
    UNIQUE (code, message));
"""
