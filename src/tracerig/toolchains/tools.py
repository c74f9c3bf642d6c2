"""Compilers and runtimes: the machine's own when it is good enough, or else a provisioned one."""

import os
import re
import shutil
import threading
from collections.abc import Callable
from pathlib import Path
from typing import NamedTuple

from msgspec import Struct

from tracerig.errors import BuildError, InputError, MissingPrerequisite, suggest
from tracerig.toolchains import conda
from tracerig.toolchains.cache import Cache, identity
from tracerig.toolchains.job import NoAnswer, ask

# Before Python 3.12, a second thread sees the table of sysconfig while the first is still filling it.
_FINDING_UV = threading.Lock()


class Tool(Struct, frozen=True):
    name: str
    path: Path
    version: str
    provisioned: bool = False

    @property
    def bin_dirs(self) -> tuple[Path, ...]:
        return (self.path.parent,)

    def environment(self) -> dict[str, str]:
        """The caller's environment, in which this tool and its siblings are the ones that are found."""
        # A GOROOT that was set for another Go would pair this one with the wrong library.
        kept = {name: value for name, value in os.environ.items() if name != "GOROOT"}
        path = os.pathsep.join([str(self.path.parent), os.environ.get("PATH", os.defpath)])
        return {**kept, "PATH": path, "GOTOOLCHAIN": "local"}


def numbers(version: str) -> tuple[int, ...]:
    """The first dotted number in `version`, for comparing."""
    found = re.search(r"\d+(\.\d+)*", version)
    return tuple(map(int, found[0].split("."))) if found else ()


# Each of these looks past a version manager's shim, to the real program and its version.
def _go(command: Path) -> tuple[Path, str]:
    root, version = ask([command, "env", "GOROOT", "GOVERSION"], env=_env(command)).split("\n")
    real = Path(root, "bin", "go")
    return real if real.exists() else command, version.removeprefix("go")


def _cargo(command: Path) -> tuple[Path, str]:
    rustc = command.with_name("rustc")
    real = Path(ask([rustc, "--print", "sysroot"]), "bin", "cargo")
    return real if real.exists() else command, ask([rustc, "--version"]).split()[1]


def _node(command: Path) -> tuple[Path, str]:
    real, version = ask([command, "-p", r"process.execPath + '\n' + process.versions.node"]).split("\n")
    if not Path(real).with_name("npm").exists():
        raise NoAnswer("there is no npm beside it")
    return Path(real), version


def _java(command: Path) -> tuple[Path, str]:
    home = command.resolve().parent
    if not (home / "javac").exists():
        raise NoAnswer("there is no javac beside it")
    return home / "java", ask([home / "java", "--version"]).split()[1]


def _maven(command: Path) -> tuple[Path, str]:
    """From the name of its jar, since it cannot say without a JDK."""
    for jar in command.resolve().parent.parent.glob("lib/maven-core-*.jar"):
        return command, jar.stem.removeprefix("maven-core-")
    raise NoAnswer("it has no lib/maven-core jar")


def _plain(command: Path) -> tuple[Path, str]:
    return command, ask([command, "--version"]).partition("\n")[0]


def _env(command: Path) -> dict[str, str]:
    return Tool(command.name, command, "").environment()


class _Provisionable(NamedTuple):
    inspect: Callable[[Path], tuple[Path, str]]
    minimum: str


_PROVISIONABLE = {
    "actionlint": _Provisionable(_plain, "1.7"),
    "cargo": _Provisionable(_cargo, "1.85"),
    "go": _Provisionable(_go, "1.21"),
    "java": _Provisionable(_java, "17"),
    "mvn": _Provisionable(_maven, "3"),
    "node": _Provisionable(_node, "20"),
}


def find(name: str, cache: Cache, minimum: str = "") -> Tool:
    if name == "cc":
        return _compiler(cache)
    if name == "uv":
        return _uv(cache)
    if name not in _PROVISIONABLE:
        raise InputError(f"there is no tool '{name}'.", suggest(name, ["cc", "uv", *_PROVISIONABLE]))
    inspect, floor = _PROVISIONABLE[name]
    needed = max(numbers(floor), numbers(minimum))
    if not conda.forced(name) and (command := shutil.which(name)):
        try:
            own = Tool(name, *_inspected(Path(command).absolute(), inspect, cache))
            if numbers(own.version) >= needed:
                return own
        except (NoAnswer, ValueError):
            pass  # a shim with nothing behind it, or too old to answer: as good as none
    command_path = conda.prefix(name, cache) / "bin" / name
    try:
        provisioned = Tool(name, *_inspected(command_path, inspect, cache), provisioned=True)
    except NoAnswer as error:
        raise BuildError(f"{command_path} does not run: {error}.", f"Install {name} yourself.") from error
    if numbers(provisioned.version) < needed:
        raise MissingPrerequisite(
            f"{name} {minimum} is needed, and the one that is provisioned is {provisioned.version}.",
            f"Put {name} {minimum} or newer on PATH.",
        )
    return provisioned


def _inspected(command: Path, inspect: Callable[[Path], tuple[Path, str]], cache: Cache) -> tuple[Path, str]:
    def learn() -> dict[str, str]:
        path, version = inspect(command)
        return {"path": str(path), "version": version}

    answer = cache.fact(["tool", identity(command)], learn)
    return Path(answer["path"]), answer["version"]


def _compiler(cache: Cache) -> Tool:
    chosen = os.environ.get("CC")
    mend = "Install one (`apt-get install gcc libc6-dev`, `dnf install gcc`), or set CC to its path."
    command = next(filter(None, map(shutil.which, [chosen] if chosen else ["cc", "gcc", "clang"])), None)
    if not command:
        cause = f"CC is '{chosen}', which is not a program." if chosen else "there is no C compiler on PATH."
        raise MissingPrerequisite(cause, mend)
    try:
        return Tool("cc", *_inspected(Path(command).absolute(), _plain, cache))
    except NoAnswer as error:
        raise MissingPrerequisite(f"the C compiler {command} does not run: {error}.", mend) from error


def _uv(cache: Cache) -> Tool:
    from uv import find_uv_bin

    with _FINDING_UV:
        path = Path(find_uv_bin())
    return Tool("uv", *_inspected(path, _plain, cache))
