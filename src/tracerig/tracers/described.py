"""Any tracer that a TOML file describes."""

import os
import sys
import tempfile
from collections.abc import Callable, Iterable, Sequence
from contextlib import AbstractContextManager
from pathlib import Path

import msgspec

from tracerig.errors import InputError, MissingPrerequisite
from tracerig.model.case import BUILD, Case
from tracerig.model.result import KnownFailure, Level
from tracerig.paths import cache_dir
from tracerig.toolchains import build, recipes
from tracerig.tracers.commands import Commands
from tracerig.tracers.interface import Session, Stage
from tracerig.tracers.loading import load_spec, named
from tracerig.tracers.session import open_session
from tracerig.tracers.spec import Binaries


class DescribedTracer:
    def __init__(
        self, file: Path, bin_dir: Path | None, cases: Iterable[Case], time_scale: float = 1
    ) -> None:
        here = file.resolve().parent
        self._recipes = recipes([here])
        self._spec = spec = load_spec(file, self._recipes, cases)
        if bin_dir and not spec.binaries:
            raise InputError(
                f"the tracer {spec.name} takes no binaries.", "Drop --bin-dir, or give --tracer."
            )
        self._here, self._bin_dir, self._time_scale = here, bin_dir, time_scale
        self._placeholders = {"here": str(here), "cache": str(cache_dir()), "python": sys.executable}
        self.name, self.relays = spec.name, spec.relays

    def levels(self, case: str) -> tuple[Level, ...]:
        return self._spec.levels_for(case)

    def applies_to(self, case: str, tags: Sequence[str]) -> bool:
        return self._spec.applies_to(case, tags)

    def known_failure(self, case: str) -> KnownFailure | None:
        return self._spec.known_failures.get(case)

    def prepare(self, progress: Callable[[str], None]) -> str:
        spec = self._spec
        if spec.binaries:
            self._placeholders["bin_dir"] = str(self._find(spec.binaries))
        artifacts = [build(self._recipes[name], progress) for name in sorted(self._builds())]
        self._placeholders |= {BUILD + each.name: str(each.path) for each in artifacts}
        with tempfile.TemporaryDirectory(prefix="tracerig-") as folder:
            known = self._placeholders | {"dir": folder}
            env = {name: value for name, value in spec.env.items() if named(value) <= known.keys()}
            commands = Commands(spec.name, known, env, Path(folder), time_scale=self._time_scale)
            if spec.require and (tried := commands.run(spec.require)).returncode != 0:
                raise MissingPrerequisite(tried.complaint.removeprefix("tracerig: "))
            if spec.version:
                return commands.output(spec.version).strip().partition("\n")[0]
        return ", ".join(f"{each.name} {each.version}" for each in artifacts)

    def session(self, stage: Stage) -> AbstractContextManager[Session]:
        return open_session(self._spec, stage, self._placeholders)

    def _builds(self) -> set[str]:
        """A shipped recipe that only one case's settings name is that case's to build."""
        everywhere = named(msgspec.structs.replace(self._spec, cases={}), BUILD)
        return everywhere | {
            name for name in named(self._spec, BUILD) if self._recipes[name].folder == self._here
        }

    def _find(self, binaries: Binaries) -> Path:
        ways = " or ".join(filter(None, ["--bin-dir", binaries.setting]))
        mend = f"{binaries.hint} Name their folder with {ways}.".strip()
        if not (chosen := self._bin_dir or os.environ.get(binaries.setting)):
            raise MissingPrerequisite(f"{self.name} needs its compiled binaries.", mend)
        folder = Path(chosen).expanduser().absolute()
        if missing := [name for name in binaries.files if not (folder / name).is_file()]:
            raise InputError(f"{folder} has no {', '.join(missing)}.", mend)
        return folder
