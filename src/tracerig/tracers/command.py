"""Any tracer that a TOML file describes by its commands."""

import contextlib
import subprocess
import sys
import tempfile
from collections.abc import Callable, Iterator, Mapping, Sequence
from pathlib import Path
from typing import IO

import msgspec

from tracerig.errors import MissingPrerequisite
from tracerig.model.evidence import Evidence
from tracerig.model.result import KnownFailure, Level
from tracerig.model.template import expand
from tracerig.paths import cache_dir
from tracerig.process import Completed, Network, Tree, clean_environment, complete
from tracerig.tracers.interface import Probed, Session, Stage, TracerFault
from tracerig.tracers.spec import Command, Spec, load_spec

_STEP_SECONDS = 300
# The workload's environment has another HOME and no PYTHONPATH, so the import path travels along.
_TRACERIG = (
    sys.executable,
    "-I",
    "-c",
    f"import sys; sys.path[:] = {[entry for entry in sys.path if entry]!r}; import tracerig.__main__",
)


class _Plan(msgspec.Struct):
    library: str
    resolver: str


class _Plans(msgspec.Struct):
    plans: list[_Plan]


class CommandTracer:
    def __init__(self, file: Path) -> None:
        self._spec = load_spec(file)
        self._placeholders = {"here": str(file.resolve().parent), "cache": str(cache_dir())}

    @property
    def name(self) -> str:
        return self._spec.name

    def levels(self, case: str) -> tuple[Level, ...]:
        return self._spec.levels

    def known_failure(self, case: str) -> KnownFailure | None:
        return self._spec.known_failures.get(case)

    def prepare(self, progress: Callable[[str], None]) -> str:
        spec = self._spec
        with tempfile.TemporaryDirectory(prefix="tracerig-") as folder:
            commands = _Commands(spec, self._placeholders | {"dir": folder}, Path(folder))
            if spec.require and (tried := commands.run(spec.require)).returncode != 0:
                raise MissingPrerequisite(tried.complaint.removeprefix("tracerig: "))
            return commands.output(spec.version).strip() if spec.version else ""

    @contextlib.contextmanager
    def session(self, stage: Stage) -> Iterator[Session]:
        own = {"dir": str(stage.folder), "case": stage.case, "run": stage.run}
        placeholders = {**stage.placeholders, **self._placeholders, **own}
        yield _Session(self._spec, _Commands(self._spec, placeholders, stage.scratch, stage.network), stage)


class _Commands:
    """The commands of a tracer's file, with their placeholders filled in."""

    def __init__(
        self, spec: Spec, placeholders: Mapping[str, str], home: Path, network: Network | None = None
    ) -> None:
        self.placeholders = placeholders
        self.env = expand(spec.env, placeholders)
        self._name, self._home, self._network = spec.name, home, network

    def argv(self, command: Command, **more: str) -> list[str]:
        known = {**self.placeholders, **more}
        return [
            word
            for part in command
            for word in (_TRACERIG if part == "${tracerig}" else [expand(part, known)])
        ]

    def run(self, command: Command, **more: str) -> Completed:
        env = clean_environment(self._home) | self.env
        try:
            return complete(
                self.argv(command, **more),
                env=env,
                cwd=self._home,
                network=self._network,
                timeout=_STEP_SECONDS,
            )
        except subprocess.TimeoutExpired as error:
            raise TracerFault(
                f"{self._name}: `{' '.join(command)}` did not end within {_STEP_SECONDS} s.",
                "Run it by hand.",
            ) from error

    def output(self, command: Command) -> str:
        if (done := self.run(command)).returncode != 0:
            raise TracerFault(
                f"{self._name}: `{' '.join(command)}` exited {done.returncode}:", done.complaint
            )
        return done.stdout.decode(errors="replace")


class _Session:
    def __init__(self, spec: Spec, commands: _Commands, stage: Stage) -> None:
        self._spec, self._commands, self._stage = spec, commands, stage

    @property
    def replacements(self) -> Mapping[str, str]:
        return {}

    def probe(self, binary: Path) -> Probed | None:
        if not self._spec.probe:
            return None
        done = self._commands.run(self._spec.probe, binary=str(binary))
        (self._stage.folder / "probes.json").write_bytes(done.stdout)
        try:
            plans = msgspec.json.decode(done.stdout, type=_Plans).plans
        except msgspec.DecodeError as error:
            raise TracerFault(
                f"{self._spec.name} printed no probe plans for {binary}:", done.complaint
            ) from error
        summary = ", ".join(f"{plan.library} by {plan.resolver}" for plan in plans)
        return Probed(tuple(plan.library for plan in plans), summary or "no probe points")

    def launch(
        self, argv: Sequence[str], *, env: Mapping[str, str], cwd: Path, stdout: IO[bytes], stderr: IO[bytes]
    ) -> Tree:
        return Tree(
            [*self._commands.argv(self._spec.wrap), *argv],
            env={**env, **self._commands.env},
            cwd=cwd,
            network=self._stage.network,
            stdout=stdout,
            stderr=stderr,
        )

    def collect(self) -> Evidence:
        source = self._spec.evidence
        if source.collect:
            self._commands.output(source.collect)
        file = Path(expand(source.file, self._commands.placeholders))
        try:
            return msgspec.json.decode(file.read_bytes(), type=Evidence)
        except (OSError, msgspec.DecodeError) as error:
            raise TracerFault(
                f"cannot read {self._spec.name}'s evidence {file}: {error}.",
                "Check it against docs/evidence.schema.json.",
            ) from error
