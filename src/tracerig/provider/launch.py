"""Running the provider as a process of its own."""

import contextlib
import os
import select
import shutil
import signal
import socket
import subprocess
import tempfile
import threading
import time
import weakref
from pathlib import Path
from typing import Self
from urllib.parse import urlsplit

import msgspec

from tracerig.atomic import write_whole
from tracerig.errors import TracerigError
from tracerig.model.ledger import Ledger, read_ledger
from tracerig.model.script import Script
from tracerig.process import Network, OutOfTime, Spool, Tree, python_module, tail, wait_any
from tracerig.provider.readers import require_sdks
from tracerig.provider.settings import Upstream

_START_SECONDS = 60.0
_STOP_SECONDS = 120.0


class Provider:
    """A provider that is ready when this returns, with its script, ledger, log and CA in `folder`.

    With no `folder`, those files last as long as this object.

    It listens on a free loopback port of `network`, or on `listener`. With an `upstream` it forwards,
    and stays outside `network` itself so that it can reach the upstream.

    A `sealed` one keeps the truth from other processes. Its script, ledger and log travel over sockets,
    which /proc cannot open again, and become files only in `stop`.
    """

    def __init__(
        self,
        script: Script | None = None,
        folder: str | os.PathLike[str] | None = None,
        *,
        network: Network | None = None,
        listener: socket.socket | None = None,
        upstream: Upstream | None = None,
        sealed: bool = False,
        time_scale: float = 1,
    ) -> None:
        if folder is None:
            folder = tempfile.mkdtemp(prefix="tracerig-")
            weakref.finalize(self, shutil.rmtree, folder, ignore_errors=True)
        folder = Path(folder).absolute()
        folder.mkdir(parents=True, exist_ok=True)
        self._script, self._script_file = msgspec.json.encode(script or Script()), folder / "script.json"
        self.ledger_file = folder / "ledger.jsonl"
        self._log = folder / "provider.log"
        self._unread = b""
        self._stopping = threading.Lock()
        self._time_scale = time_scale
        self._withheld: dict[Path, Spool] = {}
        flags: dict[str, object] = {"cert-dir": folder / "certs", "bind-port": 0}
        if script and script.recording:
            require_sdks()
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
            passed = {"listen-fd": listener.fileno()} if listener else {}
            if sealed:
                channel, far_end = self._withhold(self.ledger_file, stack)
                passed["sealed-fd"] = far_end.fileno()
                log = self._withhold(self._log, stack)[1].fileno()
            else:
                self._script_file.write_bytes(self._script)
                flags |= {"script": self._script_file, "ledger": self.ledger_file}
                log = stack.enter_context(self._log.open("wb")).fileno()
            flags |= passed
            given = [f"--{name}={value}" for name, value in flags.items() if value is not None]
            self._tree = Tree(
                [*python_module("tracerig"), "provider", *given],
                network=network,
                stdout=subprocess.PIPE,
                stderr=log,
                pass_fds=passed.values(),
            )
            if sealed:
                far_end.close()
                # One that has died says why in its log.
                with contextlib.suppress(ConnectionError):
                    channel.sendall(self._script)
                    channel.shutdown(socket.SHUT_WR)
        self.pid = self._tree.pid
        try:
            self.tls_base_url = self._announced("tls_base_url")
            self.ca_file = Path(self._announced("ca_file"))
            self.ca_dir = Path(self._announced("ca_dir"))
            self.base_url = self._announced("proxy_base_url")
            second_port = self._announced("second_port") if script and script.second_server else None
        except BaseException:
            self._close()
            raise
        address = urlsplit(self.base_url)
        self.host, self.port = address.hostname or "", address.port or 0
        # With no second server, it is the first.
        self.second_port = int(second_port or self.port)

    def url(self, *, tls: bool) -> str:
        return self.tls_base_url if tls else self.base_url

    def second_url(self, *, tls: bool) -> str:
        return f"{self.url(tls=tls).rpartition(':')[0]}:{self.second_port}"

    def wait_for_held_call(self, timeout: float) -> bool:
        """Whether one more call has come to wait for `gather_clients` within `timeout` seconds."""
        return self._next_value("held_call", timeout) is not None

    def wait_for_stall(self, timeout: float) -> bool:
        """Whether one more call has met a `stall` fault within `timeout` seconds."""
        return self._next_value("stalled_call", timeout) is not None

    def stop(self) -> None:
        """Have it write every connection to the ledger, and exit."""
        limit, late = _STOP_SECONDS * self._time_scale, False
        with self._stopping:
            ended_early = bool(self._withheld) and self._tree.poll() is not None
            try:
                if self._tree.returncode is None:
                    self._tree.send_signal(signal.SIGTERM)
                    late = not wait_any([self._tree], limit)
            finally:
                self._close()
        if late:
            raise OutOfTime(self._with_reason(f"did not stop within {limit:g} s"))
        if self._tree.returncode != 0:
            raise TracerigError(self._with_reason("failed, so its ledger may not be whole"))
        if ended_early:
            raise TracerigError(
                "something ended the provider during the run, so its ledger may not be whole.",
                "See that neither the tracer nor the workload signals a process that it did not start.",
            )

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
        limit = _START_SECONDS * self._time_scale
        deadline = time.monotonic() + limit
        if (value := self._next_value(key, limit)) is not None:
            return value
        late = time.monotonic() >= deadline
        self._close()
        if late:
            raise OutOfTime(self._with_reason(f"did not start within {limit:g} s"))
        raise TracerigError(self._with_reason("did not start"))

    def _withhold(self, file: Path, stack: contextlib.ExitStack) -> tuple[socket.socket, socket.socket]:
        """Our end of a socket and the provider's. What it sends will be `file`."""
        ours, theirs = map(stack.enter_context, socket.socketpair())
        self._withheld[file] = Spool(os.dup(ours.fileno()))
        return ours, theirs

    def _close(self) -> None:
        self._tree.close()
        withheld, self._withheld = self._withheld, {}
        for file, spool in withheld.items():
            write_whole(file, spool.whole(), 0o600 if file == self.ledger_file else 0o666)
        if withheld:
            write_whole(self._script_file, self._script)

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

    def _with_reason(self, what: str) -> str:
        said = tail(self._log.read_bytes()).removeprefix("tracerig: ")
        return f"the provider {what}: {said or 'it gave no reason.'}"
