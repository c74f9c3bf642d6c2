"""One traced command: starts the engine on a thread of its own and hands out its events."""

import os
import stat
import threading
from collections.abc import Iterator, Mapping, Sequence
from typing import Any, Self

from tracerig.errors import InputError
from tracerig.recorder.capture._native import ffi, lib
from tracerig.recorder.capture.events import Event
from tracerig.recorder.capture.hooks import Hooks, Resolver
from tracerig.recorder.capture.records import Translator
from tracerig.recorder.capture.support import launch_failure
from tracerig.recorder.capture.watch import WatcherFactory

_IDLE_MS = 100
# The engine takes over the process's signals, so there can be only one.
_engine_in_use = threading.Lock()


class Capture:
    """Runs `argv` traced, with this process's streams and directory, and with `env` or else os.environ.

    Iterating gives batches of events until the whole tree is gone, and an empty batch now and then
    while nothing happens. Leaving the `with` block before that kills the tree. `resolver` and
    `watch` are called on the engine's thread.
    """

    pid: int
    # As in subprocess. Set when iteration ends.
    returncode: int

    def __init__(
        self,
        argv: Sequence[str],
        resolver: Resolver,
        env: Mapping[str, str] | None = None,
        watch: WatcherFactory | None = None,
    ) -> None:
        if not argv:
            raise InputError("there is no command to trace.")
        self._argv = argv
        self._env = os.environ if env is None else env
        self._hooks = Hooks(resolver, watch)
        self._launched = threading.Event()
        self._outcome: Any = None
        self._thread = threading.Thread(target=self._run, name="tracerig-engine", daemon=True)

    def __enter__(self) -> Self:
        self._arguments = [ffi.new("char[]", os.fsencode(word)) for word in self._argv]
        self._variables = [ffi.new("char[]", os.fsencode("=".join(entry))) for entry in self._env.items()]
        self._inherited = list(_inherited_sockets())
        if not _engine_in_use.acquire(blocking=False):
            raise RuntimeError("a process can run one Capture at a time")
        self._thread.start()
        self._launched.wait()
        if self._outcome.stage != lib.LAUNCH_OK:
            self._release()
            raise launch_failure(self._outcome, self._argv[0])
        self.pid = self._outcome.pid
        return self

    def __iter__(self) -> Iterator[list[Event]]:
        translator = Translator(self._hooks.labels)
        buffer = ffi.new("char[]", lib.QUEUE_BYTES)
        while (size := lib.engine_take(buffer, _IDLE_MS)) >= 0:
            yield translator.translate(ffi.buffer(buffer, size)[:])
        self.returncode = translator.returncode
        yield translator.finish()

    def __exit__(self, *exception: object) -> None:
        lib.engine_abort()
        self._release()

    def _run(self) -> None:
        self._outcome = lib.engine_launch(
            [*self._arguments, ffi.NULL], [*self._variables, ffi.NULL], self._hooks.native
        )
        self._launched.set()
        if self._outcome.stage == lib.LAUNCH_OK:
            first: dict[int, int] = {}
            for descriptor, inode, port in self._inherited:
                lib.engine_inherit(descriptor, first.setdefault(inode, descriptor), port)
            lib.engine_run()

    def _release(self) -> None:
        self._thread.join()
        lib.engine_release()
        _engine_in_use.release()


def _inherited_sockets() -> Iterator[tuple[int, int, int]]:
    """The descriptor, inode and peer's port of each TCP connection that the command will inherit."""
    for descriptor in map(int, os.listdir("/proc/self/fd")):
        try:
            status = os.fstat(descriptor)
            if not (os.get_inheritable(descriptor) and stat.S_ISSOCK(status.st_mode)):
                continue
            import socket  # not on the start-up path of every command

            with socket.socket(fileno=os.dup(descriptor)) as inherited:
                is_stream = inherited.type == socket.SOCK_STREAM
                if inherited.family in (socket.AF_INET, socket.AF_INET6) and is_stream:
                    yield descriptor, status.st_ino, inherited.getpeername()[1]
        except OSError:
            continue  # the listing's own descriptor, or a socket that is not connected
