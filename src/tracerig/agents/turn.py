"""One turn of a vendor's CLI: one child, read over pipes until its whole tree is gone."""

import math
import os
import subprocess
import threading
import time
from collections.abc import Callable, Iterable
from concurrent import futures
from pathlib import Path
from typing import Self

from tracerig.agents.agent import Agent
from tracerig.agents.outcome import Outcome
from tracerig.agents.pipes import Pipes, Stream
from tracerig.agents.stream import Events
from tracerig.agents.vendors import WORK, Event
from tracerig.errors import InputError
from tracerig.process import Tree

TURN_SECONDS = 120.0
# Codex may take five seconds over its analytics after its last event.
LINGER_SECONDS = 10.0
# A task in the background may be a server, for which Claude Code would go on waiting.
BACKGROUND_SECONDS = 600.0
# From SIGTERM to SIGKILL. A tree then has ten more to go, so a stop has fifteen.
_GRACE_SECONDS = 5.0
# Linux allows one argument 128 KiB.
_PROMPT_BYTES = 131_000
_STDERR_BYTES = 64 << 10


class Turn:
    """Starts at once, with stdin at end of file. A thread of its own reads it and makes the callbacks.

    It is stopped after `timeout` seconds, or `linger` seconds after its terminal event, unless more
    work follows that event. A CLI that only waits for its tasks in the background gets BACKGROUND_SECONDS.
    `on_line` gets "stdout" or "stderr", and a raw line with no newline.
    """

    def __init__(
        self,
        agent: Agent,
        prompt: str,
        cwd: Path,
        *,
        resume: str | None = None,
        timeout: float | None = TURN_SECONDS,
        linger: float = LINGER_SECONDS,
        on_event: Callable[[Event], None] | None = None,
        on_line: Callable[[str, bytes], None] | None = None,
    ) -> None:
        if not cwd.is_dir():
            raise InputError(f"{cwd} is not a folder.", "Name the agent's working directory.")
        if len(os.fsencode(prompt)) > _PROMPT_BYTES:
            raise InputError(
                f"the prompt is over {_PROMPT_BYTES:,} bytes, which is too long for a command line.",
                "Put the text in a file, and name that file in the prompt.",
            )
        self._resume, self._linger, self._on_event, self._on_line = resume, linger, on_event, on_line
        self._parser = Events(agent.vendor)
        self._events: list[Event] = []
        self._stderr = bytearray()
        self._ended = self._stopped = self._given_up = False
        self._outcome: futures.Future[Outcome] = futures.Future()
        self._tree = Tree(
            agent.argv(prompt, resume),
            # opencode believes PWD over its real working directory.
            env={**agent.env, "PWD": str(cwd.absolute())},
            cwd=cwd,
            network=agent.network,
            stdout=subprocess.PIPE,
            stderr=subprocess.PIPE,
        )
        self.pid = self._tree.pid
        self._deadline = self._time_limit = time.monotonic() + (math.inf if timeout is None else timeout)
        self._reader = threading.Thread(target=self._run, name=f"{agent.vendor.name} turn", daemon=True)
        self._reader.start()

    @property
    def active(self) -> bool:
        return not self._outcome.done()

    def wait(self) -> Outcome:
        """Raises what a callback raised."""
        return self._outcome.result()

    def stop(self) -> bool:
        """SIGTERM, and SIGKILL for what stays. Returns whether the whole tree is gone."""
        if self.active and self._tree.poll() is None:
            self._stopped = True
            self._given_up = not self._tree.stop(_GRACE_SECONDS)
        return self._tree.returncode is not None

    def close(self) -> None:
        self.stop()
        self._reader.join()
        self._tree.close()

    def __enter__(self) -> Self:
        return self

    def __exit__(self, *_: object) -> None:
        self.close()

    def _run(self) -> None:
        try:
            self._outcome.set_result(self._follow())
        except BaseException as error:
            self._tree.stop()
            self._outcome.set_exception(error)

    def _follow(self) -> Outcome:
        pipes = Pipes(self._tree, self._take)
        late = not self._read_while_it_runs(pipes) and not self._given_up
        ended_in_time = self._ended
        if late:
            self._tree.stop(_GRACE_SECONDS)
        pipes.finish()
        self._emit(self._parser.flush())
        return Outcome(
            events=tuple(self._events),
            stderr=self._stderr.decode(errors="replace"),
            exit_code=self._tree.poll(),
            resumed=self._resume,
            timed_out=late and not ended_in_time,
            lingered=late and ended_in_time,
            stopped=self._stopped,
        )

    def _read_while_it_runs(self, pipes: Pipes) -> bool:
        """Whether the tree was gone by the deadline."""
        while (left := self._deadline - time.monotonic()) > 0 and not self._given_up:
            if pipes.read(min(left, 1), self._tree.fileno()):
                return True
        return False

    def _take(self, stream: Stream, lines: Iterable[bytes]) -> None:
        for line in lines:
            if self._on_line:
                self._on_line(stream, line)
            if stream == "stdout":
                self._emit(self._parser.feed(line))
            else:
                self._stderr += line + b"\n"
                del self._stderr[:-_STDERR_BYTES]

    def _emit(self, events: Iterable[Event]) -> None:
        for event in events:
            self._events.append(event)
            if event.kind == "end" and not self._ended:
                self._ended, self._deadline = True, time.monotonic() + self._linger
            elif event.kind == "waiting":
                self._ended = False
                self._deadline = min(self._time_limit, time.monotonic() + BACKGROUND_SECONDS)
            elif event.kind in WORK:
                self._ended, self._deadline = False, self._time_limit
            if self._on_event:
                self._on_event(event)


def first_to_end(turns: Iterable[Turn]) -> Turn:
    by_outcome = {turn._outcome: turn for turn in turns}
    return by_outcome[next(futures.as_completed(by_outcome))]
