"""The shipped tracers, as their files describe them. Nothing is built or run."""

from pathlib import Path

from msgspec import Struct
from packaging.requirements import Requirement
from packaging.utils import canonicalize_name

from tracerig import __version__
from tracerig.model import settings
from tracerig.model.result import Level
from tracerig.toolchains import recipes
from tracerig.toolchains.npm import NpmRecipe
from tracerig.toolchains.npm_project import read_package
from tracerig.toolchains.virtualenv import VirtualenvRecipe
from tracerig.tracers import tracer_names
from tracerig.tracers.spec import Spec


class Listed(Struct, frozen=True, kw_only=True):
    name: str
    group: str | None
    description: str
    # The release that is pinned.
    version: str
    levels: tuple[Level, ...]
    needs: tuple[str, ...]


def shipped_tracers() -> list[Listed]:
    return [_listed(Path(__file__).parent / name) for name in tracer_names()]


def _listed(folder: Path) -> Listed:
    spec = settings.convert(settings.read_toml(folder / "tracer.toml"), Spec, folder)
    needs = [" or ".join(sorted(tags)) for tags in spec.needed_tags]
    return Listed(
        name=spec.name,
        group=spec.group,
        description=spec.description,
        version=_version(spec, folder),
        levels=spec.levels,
        needs=(*needs, *(["its binaries in --bin-dir"] if spec.binaries else [])),
    )


def _version(spec: Spec, folder: Path) -> str:
    if spec.python:
        return _pinned(spec.python.install[0], folder / spec.python.constraints)
    if spec.node:
        first = spec.node.install[0]
        return f"{first} {read_package(folder / spec.node.lock).dependencies[first]}"
    known = recipes([folder])
    match known.get(spec.release) or next((each for each in known.values() if each.folder == folder), None):
        case VirtualenvRecipe() as recipe:
            return _pinned(recipe.requirements[0], recipe.folder / recipe.constraints)
        case NpmRecipe() as recipe:
            return f"{recipe.package} {recipe.version}"
    return "the version that you give" if spec.binaries else f"tracerig {__version__}"


def _pinned(requirement: str, constraints: Path) -> str:
    name = canonicalize_name(Requirement(requirement).name)
    pins = (line.split()[0].partition("==") for line in settings.read_text(constraints).splitlines() if line)
    return " ".join([name, *(version for pinned, _, version in pins if pinned == name)])
