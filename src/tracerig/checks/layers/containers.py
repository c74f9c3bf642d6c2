"""Formats that cut their contents into pieces, which must be joined before they can be decompressed."""

import contextlib
import re
import sqlite3
import tempfile
from collections import defaultdict
from collections.abc import Iterator
from pathlib import Path

from tracerig.checks.layers.compression import LIMIT, Budget
from tracerig.model.masking import H2_PREFACE, is_http2

_SQLITE = b"SQLite format 3\0"
_TABLES = "SELECT name FROM sqlite_master WHERE type = 'table' AND rootpage > 0"

_END_OF_HEAD = b"\r\n\r\n"
_LONGEST_HEAD = 2**16
_ENCODED = re.compile(rb"\n(?:content-encoding:|transfer-encoding:\s*chunked)", re.I)
_CHUNK = re.compile(rb"([0-9a-fA-F]{1,15})(?:;[^\r\n]*)?\r\n")
_LENGTH = re.compile(rb"\ncontent-length:\s*(\d{1,15})", re.I)
_FRAME_HEAD, _DATA, _PADDED = 9, 0, 0x08


def cells(data: bytes, write_ahead_log: bytes, budget: Budget) -> list[bytes]:
    """The texts and blobs of a SQLite database, each whole though it lies on many pages."""
    if not data.startswith(_SQLITE):
        return []
    found: list[bytes] = []
    # A column can be computed, and so be larger than the file.
    free = len(data) + len(write_ahead_log)
    # In a copy, because opening a database may change it.
    with tempfile.TemporaryDirectory(prefix="tracerig-") as folder:
        Path(folder, "db").write_bytes(data)
        Path(folder, "db-wal").write_bytes(write_ahead_log)
        with contextlib.closing(sqlite3.connect(Path(folder, "db"))) as database:
            for cell in _read_cells(database):
                found.append(cell)
                budget.spend(max(len(cell) - free, 0))
                free = max(free - len(cell), 0)
    return found


def _read_cells(database: sqlite3.Connection) -> Iterator[bytes]:
    """What cannot be read as a table is still searched as the file's bytes."""
    database.text_factory = bytes
    database.setlimit(sqlite3.SQLITE_LIMIT_LENGTH, LIMIT)
    with contextlib.suppress(sqlite3.Error):
        for (name,) in database.execute(_TABLES).fetchall():
            quoted = name.decode(errors="replace").replace('"', '""')
            with contextlib.suppress(sqlite3.Error):
                for row in database.execute(f'SELECT * FROM "{quoted}"'):
                    yield from (cell for cell in row if isinstance(cell, bytes))


def http_bodies(data: bytes) -> list[bytes]:
    """The bodies that are encoded or cut into chunks or frames, without that framing."""
    return _http2_bodies(data) if is_http2(data) else list(_http1_bodies(data))


def _http1_bodies(data: bytes) -> Iterator[bytes]:
    at = 0
    while (start := data.find(b"HTTP/1.", at)) >= 0:
        if (end := data.find(_END_OF_HEAD, start)) < 0:
            return
        head, at = data[max(start, end - _LONGEST_HEAD) : end], end + len(_END_OF_HEAD)
        if not _ENCODED.search(head):
            continue
        chunks = []
        while (chunk := _CHUNK.match(data, at)) and (size := int(chunk[1], 16)):
            chunks.append(data[chunk.end() : chunk.end() + size])
            at = chunk.end() + size + len(b"\r\n")
        if not chunks:
            length = _LENGTH.search(head)
            end = at + int(length[1]) if length else data.find(b"HTTP/1.", at)
            chunks.append(data[at:end] if end >= 0 else data[at:])
            at += len(chunks[0])
        yield b"".join(chunks)


def _http2_bodies(data: bytes) -> list[bytes]:
    streams: dict[bytes, list[bytes]] = defaultdict(list)
    at = len(H2_PREFACE) if data.startswith(H2_PREFACE) else 0
    while (start := at + _FRAME_HEAD) < len(data):
        end = start + int.from_bytes(data[at : at + 3])
        if data[at + 3] == _DATA:
            padded = data[at + 4] & _PADDED
            streams[data[at + 5 : start]].append(
                data[start + 1 : end - data[start]] if padded else data[start:end]
            )
        at = end
    return [b"".join(frames) for frames in streams.values()]
