"""What a build reads, in a form that can go into its key."""

import hashlib
import json
import os
import re
from collections.abc import Iterable, Iterator, Mapping
from pathlib import Path
from urllib.parse import unquote

from tracerig.errors import InputError

_NEVER_SOURCES = frozenset({"__pycache__", "node_modules"})
# Further down, these may be a package of the program. There a tool's own file must give them away.
_OUTPUT = {"results": "results.json", "target": "CACHEDIR.TAG"}
# The end of a requirement of pip's or npm's that names something on this machine.
_LOCAL = re.compile(r"(?:^|@ ?)(?:file:(?://)?(/[^;#]*)|(/[^;\[]*))")


def contents(folder: Path, names: Iterable[str]) -> dict[str, str]:
    """The hash of each named file, for a key that does not depend on where the folder is."""
    try:
        return {name: hashlib.sha256((folder / name).read_bytes()).hexdigest() for name in names}
    except OSError as error:
        raise InputError(
            f"cannot read {error.filename}: {error.strerror}.", f"Check {folder / 'build.toml'}."
        ) from error


def sources(folder: Path) -> Iterator[str]:
    """The files under `folder`, by relative name, without hidden ones and what tools leave there."""
    for parent, folders, files in os.walk(folder, followlinks=True):
        folders[:] = [name for name in folders if _holds_sources(Path(parent, name), folder)]
        for name in files:
            if not name.startswith("."):
                yield os.path.relpath(os.path.join(parent, name), folder)


def _holds_sources(path: Path, top: Path) -> bool:
    if path.name.startswith(".") or path.name in _NEVER_SOURCES:
        return False
    if path.name in _OUTPUT and (path.parent == top or (path / _OUTPUT[path.name]).exists()):
        return False
    # A link that leads back up would be walked without end.
    return not (path.is_symlink() and any(map(path.samefile, path.parents)))


def revision(path: Path) -> str:
    """One hash for a checkout or a package file."""
    folder, names = (path, sources(path)) if path.is_dir() else (path.parent, [path.name])
    # Building a checkout leaves these in it.
    own = (name for name in names if not name.startswith("build/") and ".egg-info/" not in name)
    return hashlib.sha256(json.dumps(contents(folder, sorted(own))).encode()).hexdigest()


def local_revisions(requirements: Iterable[str]) -> list[str]:
    """The revision of each requirement that is a path."""
    found = filter(None, map(_LOCAL.search, requirements))
    paths = (Path((each[2] or unquote(each[1])).strip()) for each in found)
    return [revision(path) for path in paths if path.exists()]


def variables(pattern: str, env: Mapping[str, str] = os.environ) -> list[str]:
    """Those that are set and whose whole name matches. With none set, they add nothing to a key."""
    return sorted(f"{name}={value}" for name, value in env.items() if value and re.fullmatch(pattern, name))


def compiler_variables() -> list[str]:
    """Those that change where a C compiler finds headers, libraries and its own parts."""
    return variables("CPATH|C_INCLUDE_PATH|LIBRARY_PATH|LD_RUN_PATH|COMPILER_PATH|GCC_EXEC_PREFIX")
