"""Plans by a file's identity, in memory and on disk. A hit imports none of the finders."""

import contextlib
import functools
import os
import stat
import zlib
from pathlib import Path

import msgspec
from msgspec.structs import replace

from tracerig import paths
from tracerig.atomic import write_whole
from tracerig.errors import InputError
from tracerig.recorder.probes.plan import Plan, Point, UnreadableBinary

Plans = tuple[Plan, ...]

# A smaller file with no TLS is searched in about the time that an entry takes to write.
_WORTH_STORING = 1 << 20
# InputError is for a user with no home folder.
_NO_CACHE = (OSError, InputError)

_known: dict[str, Plans] = {}


def plans_for(file: str | os.PathLike[str]) -> Plans:
    """One plan for each TLS stack in a file; none if it has no TLS or is not ELF.

    `file` may be a link under /proc, which also reaches a deleted file. Raises UnreadableBinary.
    """
    try:
        status = os.stat(file)
        if not stat.S_ISREG(status.st_mode):
            return ()
        plans = _known.get(_identity(status))
        if plans is None:
            plans = _load_or_find(file)
    except OSError as error:
        raise UnreadableBinary(f"cannot read {os.fspath(file)}: {error.strerror}.") from error
    if not plans:
        return ()
    # One file can have several names, so the name is no part of what is cached.
    path = os.path.realpath(file)
    return tuple(replace(plan, path=path) for plan in plans)


def remember(plan: Plan, settled: Point) -> None:
    """Keep a point that a run has settled, beside those that other runs settled meanwhile."""

    def update(known: Plan) -> Plan:
        points = (settled if point.offset == settled.offset else point for point in known.points)
        return replace(known, points=tuple(points))

    if plans := _load(plan.identity) or _known.get(plan.identity):
        _known[plan.identity] = tuple(map(update, plans))
        _store(plan.identity, _known[plan.identity])


def _identity(status: os.stat_result) -> str:
    """No program can set ctime, so a file that was rewritten in place never passes for the old one."""
    fields = (status.st_dev, status.st_ino, status.st_size, status.st_mtime_ns, status.st_ctime_ns)
    return "-".join(f"{field:x}" for field in fields)


def _load_or_find(file: str | os.PathLike[str]) -> Plans:
    with open(file, "rb") as opened:
        status = os.fstat(opened.fileno())
        identity = _identity(status)
        plans = _load(identity)
        if plans is None:
            from tracerig.recorder.probes.finders import find_plans

            found = find_plans(opened, os.path.realpath(file))
            plans = tuple(replace(plan, identity=identity) for plan in found)
            if plans or status.st_size >= _WORTH_STORING:
                _store(identity, plans)
    _known[identity] = plans
    return plans


@functools.cache
def _finder_version() -> str:
    """A checksum of this package, so that no change to a finder can meet an older one's plans."""
    checksum = 0
    for source in sorted(Path(__file__).parent.rglob("*.py")):
        checksum = zlib.crc32(source.read_bytes(), checksum)
    return f"{checksum:08x}"


def _entry(identity: str) -> Path:
    return paths.cache_dir() / "probes" / _finder_version() / identity


def _seal(body: bytes) -> bytes:
    """A wrong offset would put a breakpoint inside an instruction, so an entry carries a checksum."""
    return b"%08x\n%s" % (zlib.crc32(body), body)


def _load(identity: str) -> Plans | None:
    try:
        sealed = _entry(identity).read_bytes()
        body = sealed.partition(b"\n")[2]
        return msgspec.json.decode(body, type=Plans) if sealed == _seal(body) else None
    except (*_NO_CACHE, msgspec.DecodeError):
        return None


def _store(identity: str, plans: Plans) -> None:
    # Without a cache the next run only takes longer to start.
    with contextlib.suppress(*_NO_CACHE):
        entry = _entry(identity)
        entry.parent.mkdir(parents=True, exist_ok=True)
        write_whole(entry, _seal(msgspec.json.encode(plans)))
