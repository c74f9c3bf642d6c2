"""Running the commands of a tracer's file, with their placeholders filled in."""

import subprocess
import sys
from collections.abc import Mapping
from pathlib import Path
from typing import IO

from tracerig.model.template import expand
from tracerig.process import Completed, Network, Tree, clean_environment, complete, scale_environment
from tracerig.tracers.interface import TracerFault, TracerTooSlow
from tracerig.tracers.loading import TRACERIG
from tracerig.tracers.spec import Command

_STEP_SECONDS = 300
# The workload's environment has another HOME and no PYTHONPATH, so the import path travels along.
_LAUNCHER = (
    sys.executable,
    "-I",
    "-c",
    f"import sys; sys.path[:] = {[entry for entry in sys.path if entry]!r}; import tracerig.__main__",
)


class Commands:
    """Each runs in `home`, which is its HOME too, with a clean environment and `env`."""

    def __init__(
        self,
        tracer: str,
        placeholders: Mapping[str, str],
        env: Mapping[str, str],
        home: Path,
        network: Network | None = None,
        time_scale: float = 1,
    ) -> None:
        self.tracer, self.network, self.time_scale = tracer, network, time_scale
        self._placeholders, self._home = placeholders, home
        self.env = expand(dict(env), placeholders)

    def fill(self, text: str) -> str:
        return expand(text, self._placeholders)

    def path(self, text: str) -> Path:
        return self._home / self.fill(text)

    def argv(self, command: Command, **more: str) -> list[str]:
        known = {**self._placeholders, **more}
        return [
            word for part in command for word in (_LAUNCHER if part == TRACERIG else [expand(part, known)])
        ]

    def start(self, command: Command, log: IO[bytes], **more: str) -> Tree:
        argv = self.argv(command, **more)
        return Tree(
            argv, env=self._environment(), cwd=self._home, network=self.network, stdout=log, stderr=log
        )

    def run(self, command: Command, timeout: float | None = None, /, **more: str) -> Completed:
        timeout = timeout or _STEP_SECONDS * self.time_scale
        argv = self.argv(command, **more)
        try:
            return complete(
                argv, env=self._environment(), cwd=self._home, network=self.network, timeout=timeout
            )
        except subprocess.TimeoutExpired as error:
            raise TracerTooSlow(f"{self._name(command)} did not end within {timeout:.4g} s.") from error

    def output(self, command: Command, **more: str) -> str:
        """What a command that must succeed prints."""
        if (done := self.run(command, **more)).returncode != 0:
            raise TracerFault(f"{self._name(command)} exited {done.returncode}:", done.complaint)
        return done.stdout.decode(errors="replace")

    def _environment(self) -> dict[str, str]:
        return clean_environment(self._home) | scale_environment(self.time_scale) | self.env

    def _name(self, command: Command) -> str:
        return f"{self.tracer}: `{' '.join(command)}`"
