"""The vendor's raw output, in a file that only its owner can read."""

import os
import stat
import threading
from pathlib import Path

from tracerig.errors import InputError


class DebugLog:
    def __init__(self, path: Path) -> None:
        self._lock = threading.Lock()
        try:
            # A new file, because whoever had the old one open could go on reading it.
            if os.path.lexists(path):
                if not stat.S_ISREG(path.lstat().st_mode):
                    raise InputError(f"the debug log {path} is not a plain file.", "Name another.")
                path.unlink()
            self._file = open(os.open(path, os.O_WRONLY | os.O_CREAT | os.O_EXCL, 0o600), "wb")  # noqa: SIM115
        except OSError as error:
            raise InputError(
                f"cannot write the debug log {path}: {error.strerror}.", "Name another."
            ) from error

    def write(self, child: str, stream: str, line: bytes) -> None:
        with self._lock:
            self._file.write(f"{child} {stream}: ".encode() + line + b"\n")
            self._file.flush()

    def close(self) -> None:
        self._file.close()
