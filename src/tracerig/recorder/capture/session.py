"""One traced command: starts the engine on a thread of its own and hands out its events."""

import contextlib
import os
import stat
import threading
from collections.abc import Iterator, Mapping, Sequence
from typing import Any, Literal, Self, get_args

from tracerig.errors import InputError
from tracerig.recorder.capture._native import ffi, lib
from tracerig.recorder.capture.events import Event
from tracerig.recorder.capture.hooks import Hooks, Resolver
from tracerig.recorder.capture.support import launch_failure
from tracerig.recorder.capture.watch import WatcherFactory

# In the order of `Files` in native/api.h.
Files = Literal["none", "changes", "all"]
_IDLE_MS = 100
_LOADING_SECONDS = 0.04
# The engine takes over the process's signals, so there can be only one.
_engine_in_use = threading.Lock()


class Capture:
    """Runs `argv` traced, with this process's streams and directory, and with `env` or else os.environ.

    Iterating gives batches of events until the whole tree is gone, and an empty batch now and then
    while nothing happens. Leaving the `with` block before that kills the tree. `resolver` and
    `watch` are called on the engine's thread.

    With `hold`, the command is loaded on entry and runs only from the start of iteration. With `model_only`,
    traffic that cannot be a model's is only counted. `stand_in` is as in native/api.h. `files`
    asks for changes to files, or for those and reads.
    """

    pid: int
    # As in subprocess. Set when the command ends, which may be before its descendants do.
    returncode: int

    def __init__(
        self,
        argv: Sequence[str],
        resolver: Resolver,
        env: Mapping[str, str] | None = None,
        watch: WatcherFactory | None = None,
        *,
        hold: bool = False,
        model_only: bool = False,
        stand_in: int = 0,
        files: Files = "none",
    ) -> None:
        if not argv:
            raise InputError("there is no command to trace.")
        self._argv = argv
        self._env = os.environ if env is None else env
        self._hooks = Hooks(resolver, watch)
        self._launched = threading.Event()
        self._go = threading.Event()
        if not hold:
            self._go.set()
        settings = {"model_only": model_only, "stand_in": stand_in, "files": get_args(Files).index(files)}
        self._settings = ffi.new("Settings *", settings)
        # How many descendants are running, once the command itself has ended.
        self.survivors: int | None = None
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
            raise launch_failure(self._outcome, self._argv[0], self._env.get("PATH", os.defpath))
        self.pid = self._outcome.pid
        return self

    def head_start(self) -> None:
        """Let the command run, and leave the GIL to the hooks while it loads its libraries."""
        self._go.set()
        self._thread.join(_LOADING_SECONDS)

    def __iter__(self) -> Iterator[list[Event]]:
        from tracerig.recorder.capture.records import Translator

        translator = Translator(self._hooks.labels)
        buffer = ffi.new("char[]", lib.QUEUE_BYTES)
        self._go.set()
        while (size := lib.engine_take(buffer, _IDLE_MS)) >= 0:
            batch = translator.translate(ffi.buffer(buffer, size))
            if translator.returncode is not None:
                self.returncode, self.survivors = translator.returncode, translator.processes
            yield batch
        yield translator.finish()

    def __exit__(self, *exception: object) -> None:
        lib.engine_abort()
        self._go.set()
        self._release()

    def after_hooks(self, batch: list[Event]) -> Iterator[Event]:
        """Pauses while the engine runs Python, which would wait for the GIL with the tree stopped."""
        for event in batch:
            with self._hooks.running:
                pass
            yield event

    def _run(self) -> None:
        self._outcome = lib.engine_launch(
            [*self._arguments, ffi.NULL], [*self._variables, ffi.NULL], self._hooks.native, self._settings
        )
        self._launched.set()
        if self._outcome.stage == lib.LAUNCH_OK:
            first: dict[int, int] = {}
            for descriptor, inode in self._inherited:
                lib.engine_inherit(descriptor, first.setdefault(inode, descriptor))
            self._go.wait()
            lib.engine_run()

    def _release(self) -> None:
        self._thread.join()
        lib.engine_release()
        _engine_in_use.release()


@contextlib.contextmanager
def relaying_to(root: int) -> Iterator[None]:
    """In a stand-in, on its main thread: its signals go on to the command."""
    lib.engine_relay(root)
    try:
        yield
    finally:
        lib.engine_release()


def _inherited_sockets() -> Iterator[tuple[int, int]]:
    """The descriptor and inode of each TCP connection that the command will inherit."""
    for descriptor in map(int, os.listdir("/proc/self/fd")):
        try:
            status = os.fstat(descriptor)
            if not (os.get_inheritable(descriptor) and stat.S_ISSOCK(status.st_mode)):
                continue
            import socket  # not on the start-up path of every command

            with socket.socket(fileno=os.dup(descriptor)) as inherited:
                is_stream = inherited.type == socket.SOCK_STREAM
                if inherited.family in (socket.AF_INET, socket.AF_INET6) and is_stream:
                    inherited.getpeername()
                    yield descriptor, status.st_ino
        except OSError:
            continue  # the listing's own descriptor, or a socket that is not connected
