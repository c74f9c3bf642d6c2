"""Running the provider as a process of its own."""

import contextlib
import os
import select
import signal
import socket
import subprocess
import time
from pathlib import Path
from typing import Self
from urllib.parse import urlsplit

import msgspec

from tracerig.errors import TracerigError
from tracerig.model.ledger import Ledger, read_ledger
from tracerig.model.script import Script
from tracerig.process import Network, Tree, python_module, tail
from tracerig.provider.readers import require_sdks
from tracerig.provider.settings import Upstream

_START_SECONDS = 60.0
_STOP_SECONDS = 120.0


class Provider:
    """A provider that is ready when this returns, with its script, ledger, log and CA in `folder`.

    It listens on a free loopback port of `network`, or on `listener`. With an `upstream` it forwards,
    and stays outside `network` itself so that it can reach the upstream.
    """

    def __init__(
        self,
        script: Script,
        folder: Path,
        *,
        network: Network | None = None,
        listener: socket.socket | None = None,
        upstream: Upstream | None = None,
    ) -> None:
        folder = folder.absolute()
        folder.mkdir(parents=True, exist_ok=True)
        script_file = folder / "script.json"
        script_file.write_bytes(msgspec.json.encode(script))
        self.ledger_file = folder / "ledger.jsonl"
        self._log = folder / "provider.log"
        self._unread = b""
        flags = {
            "script": script_file,
            "ledger": self.ledger_file,
            "cert-dir": folder / "certs",
            "bind-port": 0,
        }
        if upstream:
            # Raised here, a missing key or SDK is a MissingPrerequisite and not just a failed start.
            upstream.read_key()
            require_sdks()
            flags["mode"] = "forward"
            fields = msgspec.structs.asdict(upstream)
            flags["timeout-seconds"] = fields.pop("timeout_seconds")
            flags |= {f"upstream-{name.replace('_', '-')}": value for name, value in fields.items()}
        with contextlib.ExitStack() as stack:
            if upstream and network:
                listener = listener or stack.enter_context(network.listen())
                flags["net-pid"], network = network.pid, None
            if listener:
                flags["listen-fd"] = listener.fileno()
            given = [f"--{name}={value}" for name, value in flags.items() if value is not None]
            self._tree = Tree(
                [*python_module("tracerig"), "provider", *given],
                network=network,
                stdout=subprocess.PIPE,
                stderr=stack.enter_context(self._log.open("wb")),
                pass_fds=[listener.fileno()] if listener else [],
            )
        self.pid = self._tree.pid
        try:
            self.tls_base_url = self._announced("tls_base_url")
            self.ca_file = Path(self._announced("ca_file"))
            self.ca_dir = Path(self._announced("ca_dir"))
            self.base_url = self._announced("proxy_base_url")
        except BaseException:
            self._tree.close()
            raise
        address = urlsplit(self.base_url)
        self.host, self.port = address.hostname or "", address.port or 0

    def url(self, *, tls: bool) -> str:
        return self.tls_base_url if tls else self.base_url

    def wait_for_held_call(self, timeout: float) -> bool:
        """Whether one more call has come to wait for `gather_clients` within `timeout` seconds."""
        return self._next_value("held_call", timeout) is not None

    def wait_for_stall(self, timeout: float) -> bool:
        """Whether one more call has met a `stall` fault within `timeout` seconds."""
        return self._next_value("stalled_call", timeout) is not None

    def stop(self) -> None:
        """Have it write every connection to the ledger, and exit."""
        if self._tree.returncode is None:
            with self._tree, contextlib.suppress(subprocess.TimeoutExpired):
                self._tree.send_signal(signal.SIGTERM)
                self._tree.wait(_STOP_SECONDS)
        if self._tree.returncode != 0:
            raise self._failure("failed, so its ledger may not be whole")

    def ledger(self) -> Ledger:
        """Stops the provider first."""
        self.stop()
        return read_ledger(self.ledger_file)

    def __enter__(self) -> Self:
        return self

    def __exit__(self, _: object, error: BaseException | None, __: object) -> None:
        # An interrupt kills the provider too, and must not turn into another error.
        with contextlib.suppress(*[TracerigError] if isinstance(error, KeyboardInterrupt) else []):
            self.stop()

    def _announced(self, key: str) -> str:
        if (value := self._next_value(key, _START_SECONDS)) is None:
            raise self._failure("did not start")
        return value

    def _next_value(self, key: str, timeout: float) -> str | None:
        assert self._tree.stdout is not None
        deadline, output = time.monotonic() + timeout, select.poll()
        output.register(self._tree.stdout, select.POLLIN)
        while True:
            while b"\n" in self._unread:
                line, self._unread = self._unread.split(b"\n", 1)
                name, _, value = os.fsdecode(line).partition("=")
                if name == key:
                    return value
            ready = output.poll(max(deadline - time.monotonic(), 0) * 1000)
            if not ready or not (more := os.read(self._tree.stdout.fileno(), 4096)):
                return None
            self._unread += more

    def _failure(self, what: str) -> TracerigError:
        said = tail(self._log.read_bytes()).removeprefix("tracerig: ")
        return TracerigError(f"the provider {what}: {said or 'it gave no reason.'}")
