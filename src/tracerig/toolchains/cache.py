"""The build cache: folders named after their inputs, and remembered facts about installed programs.

Two locks keep pruning from what is in use. A process that has been given an entry shares a lock on the
entry's marker until it exits, and one that is building shares a lock on the file BUILDING.
"""

import contextlib
import fcntl
import hashlib
import json
import os
import shutil
from collections.abc import Callable, Iterator
from pathlib import Path

from tracerig.atomic import write_whole
from tracerig.errors import BuildError
from tracerig.paths import cache_dir
from tracerig.process import raise_if_aborted
from tracerig.toolchains.job import Job, Progress

# Part of every key. Raise it when the same inputs come to yield another entry.
_FORMAT = 1
BUILDS, BUILDING, COMPLETE = "builds", "building.lock", ".complete"
_LOOK_SECONDS = 0.2

# The descriptors that hold this process's locks, by the marker's device and inode.
_held: dict[tuple[int, int], int] = {}


class Pending(Exception):
    """What a dry cache raises where another would start work."""

    def __init__(self, title: str, provisions: bool) -> None:
        self.title = title
        self.provisions = provisions


class Cache:
    def __init__(self, progress: Progress | None = None, *, dry: bool = False) -> None:
        self.root = cache_dir()
        self.dry = dry
        self._progress = progress or (lambda _: None)

    def entry(
        self, name: str, inputs: object, make: Callable[[Job], None], *, title: str, provisions: bool = False
    ) -> Path:
        """The folder that `make` fills, once for each value of `inputs`.

        Virtualenvs and conda prefixes hold their own path, so an entry is made in place, and counts
        only once its marker exists. For the same reason the cache's path is part of the key.
        """
        # A home that is shared over a network may serve other processors than the usual one.
        processor = {os.uname().machine} - {"x86_64"}
        folder = self.root / BUILDS / f"{name}-{_key([str(self.root), inputs, *processor])}"
        if os.path.exists(folder / COMPLETE) and (self.dry or _claim(folder)):
            return folder
        if self.dry:
            raise Pending(title, provisions)
        doing = f"{'provisioning' if provisions else 'building'} {title}"
        try:
            with self._building(), self._locked(folder, title):
                if not (folder / COMPLETE).exists():
                    self._progress(doing)
                    _fill(Job(doing, folder, Path(f"{folder}.log"), self._progress), make)
                _claim(folder)
        except OSError as error:
            raise BuildError(
                f"{doing} failed: {error}.",
                "Make room in the cache, or set TRACERIG_CACHE to another folder.",
            ) from error
        return folder

    def fact(self, question: object, find: Callable[[], dict[str, str]]) -> dict[str, str]:
        """What `find` learns of the file at its answer's "path", kept until that file changes."""
        file = self.root / "facts" / f"{_key(question)}.json"
        with contextlib.suppress(OSError, ValueError):
            stamp, kept = json.loads(file.read_bytes())
            if stamp == identity(kept["path"]):
                return dict(kept)
        answer = find()
        # A fact that cannot be kept is only slower to learn.
        with contextlib.suppress(OSError):
            file.parent.mkdir(parents=True, exist_ok=True)
            write_whole(file, json.dumps([identity(answer["path"]), answer]).encode())
        return answer

    @contextlib.contextmanager
    def _building(self) -> Iterator[None]:
        self.root.mkdir(parents=True, exist_ok=True)
        with open(self.root / BUILDING, "a+b") as file:
            fcntl.flock(file, fcntl.LOCK_SH)
            yield

    @contextlib.contextmanager
    def _locked(self, folder: Path, title: str) -> Iterator[None]:
        import filelock  # slow to import, and a warm hit takes no lock

        folder.parent.mkdir(parents=True, exist_ok=True)
        lock = filelock.FileLock(f"{folder}.lock")
        try:
            lock.acquire(blocking=False)
        except filelock.Timeout:
            self._progress(f"waiting for another build of {title}")
        while not lock.is_locked:
            raise_if_aborted()
            with contextlib.suppress(filelock.Timeout):
                lock.acquire(timeout=_LOOK_SECONDS)
        try:
            yield
        finally:
            lock.release()


def _claim(folder: Path) -> bool:
    """Mark an entry as used now, and as in use from now on. False if it has just been pruned."""
    try:
        marker = os.open(folder / COMPLETE, os.O_RDONLY)
    except FileNotFoundError:
        return False
    # A cache that is read-only, or has no locks, cannot be pruned either.
    with contextlib.suppress(OSError):
        fcntl.flock(marker, fcntl.LOCK_SH)
        os.utime(marker)
    status = os.fstat(marker)
    if not status.st_nlink or _held.setdefault((status.st_dev, status.st_ino), marker) != marker:
        os.close(marker)
    return status.st_nlink > 0


def _fill(job: Job, make: Callable[[Job], None]) -> None:
    if job.folder.exists():  # left by a build that was killed
        shutil.rmtree(job.folder)
    job.folder.mkdir()
    try:
        make(job)
        (job.folder / COMPLETE).touch()
    except BaseException:
        shutil.rmtree(job.folder, ignore_errors=True)
        raise


def _key(inputs: object) -> str:
    text = json.dumps([_FORMAT, inputs], sort_keys=True, default=str)
    return hashlib.sha256(text.encode()).hexdigest()[:16]


def identity(path: str | Path) -> str:
    """Text that changes when the file is replaced or edited, without reading it."""
    try:
        found = os.stat(path)
    except OSError:
        return f"{path}:absent"
    return f"{path}:{found.st_ino}:{found.st_size}:{found.st_mtime_ns}"
