"""The shared libraries that a program will load, found in the dynamic loader's order."""

import glob
import os
import re
from collections import deque
from collections.abc import Iterator
from pathlib import Path
from typing import NamedTuple

from tracerig.recorder.probes.elf import DT_NEEDED, DT_RPATH, DT_RUNPATH, is_elf, open_elf
from tracerig.recorder.probes.plan import UnreadableBinary

_CONFIG = Path("/etc/ld.so.conf")
_DEFAULT_FOLDERS = (
    "/lib/x86_64-linux-gnu",
    "/usr/lib/x86_64-linux-gnu",
    "/lib64",
    "/usr/lib64",
    "/lib",
    "/usr/lib",
)
_PYTHON = re.compile(r"(?:lib)?(python3\.\d+t?)")


class Libraries(NamedTuple):
    found: list[Path]
    missing: list[str]


class _Needs(NamedTuple):
    names: list[str]
    rpath: list[str]
    runpath: list[str]


def libraries(program: Path) -> Libraries:
    """All that an ELF file needs, directly or not; and what Python or Java will load for TLS."""
    from_environment = _split(os.environ.get("LD_LIBRARY_PATH", ""), program.resolve())
    system = [*_configured(_CONFIG, set()), *_DEFAULT_FOLDERS]
    result = Libraries([], [])
    seen: set[str] = set()
    own = _needs(program.resolve())
    waiting = deque([(own, list[str]())])
    if module := _ssl_module(program, own.names):
        result.found.append(module)
        waiting.append((_needs(module), own.rpath))
    result.found.extend(_image_reader(program, own.names))
    while waiting:
        needs, inherited = waiting.popleft()
        # RPATH comes first and is handed down; RUNPATH overrules it, comes later and is not.
        rpath = needs.rpath + inherited
        folders = [*([] if needs.runpath else rpath), *from_environment, *needs.runpath, *system]
        for name in (name for name in needs.names if name not in seen):
            seen.add(name)
            places = [Path(name)] if "/" in name else [Path(folder, name) for folder in folders]
            if loaded := next(_loadable(places), None):
                result.found.append(loaded[0])
                waiting.append((loaded[1], rpath))
            else:
                result.missing.append(name)
    return result


def _loadable(places: list[Path]) -> Iterator[tuple[Path, _Needs]]:
    """Like the loader, pass over a file that is absent or is for another architecture."""
    for place in filter(os.path.isfile, places):
        try:
            yield place, _needs(place)
        except (OSError, UnreadableBinary):
            continue


def _needs(path: Path) -> _Needs:
    with path.open("rb") as file:
        if not is_elf(file):
            raise UnreadableBinary(f"{path} is not an ELF file.")
        with open_elf(file, str(path)) as elf:
            names, rpath, runpath = (
                list(map(os.fsdecode, elf.dynamic_strings(tag))) for tag in (DT_NEEDED, DT_RPATH, DT_RUNPATH)
            )
    return _Needs(names, [] if runpath else _split(":".join(rpath), path), _split(":".join(runpath), path))


def _split(search_path: str, owner: Path) -> list[str]:
    origin = str(owner.parent)
    folders = search_path.split(":") if search_path else []
    return [folder.replace("${ORIGIN}", origin).replace("$ORIGIN", origin) for folder in folders]


def _configured(config: Path, seen: set[str]) -> Iterator[str]:
    if (real := os.path.realpath(config)) in seen or not (os.path.isfile(real) and os.access(real, os.R_OK)):
        return
    seen.add(real)
    for line in os.fsdecode(config.read_bytes()).splitlines():
        match re.split("[#\0]", line)[0].split():
            case ["include", *patterns]:
                for pattern in patterns:
                    for included in sorted(glob.glob(pattern, root_dir=config.parent)):
                        yield from _configured(config.parent / included, seen)
            case [folder]:
                yield folder


def _ssl_module(program: Path, needed: list[str]) -> Path | None:
    """Python loads OpenSSL only on `import ssl`. Look for the module where Python looks for its prefix."""
    real = program.resolve()
    names = [match[1] for name in (real.name, *needed) if (match := _PYTHON.match(name))]
    if not names and not real.name.startswith("python"):
        return None
    version = names[0] if names else "python3.*"
    for folder in (*_virtualenv_home(program), real.parent):
        for module in sorted(folder.parent.glob(f"lib*/{version}/lib-dynload/_ssl.*so")):
            return module
    return None


def _image_reader(program: Path, needed: list[str]) -> list[Path]:
    reader = program.resolve().parent.parent / "lib/libjimage.so"
    return [reader] if "libjli.so" in needed and reader.is_file() else []


def _virtualenv_home(program: Path) -> Iterator[Path]:
    """A virtualenv's interpreter may be a copy, which knows its origin only by this file."""
    config = program.parent.parent / "pyvenv.cfg"
    if config.is_file() and not program.is_symlink():
        yield from map(Path, re.findall(r"(?m)^home\s*=\s*(.*\S)", os.fsdecode(config.read_bytes())))
