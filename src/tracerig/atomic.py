"""Writing a file that appears whole or not at all."""

import os
from collections.abc import Iterable
from pathlib import Path

PRIVATE = 0o600


def write_whole(
    path: Path, content: bytes | Iterable[bytes], mode: int = 0o666, *, durable: bool = False
) -> None:
    """A link at `path` is replaced, not followed. A `durable` write also survives a loss of power."""
    draft = path.with_name(f".tracerig-{os.urandom(8).hex()}")
    try:
        with open(draft, "xb", opener=lambda name, flags: os.open(name, flags, mode)) as file:
            file.writelines([content] if isinstance(content, bytes) else content)
        if durable:
            _sync(draft)
        draft.replace(path)
    finally:
        draft.unlink(missing_ok=True)
    if durable:
        _sync(path.parent)


def _sync(path: Path) -> None:
    descriptor = os.open(path, os.O_RDONLY)
    try:
        os.fsync(descriptor)
    finally:
        os.close(descriptor)
