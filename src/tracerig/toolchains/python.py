"""Choosing the interpreter for a virtualenv."""

import json
import os
import shutil
import sys
from collections.abc import Iterator
from pathlib import Path
from typing import NamedTuple

from tracerig.errors import InputError, MissingPrerequisite
from tracerig.toolchains import conda
from tracerig.toolchains.cache import Cache, identity
from tracerig.toolchains.job import NoAnswer, ask
from tracerig.toolchains.program import executable
from tracerig.toolchains.tools import numbers

_INSPECT = """
import json, os, sys

def has_libssl():
    with open("/proc/self/maps", "rb") as maps:
        return b"/libssl.so" in maps.read()

ssl = "loads OpenSSL at start-up" if has_libssl() else ""
try:
    import _ssl
    ssl = ssl if has_libssl() else "links OpenSSL statically"
except ImportError:
    ssl = "has no _ssl module"
base = os.path.realpath(getattr(sys, "_base_executable", sys.executable))
print(json.dumps({"path": base, "version": sys.version.split()[0], "ssl": ssl}))
"""
_DYNAMIC_SSL_HINT = (
    "A distribution's Python (`apt-get install python3`) or one built by pyenv loads libssl.so when "
    "_ssl is imported; those that uv downloads do not. "
)


class Python(NamedTuple):
    command: Path
    # The real interpreter behind a virtualenv or a shim.
    base: Path
    version: str
    # Why its _ssl is not a late, dynamic link to OpenSSL. Empty when it is.
    ssl_fault: str


def choose(setting: str, minimum: str, dynamic_ssl: bool, cache: Cache) -> Python:
    """The interpreter that `setting` names, or else the first good one: ours, the machine's, conda's."""
    chosen = os.environ.get(setting)
    faults = []
    for command in [_named(chosen, setting)] if chosen else _candidates(cache):
        try:
            python = _inspect(command, cache)
        except (NoAnswer, ValueError) as error:
            if chosen:
                cause = f"{setting} is '{chosen}', which does not run as Python 3: {error}."
                raise InputError(cause, "Give the path of a Python interpreter.") from error
            faults.append(f"{command} does not run")
            continue
        if numbers(python.version) < numbers(minimum):
            faults.append(f"{command} is Python {python.version}")
        elif dynamic_ssl and python.ssl_fault:
            faults.append(f"{command} {python.ssl_fault}")
        else:
            return python
    wanted, hint = (" with a late, dynamic _ssl", _DYNAMIC_SSL_HINT) if dynamic_ssl else ("", "")
    mend = (
        f"Point {setting} at such an interpreter, or unset it." if chosen else "Put one on PATH as python3."
    )
    raise MissingPrerequisite(
        f"Python {minimum} or newer{wanted} is needed, but {'; '.join(faults)}.", hint + mend
    )


def _named(chosen: str, setting: str) -> Path:
    inside = os.path.join(os.path.expanduser(chosen), "bin", "python")
    return executable(inside if os.path.exists(inside) else chosen, setting)


def _candidates(cache: Cache) -> Iterator[Path]:
    if not conda.forced("python"):
        found = filter(None, map(shutil.which, [sys.executable, "python3", "/usr/bin/python3"]))
        yield from dict.fromkeys(Path(command).absolute() for command in found)
    yield conda.prefix("python", cache) / "bin" / "python"


def _inspect(command: Path, cache: Cache) -> Python:
    answer = cache.fact(
        ["python", identity(command)], lambda: json.loads(ask([command, "-I", "-c", _INSPECT]))
    )
    return Python(command, Path(answer["path"]), answer["version"], answer["ssl"])
