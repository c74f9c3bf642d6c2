"""What the cache holds, and removing what is no longer used. cache.py describes the locks."""

import contextlib
import fcntl
import os
import re
import shutil
import stat
import time
from collections.abc import Iterator
from pathlib import Path
from typing import Literal

from msgspec import Struct

from tracerig.errors import TracerigError
from tracerig.toolchains.cache import BUILDING, BUILDS, COMPLETE

_ENTRY = re.compile(r"(.+-[0-9a-f]{16})(\.log|\.lock)?")
# The tools' own caches and tracerig's small ones. Nothing that was built depends on them.
_STORES = frozenset({"clippy", "conda", "facts", "go", "maven", "npm", "probes", "uv"})
_DAY = 86400


class Item(Struct, frozen=True):
    # Relative to the cache.
    name: str
    kind: Literal["build", "unfinished", "store"]
    # On disk. A file with several links counts for the first item that has it.
    bytes: int
    # In seconds since the epoch. For a store, this is when it was last written.
    last_used: float

    @property
    def idle_days(self) -> float:
        return max(time.time() - self.last_used, 0) / _DAY


def items(root: Path) -> list[Item]:
    seen: set[int] = set()
    found = []
    for entry in sorted({match[1] for match in map(_ENTRY.fullmatch, _names(root / BUILDS)) if match}):
        name = f"{BUILDS}/{entry}"
        size, written = _measure(_paths(root, name), seen)
        try:
            found.append(Item(name, "build", size, (root / name / COMPLETE).stat().st_mtime))
        except FileNotFoundError:
            found.append(Item(name, "unfinished", size, written))
    for name in sorted(_STORES.intersection(_names(root))):
        found.append(Item(name, "store", *_measure([root / name], seen)))
    return found


def prune(root: Path, days: float, *, dry: bool = False) -> Iterator[tuple[Item, str]]:
    """Remove what is unfinished or has been idle for `days`. Yields each such item, and why it stays."""
    if not _names(root):
        return
    # In a folder such as a home, `go` is not ours.
    foreign = sorted(set(_names(root)) - _STORES - {BUILDS, BUILDING})
    with contextlib.ExitStack() as locks:
        if not _take(root / BUILDING, locks, os.O_CREAT):
            raise TracerigError(f"another process is building in {root}, or pruning it.", "Try again later.")
        for item in items(root):
            if item.kind != "unfinished" and item.idle_days < days:
                continue
            if item.kind == "store" and foreign:
                yield item, f"it may not be tracerig's, since '{foreign[0]}' beside it is not"
            else:
                yield item, _remove(root, item, dry)


def _remove(root: Path, item: Item, dry: bool) -> str:
    marker = root / item.name / COMPLETE
    with contextlib.ExitStack() as locks:
        if item.kind == "build" and not _take(marker, locks):
            return "a running process uses it"
        if dry:
            return ""
        # First, so that what an interrupt leaves is never taken for whole.
        marker.unlink(missing_ok=True)
    for path in [root / item.name] if item.kind == "store" else _paths(root, item.name):
        if path.is_dir() and not path.is_symlink():
            shutil.rmtree(path)
        else:
            path.unlink(missing_ok=True)
    return ""


def _take(file: Path, locks: contextlib.ExitStack, flags: int = 0) -> bool:
    descriptor = os.open(file, os.O_RDWR | flags, 0o666)
    locks.callback(os.close, descriptor)
    try:
        fcntl.flock(descriptor, fcntl.LOCK_EX | fcntl.LOCK_NB)
    except BlockingIOError:
        return False
    return True


def _names(folder: Path) -> list[str]:
    try:
        return os.listdir(folder)
    except FileNotFoundError:
        return []


def _paths(root: Path, entry: str) -> list[Path]:
    return [root / f"{entry}{suffix}" for suffix in ("", ".log", ".lock")]


def _measure(paths: list[Path], seen: set[int]) -> tuple[int, float]:
    """The bytes that these take with all below them, and the time of the last change."""
    size, written, left = 0, 0.0, list(map(str, paths))
    while left:
        # A build may be removing files meanwhile.
        with contextlib.suppress(FileNotFoundError):
            status = os.lstat(path := left.pop())
            if stat.S_ISDIR(status.st_mode):
                left += [os.path.join(path, name) for name in os.listdir(path)]
            elif status.st_nlink > 1:
                if status.st_ino in seen:
                    continue
                seen.add(status.st_ino)
            size, written = size + 512 * status.st_blocks, max(written, status.st_mtime)
    return size, written
