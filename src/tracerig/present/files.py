"""Where an export goes."""

import os
import re
import sys
from collections.abc import Iterable
from pathlib import Path

from tracerig.atomic import PRIVATE, write_whole
from tracerig.errors import InputError
from tracerig.tracefile.probe import format_of

# JSON escapes the C0 controls, but lets DEL and the C1 controls through, which a terminal may act on.
_LATE_CONTROL = re.compile(rb"\x7f|\xc2[\x80-\x9f]")


def write_json(path: Path | None, pieces: Iterable[bytes]) -> None:
    if path is None and os.isatty(1):
        pieces = (_LATE_CONTROL.sub(lambda found: b"\\u%04x" % found[0][-1], piece) for piece in pieces)
    write_output(path, pieces)


def write_text(pieces: Iterable[str]) -> None:
    encoding = sys.stdout.encoding if sys.stdout else "utf-8"
    write_output(None, (piece.encode(encoding, "backslashreplace") for piece in pieces))


def write_output(path: Path | None, pieces: Iterable[bytes]) -> None:
    """Write to standard output, or to a file that is as private as a trace and appears only when whole."""
    if path is None or str(path) in ("-", "/dev/stdout"):
        if sys.stdout is None:
            raise InputError("standard output is closed.")
        sys.stdout.buffer.writelines(pieces)
        sys.stdout.buffer.flush()
        return
    try:
        if path.is_file() and format_of(path) is not None:
            raise InputError(f"{path} is a trace, and would be overwritten.", "Give -o another path.")
        if path.exists() and not path.is_file():  # a pipe or a device
            with path.open("wb") as device:
                device.writelines(pieces)
        else:
            write_whole(path.resolve(), pieces, PRIVATE)
    except BrokenPipeError:
        raise
    except OSError as error:
        raise InputError(f"cannot write {path}: {error.strerror}.", "Give -o another path.") from None
