"""Files that say their format. Each kind of file has a version of its own."""

import codecs
import contextlib
from pathlib import Path
from typing import TypeVar, get_args, get_type_hints

import msgspec

from tracerig.errors import InputError

T = TypeVar("T")
_UNREADABLE = (msgspec.DecodeError, UnicodeDecodeError, RecursionError)


class _Format(msgspec.Struct):
    version: int


def refuse_newer(file: Path, version: int, newest: int) -> None:
    """`newest` is the latest format of that kind of file that this release reads."""
    if version > newest:
        raise InputError(
            f"{file} has format {version}, of a newer tracerig; this one reads up to format {newest}.",
            "Upgrade tracerig.",
        )


def read_json(file: Path, kind: type[T], mend: str) -> T:
    """`file` as a `kind`, whose `version` is a Literal. `mend` is the next step if it is unreadable."""
    try:
        text = file.read_bytes().removeprefix(codecs.BOM_UTF8)
    except OSError as error:
        raise InputError(f"cannot read {file}: {error.strerror}.", mend) from error
    try:
        return msgspec.json.decode(text, type=kind)
    except _UNREADABLE as error:
        with contextlib.suppress(*_UNREADABLE):
            newest = max(get_args(get_type_hints(kind)["version"]))
            refuse_newer(file, msgspec.json.decode(text, type=_Format).version, newest)
        raise InputError(f"cannot read {file}: {error}.", mend) from error
