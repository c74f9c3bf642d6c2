"""The process that stays with one generation of one agent: it owns the child's tree and writes the log.

If it dies, even by SIGKILL, the tree's keeper ends the child, so no agent ever works unrecorded.
Its arguments are the agent's folder and the lifeline's descriptor. Its stdin has what may reach no file.
"""

import contextlib
import json
import math
import os
import signal
import subprocess
import sys
import time
from pathlib import Path
from typing import Any

from msgspec.structs import replace

from tracerig.agents.pipes import Pipes
from tracerig.agents.swarm import inbox, liveness, stored
from tracerig.agents.swarm.command import child_argv
from tracerig.agents.swarm.keys import Keys
from tracerig.agents.swarm.log import Writer
from tracerig.agents.swarm.state import Folder, State, Status
from tracerig.agents.swarm.supervisor import GRACE_SECONDS
from tracerig.errors import TracerigError
from tracerig.process import Tree, tracing

# From `shutdown` to SIGTERM.
_SHUTDOWN_SECONDS = 2.0


class Watcher:
    def __init__(self, folder: Folder, lifeline: int, env: dict[str, str]) -> None:
        self._folder, self._lifeline, self._env = folder, lifeline, env
        self._state = stored.load(folder.state, State)
        self._keys = Keys(env)
        self._log = Writer(folder.log, self._keys)
        self._stopping = False
        self._terminate_at = self._kill_at = math.inf

    def run(self, task: str, lost: bool) -> None:
        try:
            if lost:
                self._log.note("lost", generation=self._state.generation - 1)
            with self._start(task) as tree:
                _let_starter_go()
                self._follow(tree)
            code = tree.returncode
        except Exception as error:
            self._end("failed", error.cause if isinstance(error, TracerigError) else f"its watcher: {error}")
        else:
            if code is None:
                self._end("killed", "a process of it outlasted SIGKILL")
            else:
                status: Status = "killed" if self._stopping else "failed" if code else "done"
                self._end(status, f"exit {code}" if code >= 0 else f"signal {-code}", code)

    def _start(self, task: str) -> Tree:
        folder, spec = self._folder, self._state.spec
        argv = child_argv(spec, inbox.bindable(folder.inbox), folder.session, task)
        if spec.trace and spec.vendor is None:
            argv[:0] = tracing(folder.next_trace(), folder.path.name, spec.keep)
        env = self._env | {"PWD": spec.cwd}
        tree = Tree(argv, env=env, cwd=spec.cwd, stdout=subprocess.PIPE, stderr=subprocess.PIPE, hold=True)
        try:
            # Recorded before the child does anything, so that a resume always knows what to wait for.
            self._record(pid=tree.pid, watcher_pid=os.getpid(), keeper=liveness.parent_of(tree.pid))
            self._log.note("started", generation=self._state.generation, pid=tree.pid)
            tree.release()
        except BaseException:
            tree.close()
            raise
        return tree

    def _follow(self, tree: Tree) -> None:
        pipes = Pipes(tree, self._log.lines)
        while tree.poll() is None and time.monotonic() < self._kill_at:
            if time.monotonic() >= self._terminate_at:
                self._terminate_at = math.inf
                tree.send_signal(signal.SIGTERM)
            left = min(self._terminate_at, self._kill_at) - time.monotonic()
            if self._lifeline in pipes.read(min(left, 3600), tree.fileno(), self._lifeline):
                self._begin_stop(min(liveness.stop_orders(self._lifeline), default=GRACE_SECONDS))
        tree.stop()
        pipes.finish()

    def _begin_stop(self, grace: float) -> None:
        now = time.monotonic()
        self._kill_at = min(self._kill_at, now + grace)
        if not self._stopping:
            self._stopping = True
            told = inbox.offer(self._folder.inbox, inbox.SHUTDOWN)
            self._folder.inbox.unlink(missing_ok=True)
            self._terminate_at = now + (min(_SHUTDOWN_SECONDS, grace / 2) if told else 0)
            self._log.note("stopping")

    def _end(self, status: Status, detail: str, code: int | None = None) -> None:
        with contextlib.suppress(OSError):  # the log's disk may be what failed
            self._folder.inbox.unlink(missing_ok=True)
            self._log.note("ended", status=status, detail=detail, exit_code=code)
        keeper = self._state.keeper if code is None else None
        # Last, because from here on a resume may take the folder over.
        self._record(
            status=status,
            detail=self._keys.mask(detail),
            exit_code=code,
            pid=None,
            watcher_pid=None,
            keeper=keeper,
        )

    def _record(self, **changes: Any) -> None:
        self._state = replace(self._state, **changes)
        stored.save(self._folder.state, self._state)


def _let_starter_go() -> None:
    """The starter reads our output to its end."""
    with stored.opened(Path(os.devnull), os.O_RDWR) as nothing:
        for fd in (0, 1, 2):
            os.dup2(nothing, fd)


def main(folder: str, lifeline: int) -> None:
    given = json.load(sys.stdin)
    # The starter reaps this process, and is left with no child to wait for.
    if os.fork():
        return
    signal.pthread_sigmask(signal.SIG_SETMASK, ())
    signal.signal(signal.SIGCHLD, signal.SIG_DFL)
    for number in (signal.SIGTERM, signal.SIGINT, signal.SIGHUP):
        signal.signal(number, lambda *_: liveness.ask_to_stop(lifeline, GRACE_SECONDS))
    Watcher(Folder(Path(folder)), lifeline, given["env"]).run(given["task"], given["lost"])


if __name__ == "__main__":
    main(sys.argv[1], int(sys.argv[2]))
    os._exit(0)
