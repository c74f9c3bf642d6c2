"""Reading the JSON files that say their format in a `version` key."""

import contextlib
from pathlib import Path
from typing import TypeVar

import msgspec

from tracerig.errors import InputError

T = TypeVar("T")
_NEWEST = 1
_UNREADABLE = (msgspec.DecodeError, UnicodeDecodeError, RecursionError)


class _Format(msgspec.Struct):
    version: int


def read_json(file: Path, kind: type[T], mend: str) -> T:
    """`file` as a `kind`. `mend` is the next step if it is missing or damaged."""
    try:
        text = file.read_bytes()
    except OSError as error:
        raise InputError(f"cannot read {file}: {error.strerror}.", mend) from error
    try:
        return msgspec.json.decode(text, type=kind)
    except _UNREADABLE as error:
        with contextlib.suppress(*_UNREADABLE):
            if (version := msgspec.json.decode(text, type=_Format).version) > _NEWEST:
                raise InputError(
                    f"{file} has format {version}, of a newer tracerig; this one reads format {_NEWEST}.",
                    "Upgrade tracerig.",
                ) from error
        raise InputError(f"cannot read {file}: {error}.", mend) from error
