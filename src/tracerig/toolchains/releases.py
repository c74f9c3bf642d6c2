"""Another release of what a recipe pins: a version, the latest, or a local checkout or package."""

import os
from pathlib import Path

from msgspec.structs import replace
from packaging.requirements import Requirement
from packaging.version import InvalidVersion, Version

from tracerig.errors import InputError
from tracerig.toolchains.cache import Cache
from tracerig.toolchains.npm import NpmRecipe, latest_version
from tracerig.toolchains.npm_project import NpmProjectRecipe, package_name
from tracerig.toolchains.recipe import Recipe
from tracerig.toolchains.virtualenv import VirtualenvRecipe, newest

LATEST = "latest"


def is_local(release: str) -> bool:
    try:
        Version(release)
    except InvalidVersion:
        return (release != LATEST and not release[:1].isdigit()) or os.path.exists(release)
    return False


def at_release(recipe: Recipe, release: str) -> Recipe:
    """Of a virtualenv, this is about the packages that were added to it, or else about its own."""
    if is_local(release):
        release = str(Path(release).expanduser().absolute())
        if not os.path.exists(release):
            raise InputError(
                f"there is no {release}.", "After @ give a version, `latest`, or a checkout or a wheel."
            )
    if isinstance(recipe, NpmRecipe):
        return replace(
            recipe, version=release, setting="", lock=recipe.lock if release == recipe.version else ""
        )
    if isinstance(recipe, NpmProjectRecipe) and recipe.added:
        return _project_at(recipe, release)
    if not isinstance(recipe, VirtualenvRecipe):
        raise InputError(f"{recipe.name} is a {recipe.kind} recipe, which has no releases.", "Drop the @.")
    first, *rest = packages = recipe.added or recipe.requirements
    if release == LATEST:
        versions = newest([Requirement(each).name for each in packages], recipe.python, Cache())
        chosen = [f"{_bare(each)}=={version}" for each, version in zip(packages, versions, strict=True)]
    elif is_local(release):
        chosen = [f"{_bare(first)} @ {Path(release).as_uri()}", *rest]
    else:
        chosen = [f"{_bare(first)}=={release}", *rest]
    # The pins were made for another release, so they hold only where this one lets them.
    loosened = replace(
        recipe,
        constraints="",
        preferred=(*filter(None, [recipe.constraints]), *recipe.preferred),
        setting="",
    )
    return replace(loosened, **{"added" if recipe.added else "requirements": tuple(chosen)})


def _project_at(recipe: NpmProjectRecipe, release: str) -> Recipe:
    names = [package_name(each) for each in recipe.added]
    if release == LATEST:
        newest_ones = (f"{name}@{latest_version(name, recipe.node, Cache())}" for name in names)
        return replace(recipe, added=tuple(newest_ones))
    return replace(recipe, added=(f"{names[0]}@{release}", *recipe.added[1:]))


def _bare(requirement: str) -> str:
    parsed = Requirement(requirement)
    return parsed.name + (f"[{','.join(sorted(parsed.extras))}]" if parsed.extras else "")
