"""A network that holds loopback and nothing else."""

import errno
import os
import socket
import subprocess
import threading
from pathlib import Path
from typing import Self

from tracerig.errors import TracerigError
from tracerig.process.helper import start_helper

_PROXY_VARIABLES = ("http_proxy", "https_proxy", "all_proxy")
_PROC = Path("/proc")
_IN_DOCKER = (
    "start the container with `--security-opt seccomp=unconfined --security-opt apparmor=unconfined`."
)


class Network:
    """A loopback-only namespace, in which children keep the caller's uid and gain no capability.

    Where the kernel refuses one, `isolated` is False and `reason` says why. Children then share the
    machine's network, and `environment` points their proxy variables at a closed local port.
    """

    def __init__(self) -> None:
        self._lock = threading.Lock()
        self._closed_port: socket.socket | None = None
        self._holder, self._control = start_helper("_holder.py", stdin=subprocess.DEVNULL)
        answer, self.namespaces = self._receive()
        self.isolated = bool(self.namespaces)
        self.reason = "" if self.isolated else _explain(answer[0] if answer else errno.EPERM)
        self.environment = {} if self.isolated else self._dead_end_proxies()

    @property
    def pid(self) -> int:
        """A process in this network, whose /proc entry lists its sockets."""
        return self._holder.pid if self.isolated else os.getpid()

    def listen(self) -> socket.socket:
        """A socket that listens on a free loopback port of this network, for a server anywhere."""
        server = self.socket()
        server.bind(("127.0.0.1", 0))
        server.listen(socket.SOMAXCONN)
        return server

    def socket(self) -> socket.socket:
        """A new TCP socket that belongs to this network, whichever process uses it."""
        if not self.isolated:
            return socket.socket()
        with self._lock:
            self._control.send(b"!")
            _, fds = self._receive()
        if not fds:
            raise TracerigError("no socket came from the network namespace.", "Check `ulimit -n`.")
        return socket.socket(fileno=fds[0])

    def accepted(self) -> int:
        """How many TCP connections its servers have had so far, or 0 where it is the machine's network."""
        if not self.isolated:
            return 0
        table = Path(f"/proc/{self.pid}/net/snmp").read_text().splitlines()
        names, counts = (line.split() for line in table if line.startswith("Tcp:"))
        return int(counts[names.index("PassiveOpens")])

    def close(self) -> None:
        while self.namespaces:
            os.close(self.namespaces.pop())
        if self._closed_port:
            self._closed_port.close()
        self._control.close()
        self._holder.wait()

    def __enter__(self) -> Self:
        return self

    def __exit__(self, *_: object) -> None:
        self.close()

    def _receive(self) -> tuple[bytes, list[int]]:
        answer, fds, _, _ = socket.recv_fds(self._control, 1, 2)
        for fd in fds:
            os.set_inheritable(fd, False)
        return answer, fds

    def _dead_end_proxies(self) -> dict[str, str]:
        # Bound and never listening: nothing else can take the port, and every connection is refused.
        self._closed_port = socket.socket()
        self._closed_port.bind(("127.0.0.1", 0))
        proxies = dict.fromkeys(_PROXY_VARIABLES, f"http://127.0.0.1:{self._closed_port.getsockname()[1]}")
        proxies["no_proxy"] = "127.0.0.1,localhost"
        return proxies | {name.upper(): value for name, value in proxies.items()}


def _explain(code: int) -> str:
    """Every obstacle, as a container has its own and its host's."""
    causes = []
    if code == errno.EPERM and "Seccomp:\t2" in _read("self/status"):
        causes.append(f"A seccomp filter confines this process. In Docker, {_IN_DOCKER}")
    where = " on the host" if causes else ""
    for setting, forbidding, allowing, who in (
        ("kernel.apparmor_restrict_unprivileged_userns", "1", "0", "AppArmor restricts user namespaces"),
        ("kernel.unprivileged_userns_clone", "0", "1", "User namespaces are for root only"),
        ("user.max_user_namespaces", "0", "15000", "User namespaces are turned off"),
        ("user.max_net_namespaces", "0", "15000", "Network namespaces are turned off"),
    ):
        if _read("sys", *setting.split(".")) == forbidding:
            causes.append(f"{who}. Allow them with `sudo sysctl {setting}={allowing}`{where}.")
    said = " ".join(causes) or f"Docker's default profiles do that: {_IN_DOCKER}"
    return f"the kernel refused a network namespace ({os.strerror(code)}). {said}"


def _read(*names: str) -> str:
    try:
        return _PROC.joinpath(*names).read_text(errors="replace").strip()
    except OSError:
        return ""
