"""A command and all its descendants, none of which outlives the owner's wish or the owner."""

import contextlib
import marshal
import os
import select
import signal
import socket
import subprocess
import threading
import weakref
from collections.abc import Iterable, Mapping, Sequence
from typing import IO, Any, Self

from tracerig.errors import InputError, TracerigError
from tracerig.process._keeper import GROUP, NUMBER_BYTES, RELEASE
from tracerig.process.environment import require_startable
from tracerig.process.helper import start_helper
from tracerig.process.network import Network

Stdio = int | IO[Any] | None
# SIGKILL ends anything but a process stuck in the kernel, and no wait may hang on one of those.
_KILL_SECONDS = 10.0
# Its `crew`, if it has joined one.
_thread = threading.local()


class Tree:
    """Run `argv` with no controlling terminal. The streams are given as to `subprocess.Popen`.

    When the command exits, whatever it left running is killed, so `wait` returning means that the
    whole tree is gone. The same happens if this process dies, even by SIGKILL. With `hold`, the
    process exists but runs nothing until `release`, which lets a tracer attach to its pid first.
    """

    def __init__(
        self,
        argv: Sequence[str | os.PathLike[str]],
        *,
        env: Mapping[str, str] | None = None,
        cwd: str | os.PathLike[str] | None = None,
        network: Network | None = None,
        stdin: Stdio = subprocess.DEVNULL,
        stdout: Stdio = None,
        stderr: Stdio = None,
        pass_fds: Iterable[int] = (),
        hold: bool = False,
    ) -> None:
        self.argv = [os.fspath(part) for part in argv]
        self.returncode: int | None = None
        self._lock = threading.Lock()
        environment = {**(network.environment if network else {}), **(os.environ if env is None else env)}
        require_startable(self.argv, environment)
        namespaces, passed = list(network.namespaces if network else ()), list(pass_fds)
        self._keeper, self._control = start_helper(
            "_keeper.py", [*namespaces, *passed], cwd=cwd, stdin=stdin, stdout=stdout, stderr=stderr
        )
        self.stdin, self.stdout, self.stderr = self._keeper.stdin, self._keeper.stdout, self._keeper.stderr
        try:
            if crew := getattr(_thread, "crew", None):
                crew.adopt(self)
            raise_if_aborted()
            spec = {
                "argv": [os.fsencode(part) for part in self.argv],
                "env": {os.fsencode(name): os.fsencode(value) for name, value in environment.items()},
                "namespaces": namespaces,
                "pass_fds": passed,
            }
            self._control.sendall(marshal.dumps(spec))
            self.pid = self._require_answer()
            if not hold:
                self.release()
        except BaseException:
            self.close()
            raise

    def release(self) -> None:
        """Let a held process run its command."""
        self._order(RELEASE)
        if code := self._require_answer():
            cause = os.strerror(code) if code > 0 else "it was killed before it began"
            raise InputError(
                f"cannot run {self.argv[0]}: {cause}.", "Check that it is installed and executable."
            )

    def fileno(self) -> int:
        """A descriptor that is readable once the tree is gone, for select or an event loop."""
        return self._control.fileno()

    def wait(self, timeout: float | None = None) -> int:
        """The command's return code, once all of the tree is gone. Raises `subprocess.TimeoutExpired`."""
        if not wait_any([self], timeout):
            raise subprocess.TimeoutExpired(self.argv, timeout or 0)
        with self._lock:
            if self.returncode is None:
                # Left unread, so that no other thread finds the tree running again meanwhile.
                answer = self._answer(socket.MSG_PEEK)
                self._keeper.wait()
                # With no answer the keeper itself was killed, and the kernel then killed the command.
                self.returncode = -signal.SIGKILL if answer is None else answer
            return self.returncode

    def poll(self) -> int | None:
        return self.wait() if wait_any([self], 0) else None

    def send_signal(self, number: int) -> None:
        """Signal the command alone. Does nothing once it is gone."""
        self._order(number)

    def stop(self, grace: float = 0) -> bool:
        """SIGTERM, up to `grace` seconds, then SIGKILL for all. Returns whether the tree is gone."""
        if grace > 0:
            self._order(GROUP + signal.SIGTERM)
            wait_any([self], grace)
        self._let_go()
        try:
            self.wait(_KILL_SECONDS)
        except subprocess.TimeoutExpired:
            return False
        return True

    def close(self) -> None:
        """Kill what is left, and close the pipes."""
        if self._control.fileno() < 0:
            return
        self.stop()
        self._control.close()
        for pipe in (self.stdin, self.stdout, self.stderr):
            if pipe:
                with contextlib.suppress(BrokenPipeError):
                    pipe.close()

    def __enter__(self) -> Self:
        return self

    def __exit__(self, *_: object) -> None:
        self.close()

    def _order(self, order: int) -> None:
        with contextlib.suppress(OSError):
            self._control.send(bytes([order]), socket.MSG_NOSIGNAL)

    def _let_go(self) -> None:
        with contextlib.suppress(OSError):
            self._control.shutdown(socket.SHUT_WR)

    def _answer(self, flags: int = 0) -> int | None:
        try:
            raw = self._control.recv(NUMBER_BYTES, socket.MSG_WAITALL | flags)
        except ConnectionResetError:
            return None
        return int.from_bytes(raw, "little", signed=True) if raw else None

    def _require_answer(self) -> int:
        if (answer := self._answer()) is None:
            raise TracerigError(f"could not start {self.argv[0]}.", "Check `ulimit -u` and free memory.")
        return answer


def wait_any(trees: Iterable[Tree], timeout: float | None = None) -> list[Tree]:
    """Those of `trees` that are gone, as soon as one is. Empty after `timeout` seconds."""
    waited = list(trees)
    if ended := [tree for tree in waited if tree.returncode is not None]:
        return ended
    poll = select.poll()
    for tree in waited:
        poll.register(tree, select.POLLIN)
    ready = {fd for fd, _ in poll.poll(None if timeout is None else max(timeout, 0) * 1000)}
    return [tree for tree in waited if tree.fileno() in ready]


class Crew:
    """The worker threads of one run. Ctrl-C reaches only the main thread; `abort` brings these to an end."""

    def __init__(self) -> None:
        self.aborted = False
        self._trees: weakref.WeakSet[Tree] = weakref.WeakSet()
        self._lock = threading.Lock()

    def join(self) -> None:
        """For a pool's `initializer`: the trees that this thread starts are the crew's."""
        _thread.crew = self

    def adopt(self, tree: Tree) -> None:
        with self._lock:
            self._trees.add(tree)

    def abort(self) -> None:
        """Kill the crew's trees and no others, and interrupt any of its threads that starts one."""
        with self._lock:
            self.aborted = True
            for tree in self._trees:
                tree._let_go()


def raise_if_aborted() -> None:
    """For a worker that waits on something else than a tree, or would keep what a killed tree left."""
    if (crew := getattr(_thread, "crew", None)) and crew.aborted:
        raise KeyboardInterrupt
