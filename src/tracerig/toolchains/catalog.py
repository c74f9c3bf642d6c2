"""Finding the recipes, and asking for what they make."""

import re
from collections.abc import Iterable, Iterator
from pathlib import Path
from typing import Literal

from msgspec import Struct

from tracerig.errors import InputError, TracerigError, suggest
from tracerig.model.settings import convert, read_toml
from tracerig.paths import shipped
from tracerig.toolchains import tools
from tracerig.toolchains.cache import Cache, Pending
from tracerig.toolchains.cargo import CargoRecipe
from tracerig.toolchains.cc import CcRecipe
from tracerig.toolchains.go import GoRecipe
from tracerig.toolchains.java import JavaRecipe
from tracerig.toolchains.job import Progress
from tracerig.toolchains.npm import NpmRecipe
from tracerig.toolchains.npm_project import NpmProjectRecipe
from tracerig.toolchains.program import ProgramRecipe, ToolRecipe
from tracerig.toolchains.recipe import Artifact, Recipe
from tracerig.toolchains.virtualenv import VirtualenvRecipe

_FILE = "build.toml"
_KINDS: dict[str, type[Recipe]] = {
    str(kind.__struct_config__.tag): kind
    for kind in (
        CargoRecipe,
        CcRecipe,
        GoRecipe,
        JavaRecipe,
        NpmRecipe,
        NpmProjectRecipe,
        ProgramRecipe,
        ToolRecipe,
        VirtualenvRecipe,
    )
}


class Status(Struct, frozen=True):
    state: Literal["ready", "will be built", "will be provisioned", "missing"]
    # The version when it is ready, the first thing to be made when it is not, or what is missing.
    detail: str
    next_step: str = ""


def recipes(extra_dirs: Iterable[Path] = ()) -> dict[str, Recipe]:
    """The shipped recipes, and those of the build.toml in each of `extra_dirs`, which win by name."""
    files = [shipped() / "locators" / _FILE, *sorted(shipped().glob(f"workloads/*/{_FILE}"))]
    files += [Path(folder).absolute() / _FILE for folder in extra_dirs]
    return {recipe.name: recipe for file in files if file.is_file() for recipe in _read(file)}


def _read(file: Path) -> Iterator[Recipe]:
    for name, table in read_toml(file).items():
        origin = f"{file}, [{name}]"
        if not isinstance(table, dict) or not re.fullmatch(r"[A-Za-z0-9][\w.-]*", name):
            raise InputError(
                f"{file}: '{name}' is not a recipe.",
                "Write each as a table, named with letters, digits and -.",
            )
        kind = str(table.get("kind", ""))
        if kind not in _KINDS:
            cause = f"there is no kind '{kind}'" if kind else "missing key `kind`"
            raise InputError(f"{origin}: {cause}.", suggest(kind, _KINDS))
        yield convert({**table, "name": name, "folder": file.parent}, _KINDS[kind], origin)


def build(recipe: Recipe, progress: Progress | None = None, version: str | None = None) -> Artifact:
    """What the recipe makes, from the cache if it is there.

    For an npm recipe, `version` is a version, "latest" or the user's own binary. It takes the place of
    the recipe's setting and pin.
    """
    if isinstance(recipe, NpmRecipe):
        return recipe.make_version(Cache(progress), version)
    if version:
        raise InputError(f"{recipe.name} is a {recipe.kind} recipe, which has no versions.", "Name none.")
    return recipe.make(Cache(progress))


def status(recipe: Recipe) -> Status:
    """What `build` would do. Builds and downloads nothing."""
    try:
        return Status("ready", recipe.make(Cache(dry=True)).version)
    except Pending as pending:
        return Status("will be provisioned" if pending.provisions else "will be built", pending.title)
    except TracerigError as error:
        return Status("missing", error.cause, error.next_step)


def tool(name: str, progress: Progress | None = None) -> tools.Tool:
    """One of actionlint, cargo, cc, go, java, mvn, node and uv, provisioned if need be."""
    return tools.find(name, Cache(progress))
