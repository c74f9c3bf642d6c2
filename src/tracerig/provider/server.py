"""The provider's process: listen, serve until a signal comes, and leave a whole ledger."""

import asyncio
import contextlib
import ctypes
import errno
import itertools
import os
import resource
import signal
import socket
import sys
import tempfile
from collections.abc import Callable, Iterator
from concurrent.futures import ThreadPoolExecutor
from ipaddress import ip_address
from pathlib import Path
from typing import IO

import msgspec

from tracerig.errors import InputError, TracerigError
from tracerig.model.script import Script
from tracerig.provider.certificates import Authority
from tracerig.provider.connection import Connection
from tracerig.provider.exchange import Service
from tracerig.provider.owners import Address, Owners
from tracerig.provider.scripted import Scripted
from tracerig.provider.settings import Settings
from tracerig.provider.wire import Wire

Announce = Callable[[str], None]
_OUT_OF_DESCRIPTORS = (errno.EMFILE, errno.ENFILE)
_DESCRIPTOR_WAIT_SECONDS = 0.1
_PR_SET_DUMPABLE = 4


def listen(host: str, port: int) -> socket.socket:
    address = "127.0.0.1" if host == "localhost" else host
    _require_loopback(address)
    family = socket.AF_INET6 if ":" in address else socket.AF_INET
    try:
        return socket.create_server((address, port), family=family, backlog=socket.SOMAXCONN)
    except OSError as error:
        raise InputError(
            f"cannot listen on {host} port {port}: {os.strerror(error.errno or 0)}.",
            "Choose another --bind-port, or 0 for a free one.",
        ) from error


def adopt(fd: int) -> socket.socket:
    """A listening socket that was inherited."""
    try:
        listener = socket.socket(fileno=fd)
        listening = listener.getsockopt(socket.SOL_SOCKET, socket.SO_ACCEPTCONN)
    except (OSError, ValueError):
        listening = 0
    if not listening or listener.family not in (socket.AF_INET, socket.AF_INET6):
        raise InputError(f"descriptor {fd} is not a listening TCP socket.", "Check --listen-fd.")
    _require_loopback(listener.getsockname()[0])
    return listener


def seal(fd: int) -> Script:
    """Close this process's memory and descriptors to its own user, and then read the script from `fd`."""
    ctypes.CDLL(None).prctl(_PR_SET_DUMPABLE, 0, 0, 0, 0)
    with open(fd, "rb", closefd=False) as channel:
        return msgspec.json.decode(channel.read(), type=Script)


def serve(listener: socket.socket, settings: Settings, announce: Announce) -> None:
    """Run until SIGTERM or SIGINT. `announce` gets key=value lines, the first four when all is ready."""
    if settings.net_pid is not None and not Path(f"/proc/{settings.net_pid}").exists():
        raise InputError(f"there is no process {settings.net_pid}.", "Check --net-pid.")
    _, most = resource.getrlimit(resource.RLIMIT_NOFILE)
    resource.setrlimit(resource.RLIMIT_NOFILE, (most, most))
    with listener:
        asyncio.run(_run(listener, settings, announce))


@contextlib.contextmanager
def serving(service: Service, listeners: list[socket.socket], folder: Path) -> Iterator[tuple[Path, Path]]:
    """On a thread of this process, with no ledger. Gives the CA's file and folder."""
    authority, stop = Authority(Script(), "127.0.0.1"), asyncio.Event()
    server = _Server(listeners, Settings(script=Script()), service, authority, None, stop)
    with contextlib.closing(asyncio.new_event_loop()) as loop, ThreadPoolExecutor(1) as thread:
        running = thread.submit(loop.run_until_complete, server.run())
        try:
            yield authority.publish(folder)
        finally:
            loop.call_soon_threadsafe(stop.set)
            running.result()


def _require_loopback(address: str) -> None:
    with contextlib.suppress(ValueError):
        if ip_address(address).is_loopback:
            return
    raise InputError(
        f"'{address}' is not a loopback address, and the provider answers anyone who can reach it.",
        "Use 127.0.0.1 or ::1.",
    )


async def _run(listener: socket.socket, settings: Settings, announce: Announce) -> None:
    stop = asyncio.Event()
    signals = (signal.SIGTERM, signal.SIGINT, signal.SIGHUP)
    for number in signals:
        asyncio.get_running_loop().add_signal_handler(number, stop.set)
    host, port = listener.getsockname()[:2]
    async with contextlib.AsyncExitStack() as stack:
        service: Service = Scripted(settings.script, announce)
        if settings.upstream or settings.script.recording:
            from tracerig.provider.forward import Forward  # httpx is slow to import

            service = await stack.enter_async_context(
                contextlib.aclosing(Forward(settings.script, settings.upstream))
            )
        authority = Authority(settings.script, host)
        folder = settings.cert_dir or Path(
            stack.enter_context(tempfile.TemporaryDirectory(prefix="tracerig-"))
        )
        try:
            ca_file, ca_dir = authority.publish(folder.absolute())
            ledger = stack.enter_context(_open_ledger(settings.ledger)) if settings.ledger else None
        except OSError as error:
            raise InputError(
                f"cannot write {error.filename}: {error.strerror}.", "Check the path."
            ) from error
        listeners, where = [listener], f"[{host}]:{port}" if ":" in host else f"{host}:{port}"
        if settings.script.second_server:
            listeners.append(stack.enter_context(listen(host, 0)))
        server = _Server(listeners, settings, service, authority, ledger, stop)
        announce(
            f"tls_base_url=https://{where}\nca_file={ca_file}\nca_dir={ca_dir}\nproxy_base_url=http://{where}"
        )
        for second in listeners[1:]:
            announce(f"second_port={second.getsockname()[1]}")
        await server.run()
        # The loop drops its handlers as it closes, and a second signal would then look like a crash.
        signal.pthread_sigmask(signal.SIG_BLOCK, signals)


def _open_ledger(path: Path | int) -> IO[bytes]:
    # It holds prompts, so it is for its owner alone.
    return open(path, "wb", buffering=0, opener=lambda name, flags: os.open(name, flags, 0o600))


def _append(ledger: IO[bytes], line: bytes) -> None:
    try:
        while line:
            line = line[ledger.write(line) :]
    except OSError as error:
        raise TracerigError(f"cannot write {ledger.name}: {error.strerror}.", "Check the disk.") from error


class _Server:
    def __init__(
        self,
        listeners: list[socket.socket],
        settings: Settings,
        service: Service,
        authority: Authority,
        ledger: IO[bytes] | None,
        stop: asyncio.Event,
    ) -> None:
        self._listeners = listeners
        self._write_bytes = settings.script.write_bytes
        self._service = service
        self._authority = authority
        self._ledger = ledger
        self._stop = stop
        self._owners = Owners(settings.net_pid or os.getpid()) if ledger else None
        self._numbers = itertools.count()
        self._tasks: set[asyncio.Task[None]] = set()
        self._failure: BaseException | None = None

    async def run(self) -> None:
        for listener in self._listeners:
            listener.setblocking(False)
            self._watch(listener)
        await self._stop.wait()
        for listener in self._listeners:
            self._accept(listener)
            asyncio.get_running_loop().remove_reader(listener)
        # A task that is cancelled before its first step would not write its connection down.
        await asyncio.sleep(0)
        for task in self._tasks:
            task.cancel()
        await asyncio.gather(*self._tasks, return_exceptions=True)
        if self._failure:
            raise self._failure

    def _watch(self, listener: socket.socket) -> None:
        if not self._stop.is_set():
            asyncio.get_running_loop().add_reader(listener, self._accept, listener)

    def _accept(self, listener: socket.socket) -> None:
        while True:
            try:
                sock, address = listener.accept()
            except OSError as error:
                if error.errno in _OUT_OF_DESCRIPTORS:
                    asyncio.get_running_loop().remove_reader(listener)
                    asyncio.get_running_loop().call_later(_DESCRIPTOR_WAIT_SECONDS, self._watch, listener)
                return
            task = asyncio.create_task(self._serve(sock, address[:2]))
            self._tasks.add(task)
            task.add_done_callback(self._finished)

    async def _serve(self, sock: socket.socket, client: Address) -> None:
        wire = Wire(sock, self._write_bytes)
        number = next(self._numbers)
        connection = Connection(number, sock, client, wire, self._service, self._owners)
        try:
            await connection.serve(self._authority)
        finally:
            wire.close()
            if self._ledger:
                _append(self._ledger, connection.ledger_line())
            if wire.error:
                print(f"connection {number}: {wire.error}", file=sys.stderr)

    def _finished(self, task: asyncio.Task[None]) -> None:
        self._tasks.discard(task)
        # A ledger that may be wrong must not pass for the truth, so a fault of our own ends the process.
        if not task.cancelled() and task.exception():
            self._failure = self._failure or task.exception()
            self._stop.set()
