"""Programs that are used as they are: one that the user supplies, or one of the tools."""

import os
import re
import shutil
import tempfile
from pathlib import Path
from typing import Literal

from tracerig.errors import InputError, MissingPrerequisite
from tracerig.process import Network, clean_environment
from tracerig.toolchains import tools
from tracerig.toolchains.cache import Cache, identity
from tracerig.toolchains.job import NoAnswer, ask
from tracerig.toolchains.recipe import Artifact, Recipe


class ProgramRecipe(Recipe, frozen=True, kw_only=True, tag="program"):
    # Its name on PATH. By default it has the recipe's name.
    program: str = ""
    # The environment variable that gives its path instead.
    setting: str = ""
    # A sentence on how to get it.
    hint: str = ""
    # Arguments with which it must succeed, for a program that a machine may have and yet forbid.
    trial: tuple[str, ...] = ()

    def make(self, cache: Cache) -> Artifact:
        program = self.program or self.name
        if chosen := os.environ.get(self.setting):
            path = executable(chosen, self.setting)
        elif found := shutil.which(program):
            path = Path(found).absolute()
        else:
            mend = (
                f"Put it on PATH, or set {self.setting} to its path." if self.setting else "Put it on PATH."
            )
            raise MissingPrerequisite(f"{program} is not installed.", f"{self.hint} {mend}".strip())
        if self.trial:
            try:
                ask([path, *self.trial])
            except NoAnswer as error:
                raise MissingPrerequisite(f"{program} does not work here: {error}.", self.hint) from None
        return self.artifact(path, version_of(path, (), cache))


class ToolRecipe(Recipe, frozen=True, kw_only=True, tag="tool"):
    tool: Literal["actionlint", "cargo", "cc", "go", "java", "mvn", "node", "uv"]
    minimum: str = ""

    def make(self, cache: Cache) -> Artifact:
        found = tools.find(self.tool, cache, self.minimum)
        return self.artifact(found.path, found.version, found.bin_dirs)


def executable(chosen: str, origin: str, mend: str = "Give the path of an executable file.") -> Path:
    """The program that the user named, by path or on PATH. Links stay: a virtualenv's python is one."""
    if found := shutil.which(os.path.expanduser(chosen)):
        return Path(found).absolute()
    raise InputError(f"{origin} is '{chosen}', which is not a program.", mend)


def version_of(path: Path, bin_dirs: tuple[Path, ...], cache: Cache) -> str:
    """What `--version` says. Agents call home even for that, so they get no network and no real HOME."""

    def learn() -> dict[str, str]:
        with tempfile.TemporaryDirectory() as home, Network() as network:
            env = clean_environment(Path(home), bin_dirs)
            try:
                said = ask([path, "--version"], env=env, cwd=Path(home), network=network)
            except NoAnswer:
                said = ""
        number = re.search(r"\d+\.\d+[\w.+-]*", said)
        return {"path": str(path), "version": number[0] if number else "unknown"}

    return cache.fact(["program", identity(path)], learn)["version"]
