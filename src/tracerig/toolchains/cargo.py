"""A binary of the Cargo package in the recipe's folder, built from its lock file."""

import os
import shutil
import tomllib
from collections.abc import Iterator
from pathlib import Path
from typing import Any

from tracerig.toolchains import tools
from tracerig.toolchains.cache import Cache
from tracerig.toolchains.inputs import (
    compiler_variables,
    contents,
    revision,
    sources,
    variables,
)
from tracerig.toolchains.job import Job
from tracerig.toolchains.recipe import Artifact, Recipe, Role

_SETTINGS = r"CARGO_(\w+_RUSTFLAGS|BUILD_TARGET|PROFILE_\w+)|RUSTC|CFLAGS"
# The rest of Cargo's configuration says where to download from, which the lock file makes immaterial.
_TABLES = ("build", "env", "patch", "profile", "target")


class CargoRecipe(Recipe, frozen=True, kw_only=True, tag="cargo"):
    role: Role = "workload"
    # The binary target. By default it has the recipe's name.
    program: str = ""

    def make(self, cache: Cache) -> Artifact:
        compiler, cargo = tools.find("cc", cache), tools.find("cargo", cache)
        program = self.program or self.name

        def compile_package(job: Job) -> None:
            target = job.folder / "target"
            cc = str(compiler.path)
            linker = f"CARGO_TARGET_{os.uname().machine.upper()}_UNKNOWN_LINUX_GNU_LINKER"
            env = cargo.environment() | {"CC": cc, linker: cc}
            places = ["--path", str(self.folder), "--root", str(job.folder), "--target-dir", str(target)]
            job.run([cargo.path, "install", "--locked", "--no-track", "--bin", program, *places], env=env)
            shutil.rmtree(target)

        read = contents(self.folder, sources(self.folder))
        inputs = [read, program, cargo.version, compiler.version, os.environ.get("RUSTFLAGS")]
        inputs += [*variables(_SETTINGS), *compiler_variables(), *_configuration(self.folder)]
        inputs += map(revision, _crates_outside(self.folder.resolve()))
        folder = cache.entry(self.name, inputs, compile_package, title=self.name)
        return self.artifact(folder / "bin" / program, f"rust {cargo.version}")


def _configuration(folder: Path) -> list[dict[str, Any]]:
    home = Path(os.environ.get("CARGO_HOME") or os.path.expanduser("~/.cargo"))
    places = [*(each / ".cargo" for each in (folder, *folder.parents)), home]
    files = [_toml(place / name) for place in places for name in ("config", "config.toml")]
    return [{name: file[name]} for file in files for name in _TABLES if name in file]


def _crates_outside(folder: Path) -> list[Path]:
    """The crates that it depends on by path, however indirectly, and that lie outside its folder."""
    crates = [folder]
    for crate in crates:
        named = ((crate / path).resolve() for path in _paths(_toml(crate / "Cargo.toml")))
        crates += [each for each in dict.fromkeys(named) if each.is_dir() and each not in crates]
    return [crate for crate in crates if not crate.is_relative_to(folder)]


def _paths(table: dict[str, Any]) -> Iterator[str]:
    for key, value in table.items():
        if isinstance(value, dict):
            yield from _paths(value)
        elif key == "path" and isinstance(value, str):
            yield value


def _toml(file: Path) -> dict[str, Any]:
    """Cargo itself complains of a file that it needs and cannot read."""
    try:
        return tomllib.loads(file.read_text("utf-8"))
    except (OSError, ValueError):
        return {}
