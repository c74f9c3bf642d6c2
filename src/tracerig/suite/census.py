"""A run's census on disk. It is written once the tracer's evidence has been collected, and holds no key."""

import os
import stat
from pathlib import Path

import msgspec

from tracerig.atomic import write_whole
from tracerig.checks.spellings import spellings
from tracerig.formats import read_json
from tracerig.model.census import BLOT, Census, File
from tracerig.model.evidence import Evidence
from tracerig.model.expect import Expect
from tracerig.process.witness import Witness
from tracerig.suite.draw import Draw

CENSUS = "census.json"


def save_census(folder: Path, witness: Witness, evidence: Evidence, expect: Expect, drawn: Draw) -> list[str]:
    """Returns notes for the result."""
    # One that the tracer left here must not pass for ours.
    (folder / CENSUS).unlink(missing_ok=True)
    if (census := witness.census((expect.tool_exec or "").split())) is None:
        return []
    named = {each.program.executable for each in evidence.actions if each.program}
    files = {name: file for name in sorted(named) if (file := _look_up(name))}
    text = msgspec.json.encode(msgspec.structs.replace(census, files=files))
    for spelling in spellings(drawn.workload.key):
        text = text.replace(spelling, BLOT.encode() * len(spelling))
    write_whole(folder / CENSUS, text)
    return [f"the run's processes were not listed, because {census.gap}"] if census.gap and named else []


def load_census(folder: Path) -> Census | None:
    """None for a run that was saved without one."""
    file = folder / CENSUS
    return read_json(file, Census, "Run the case again.") if file.exists() else None


def _look_up(name: str) -> File | None:
    # These lead somewhere else for each process.
    if not name.startswith("/") or name.startswith(("/proc/", "/dev/fd/")):
        return None
    try:
        target = os.path.realpath(name, strict=True)
        mode, shown = os.stat(target).st_mode, os.fsencode(target).decode(errors="replace")
        if not (stat.S_ISREG(mode) and mode & 0o111):
            return File(shown)
        if not os.access(target, os.R_OK):
            return File(shown, privileged=True)
        with open(target, "rb") as file:
            script = file.read(4) != b"\x7fELF"
    except (OSError, ValueError):
        return None
    return File(shown, script, bool(mode & (stat.S_ISUID | stat.S_ISGID)) or _is_capable(target))


def _is_capable(path: str) -> bool:
    try:
        return bool(os.getxattr(path, "security.capability"))
    except OSError:
        return False
