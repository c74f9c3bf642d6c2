"""The builds that cases name."""

from collections.abc import Callable, Sequence

from tracerig.errors import InputError, MissingPrerequisite, suggest
from tracerig.model.case import Case
from tracerig.suite.catalog import all_cases, find_cases
from tracerig.suite.drivers import Driver
from tracerig.toolchains import Artifact, Recipe, build, recipes


def recipes_of(case: Case) -> list[Recipe]:
    """Shipped recipes, or those of a build.toml in the case's own folder."""
    known = recipes([case.folder])
    named = [name for run in case.runs for name in run.builds] if case.runs else Driver(case).builds()
    for name in named:
        if name not in known:
            raise InputError(f"{case.file}: there is no build '{name}'.", suggest(name, known))
    return [known[name] for name in sorted(set(named))]


def build_case(
    case: Case, progress: Callable[[str], None], adapt: Callable[[Recipe], Recipe] = lambda recipe: recipe
) -> dict[str, Artifact]:
    artifacts = [build(adapt(recipe), progress=progress) for recipe in recipes_of(case)]
    return {artifact.name: artifact for artifact in artifacts}


def build_role(role: str, names: Sequence[str], progress: Callable[[str], None]) -> None:
    """Build the recipes of one role that the named cases need, or that any shipped case does."""
    cases = find_cases(names) if names else all_cases()
    wanted = {recipe.name: recipe for case in cases for recipe in recipes_of(case) if recipe.role == role}
    missing: list[MissingPrerequisite] = []
    for recipe in wanted.values():
        try:
            progress(f"{recipe.name}: {build(recipe, progress=progress).path}")
        except MissingPrerequisite as error:
            missing.append(error)
            progress(f"{recipe.name}: skipped: {error}")
    # A named case goes on to its check, which records the skip. Alone, building nothing is no success.
    if missing and len(missing) == len(wanted) and not names:
        raise missing[0]
