"""Starting a child that must see nothing of the user's own."""

import os
import sys
from collections.abc import Iterable
from pathlib import Path

_SYSTEM_PATH = ("/usr/local/bin", "/usr/bin", "/bin")


def python_module(name: str) -> list[str]:
    """The command that runs one of our modules, and not a package of that name in the working directory."""
    return [sys.executable, "-P", "-m", name]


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
