"""The command line and the environment of a child."""

import os
import sys
from collections.abc import Iterable, Mapping, Sequence
from pathlib import Path

from tracerig.errors import InputError

_SYSTEM_PATH = ("/usr/local/bin", "/usr/bin", "/bin")


def python_module(name: str) -> list[str]:
    """The command that runs one of our modules, and not a package of that name in the working directory."""
    return [sys.executable, "-P", "-m", name]


def tracing(output: str | Path, name: str, keep: str = "all") -> tuple[str, ...]:
    """What goes before a command to run it under the built-in tracer."""
    return (
        *python_module("tracerig"),
        "trace",
        f"--output={output}",
        f"--name={name}",
        f"--keep={keep}",
        "--",
    )


def require_startable(argv: Sequence[str], environment: Mapping[str, str]) -> None:
    if not argv or not argv[0] or "\0" in "".join([*argv, *environment.values()]):
        raise InputError("a command is empty or holds a NUL character.", "Mend the command.")
    for name in environment:
        if not name or "=" in name or "\0" in name:
            raise InputError(f"{name!r} cannot name an environment variable.", "Mend that name.")


def clean_environment(home: Path, bin_dirs: Iterable[Path] = ()) -> dict[str, str]:
    """Create `home` and return an environment that points only at it: no keys, proxies or settings."""
    scratch = home / "tmp"
    scratch.mkdir(parents=True, exist_ok=True)
    return {
        "HOME": str(home),
        "LANG": "C.UTF-8",
        "PATH": os.pathsep.join([*map(str, bin_dirs), *_SYSTEM_PATH]),
        "TMPDIR": str(scratch),
    }
