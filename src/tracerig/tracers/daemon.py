"""A tracer's long-running process: started, known to be ready, and always stopped."""

import contextlib
import signal
import time
from pathlib import Path

from tracerig.errors import InputError
from tracerig.process import Tree, tail, wait_any
from tracerig.tracers.commands import Commands
from tracerig.tracers.interface import TracerFault, TracerTooSlow
from tracerig.tracers.loading import PID, named
from tracerig.tracers.spec import DaemonSpec

_POLL_SECONDS = 0.02
# For a daemon to tidy up when the run is given up.
_GRACE_SECONDS = 3


class Daemon:
    def __init__(self, spec: DaemonSpec, commands: Commands, log: Path) -> None:
        self._spec, self._commands, self._log = spec, commands, log
        self._tree: Tree | None = None
        # One that follows a pid starts once the workload has one, and may end when the workload does.
        self.attaches = PID in named(spec.start)

    @property
    def pid(self) -> int | None:
        return self._tree.pid if self._tree else None

    def start(self, **more: str) -> None:
        """Returns once it is ready."""
        with self._log.open("wb") as log:
            self._tree = tree = self._commands.start(self._spec.start, log, **more)
        limit = self._spec.ready_seconds * self._commands.time_scale
        deadline = time.monotonic() + limit
        while unmet := self._unmet(deadline):
            if wait_any([tree], _POLL_SECONDS):
                raise self._fault(f"exited {tree.wait()} before it was ready")
            if time.monotonic() > deadline:
                raise self._fault(f"was not ready within {limit:g} s: {unmet}", TracerTooSlow)

    def require_alive(self) -> None:
        code = self._tree.poll() if self._tree else None
        if code is not None and not (self.attaches and code == 0):
            raise self._fault(f"exited {code} during the run")

    def stop(self) -> None:
        """Ask it to end as its file says, and require that it ends well."""
        self.require_alive()
        spec, tree = self._spec, self._tree
        if tree is None:
            return
        if spec.stop:
            self._commands.output(spec.stop)
        number = signal.Signals[spec.signal or "SIGTERM"]
        if spec.signal or not spec.stop:
            tree.send_signal(number)
        if not wait_any([tree], limit := spec.stop_seconds * self._commands.time_scale):
            raise self._fault(f"did not stop within {limit:g} s, and was killed", TracerTooSlow)
        if tree.wait() not in (0, -number, 128 + number):
            raise self._fault(f"exited {tree.wait()} as it stopped")
        self.close()

    def close(self) -> None:
        if tree := self._tree:
            self._tree = None
            with tree:
                tree.stop(_GRACE_SECONDS * self._commands.time_scale)

    def _unmet(self, deadline: float) -> str | None:
        """The first sign of readiness that does not hold yet."""
        spec, commands = self._spec, self._commands
        if (text := commands.fill(spec.ready_text)).encode() not in self._log.read_bytes():
            return f"it did not print `{text}`"
        if (port := commands.fill(spec.ready_port)) and not self._accepts(port):
            return f"nothing listens on port {port}"
        if spec.ready_command:
            done = commands.run(spec.ready_command, max(deadline - time.monotonic(), commands.time_scale))
            if done.returncode != 0:
                return f"`{' '.join(spec.ready_command)}` exits {done.returncode}"
        return None

    def _accepts(self, port: str) -> bool:
        if not (port.isdecimal() and int(port) < 2**16):
            raise InputError(f"`daemon.ready_port` is '{port}', which is no port.", "Use ${free_port.NAME}.")
        assert self._commands.network is not None
        with contextlib.suppress(OSError), self._commands.network.socket() as client:
            client.settimeout(1)
            client.connect(("127.0.0.1", int(port)))
            return True
        return False

    def _fault(self, what: str, kind: type[TracerFault] = TracerFault) -> TracerFault:
        self.close()
        return kind(
            f"{self._commands.tracer}'s daemon {what}. The end of {self._log}:", tail(self._log.read_bytes())
        )
