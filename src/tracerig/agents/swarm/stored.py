"""The swarm's files: versioned JSON that only the owner may read.

All of it is ASCII, so that it can hold any file name or half of a surrogate pair, and `cat` is harmless.
"""

import contextlib
import fcntl
import json
import os
from collections.abc import Iterator
from datetime import UTC, datetime
from pathlib import Path
from typing import Any, TypeVar

import msgspec

from tracerig.atomic import PRIVATE, write_whole
from tracerig.errors import InputError
from tracerig.formats import refuse_newer

VERSION = 1
T = TypeVar("T", bound=msgspec.Struct)


def now() -> str:
    return datetime.now(UTC).isoformat(timespec="milliseconds").replace("+00:00", "Z")


def private(path: str | Path, flags: int) -> int:
    """An opener for `open`."""
    return os.open(path, flags, 0o600)


def to_line(record: dict[str, Any]) -> bytes:
    return json.dumps(record, allow_nan=False, separators=(",", ":")).encode() + b"\n"


def encode(record: msgspec.Struct) -> bytes:
    return to_line({"version": VERSION, **msgspec.to_builtins(record)})


def decode(raw: bytes, kind: type[T], path: Path) -> T:
    """Raises ValueError for damage, and InputError for a newer format."""
    try:
        record = json.loads(raw)
        refuse_newer(path, record["version"], VERSION)
        return msgspec.convert(record, kind)
    except (LookupError, TypeError, RecursionError, msgspec.ValidationError) as error:
        raise ValueError(error) from error


def load(path: Path, kind: type[T]) -> T:
    try:
        return decode(path.read_bytes(), kind, path)
    except ValueError as error:
        raise InputError(f"{path} is damaged: {error}.", "Mend it, or delete its folder.") from error


def save(path: Path, record: msgspec.Struct) -> None:
    write_whole(path, encode(record), PRIVATE, durable=True)


@contextlib.contextmanager
def opened(path: Path, flags: int = os.O_RDONLY) -> Iterator[int]:
    fd = private(path, flags)
    try:
        yield fd
    finally:
        os.close(fd)


@contextlib.contextmanager
def locked(path: Path) -> Iterator[None]:
    with opened(path, os.O_RDWR | os.O_CREAT) as fd:
        fcntl.flock(fd, fcntl.LOCK_EX)
        yield
