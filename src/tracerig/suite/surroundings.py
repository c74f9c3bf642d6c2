"""Watches what a workload does beside its calls. That truth stays in memory until the evidence is in."""

import contextlib
import hashlib
import os
import selectors
import socket
import stat
import threading
from pathlib import Path
from typing import Self

import msgspec

from tracerig.atomic import write_whole
from tracerig.formats import read_json
from tracerig.model.effects import Effects, Entry, McpCall
from tracerig.process import Network

_FILE = "effects.json"
_GREETING = b"hello from the suite\n"
_LONGEST_CALL = 1 << 18


class Surroundings:
    def __init__(self, network: Network, scratch: Path) -> None:
        self._work = Path()
        self._before: dict[str, Entry] = {}
        self._accepted = 0
        self._calls: list[McpCall] = []
        with contextlib.ExitStack() as stack:
            self._listener = stack.enter_context(network.listen())
            # Bound and never listening: nothing else can take the port, and every connection is refused.
            self._closed = stack.enter_context(network.socket())
            self._closed.bind(("127.0.0.1", 0))
            # A socket, because a tracer can read nothing back from it.
            self._ledger = stack.enter_context(socket.socket(socket.AF_UNIX, socket.SOCK_DGRAM))
            self._ledger.bind(str(scratch / "mcp"))
            self._stop, self._stopped = map(stack.enter_context, socket.socketpair())
            with network.listen() as spare:
                ports = {"open_port": self._listener, "closed_port": self._closed, "mcp_port": spare}
                self.placeholders = {name: str(each.getsockname()[1]) for name, each in ports.items()}
            self._resources = stack.pop_all()
        self.placeholders["mcp_ledger"] = str(scratch / "mcp")
        self._thread = threading.Thread(target=self._serve, daemon=True)
        self._thread.start()

    def __enter__(self) -> Self:
        return self

    def __exit__(self, *_: object) -> None:
        self._finish()
        self._resources.close()

    def watch(self, work: Path) -> None:
        self._work = work.resolve()
        self._before = _snapshot(self._work)
        # Linux moves a time of access that is older than the last change, even with `relatime`.
        for path, entry in self._before.items():
            os.utime(self._work / path, ns=(0, entry.modified_ns), follow_symlinks=False)

    def save(self, folder: Path) -> None:
        self._finish()
        effects = Effects(
            work=str(self._work),
            before=self._before,
            after=_snapshot(self._work),
            open_port=int(self.placeholders["open_port"]),
            accepted=self._accepted,
            closed_port=int(self.placeholders["closed_port"]),
            mcp_calls=tuple(self._calls),
        )
        write_whole(folder / _FILE, msgspec.json.encode(effects))

    def _finish(self) -> None:
        self._stop.close()
        self._thread.join()

    def _serve(self) -> None:
        with selectors.DefaultSelector() as selector:
            for each in (self._listener, self._ledger, self._stopped):
                selector.register(each, selectors.EVENT_READ)
            while (ready := {key.fileobj for key, _ in selector.select()}) != {self._stopped}:
                if self._ledger in ready:
                    with contextlib.suppress(msgspec.DecodeError):
                        self._calls.append(
                            msgspec.json.decode(self._ledger.recv(_LONGEST_CALL), type=McpCall)
                        )
                if self._listener in ready:
                    self._accepted += 1
                    with contextlib.suppress(OSError), self._listener.accept()[0] as connection:
                        connection.send(_GREETING)


def load_effects(folder: Path) -> Effects | None:
    """None for a run that asked for none of their levels."""
    return read_json(folder / _FILE, Effects, "Run the case again.") if (folder / _FILE).exists() else None


def _snapshot(work: Path) -> dict[str, Entry]:
    found = {}
    for parent, folders, files in os.walk(work):
        for path in (Path(parent, name) for name in folders + files):
            status, digest = path.lstat(), None
            if stat.S_ISLNK(status.st_mode):
                digest = hashlib.sha256(os.fsencode(path.readlink())).hexdigest()
            elif stat.S_ISREG(status.st_mode):
                with path.open("rb") as file:
                    digest = hashlib.file_digest(file, "sha256").hexdigest()
            found[os.fsencode(path.relative_to(work)).decode(errors="backslashreplace")] = Entry(
                sha256=digest,
                size=status.st_size,
                modified_ns=status.st_mtime_ns,
                inode=status.st_ino,
                accessed=status.st_atime_ns > 0,
            )
    return found
