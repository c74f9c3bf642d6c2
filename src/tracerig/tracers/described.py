"""Any tracer that a TOML file describes."""

import os
import sys
import tempfile
from collections.abc import Callable, Iterable, Sequence
from contextlib import AbstractContextManager
from functools import cache
from pathlib import Path

import msgspec

from tracerig.errors import InputError, MissingPrerequisite
from tracerig.model.case import BUILD, Case
from tracerig.model.result import About, KnownFailure, Level
from tracerig.paths import cache_dir
from tracerig.toolchains import Recipe, build, recipes
from tracerig.toolchains.npm_project import NpmProjectRecipe
from tracerig.toolchains.releases import at_release, is_local
from tracerig.toolchains.virtualenv import VirtualenvRecipe
from tracerig.tracers.commands import Commands
from tracerig.tracers.interface import Session, Stage
from tracerig.tracers.loading import load_spec, named
from tracerig.tracers.session import open_session
from tracerig.tracers.spec import Binaries


class DescribedTracer:
    def __init__(
        self,
        file: Path,
        bin_dir: Path | None,
        cases: Iterable[Case],
        time_scale: float = 1,
        release: str = "",
        known_failures: Path | None = None,
    ) -> None:
        here = file.resolve().parent
        self._recipes = recipes([here])
        self._spec = spec = load_spec(file, self._recipes, cases, known_failures)
        if bin_dir and not spec.binaries:
            raise InputError(
                f"the tracer {spec.name} takes no binaries.", "Drop --bin-dir, or give --tracer."
            )
        self._here, self._bin_dir, self._time_scale = here, bin_dir, time_scale
        self._placeholders = {"here": str(here), "cache": str(cache_dir()), "python": sys.executable}
        self.name, self.relays = spec.name, spec.relays
        own = (name for name, recipe in self._recipes.items() if recipe.folder == here)
        self._release, self._released = (
            release,
            spec.node.project if spec.node else spec.release or next(own, ""),
        )
        self._at_release = cache(at_release)
        if release:
            if not (spec.python or self._released):
                raise InputError(f"the tracer {spec.name} has no releases to choose from.", "Drop the @.")
            self.name += "@local" if is_local(release) else f"@{release}"

    def levels(self, case: str) -> tuple[Level, ...]:
        return self._spec.levels_for(case)

    def applies_to(self, case: str, tags: Sequence[str]) -> bool:
        return self._spec.applies_to(case, tags)

    @property
    def misses_second_server(self) -> bool:
        return "base_url" in self._spec.replace and "second_url" not in self._spec.replace

    @property
    def about(self) -> About:
        spec = self._spec
        lines = [f"{name}={value}" for name, value in spec.env.items()]
        lines += [
            f"for {run}: {name}={value}" for run, own in spec.runs.items() for name, value in own.env.items()
        ]
        lines += [
            " ".join(each) for each in (*spec.setup, spec.daemon and spec.daemon.start, spec.wrap) if each
        ]
        lines += [line for each in (spec.python, spec.node) if each for line in each.startup.splitlines()]
        lines += [line for text in spec.files.values() for line in text.splitlines()]
        return About(
            group=spec.group,
            description=spec.description,
            homepage=spec.homepage,
            glue=spec.glue,
            settings=tuple(filter(None, lines)),
        )

    def adapt(self, recipe: Recipe) -> Recipe:
        python, node = self._spec.python, self._spec.node
        if python and isinstance(recipe, VirtualenvRecipe) and recipe.folder != self._here:
            recipe = msgspec.structs.replace(
                recipe,
                added=python.install,
                constraints=python.constraints and str(self._here / python.constraints),
                preferred=tuple(filter(None, [recipe.constraints])),
            )
        elif node and isinstance(recipe, NpmProjectRecipe) and recipe.name == node.project:
            lock = node.lock and str(self._here / node.lock)
            recipe = msgspec.structs.replace(recipe, added=node.install, lock=lock)
        elif python or recipe.name != self._released:
            return recipe
        return self._at_release(recipe, self._release) if self._release else recipe

    def known_failure(self, case: str) -> KnownFailure | None:
        return self._spec.known_failures.get(case)

    def prepare(self, progress: Callable[[str], None]) -> str:
        spec = self._spec
        if spec.binaries:
            self._placeholders["bin_dir"] = str(self._find(spec.binaries))
        artifacts = [build(self.adapt(self._recipes[name]), progress) for name in sorted(self._builds())]
        self._placeholders |= {BUILD + each.name: str(each.path) for each in artifacts}
        with tempfile.TemporaryDirectory(prefix="tracerig-") as folder:
            known = self._placeholders | {"dir": folder}
            env = {name: value for name, value in spec.env.items() if named(value) <= known.keys()}
            commands = Commands(spec.name, known, env, Path(folder), time_scale=self._time_scale)
            if spec.require and (tried := commands.run(spec.require)).returncode != 0:
                raise MissingPrerequisite(tried.complaint.removeprefix("tracerig: "))
            if spec.version:
                return commands.output(spec.version).strip().partition("\n")[0]
        return ", ".join(each.added or f"{each.name} {each.version}" for each in artifacts)

    def session(self, stage: Stage) -> AbstractContextManager[Session]:
        return open_session(self._spec, stage, self._placeholders)

    def _builds(self) -> set[str]:
        """A shipped recipe that only one case's settings name is that case's to build."""
        everywhere = named(msgspec.structs.replace(self._spec, cases={}), BUILD)
        return (
            everywhere
            | ({self._spec.release, self._spec.node.project if self._spec.node else ""} - {""})
            | {name for name in named(self._spec, BUILD) if self._recipes[name].folder == self._here}
        )

    def _find(self, binaries: Binaries) -> Path:
        ways = " or ".join(filter(None, ["--bin-dir", binaries.setting]))
        mend = f"{binaries.hint} Name their folder with {ways}.".strip()
        if not (chosen := self._bin_dir or os.environ.get(binaries.setting)):
            raise MissingPrerequisite(f"{self.name} needs its compiled binaries.", mend)
        folder = Path(chosen).expanduser().absolute()
        if missing := [name for name in binaries.files if not (folder / name).is_file()]:
            raise InputError(f"{folder} has no {', '.join(missing)}.", mend)
        return folder
