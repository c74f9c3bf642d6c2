"""The environment of a child that must see nothing of the user's own."""

import os
from collections.abc import Iterable
from pathlib import Path

_SYSTEM_PATH = ("/usr/local/bin", "/usr/bin", "/bin")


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
