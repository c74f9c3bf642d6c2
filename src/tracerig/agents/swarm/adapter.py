"""A child that speaks the protocol for a vendor's CLI. Each message is a turn that resumes the last."""

import argparse
import dataclasses
import json
import os
import queue
import signal
import socketserver
import sys
import threading
from collections import deque
from pathlib import Path
from typing import Any

from msgspec import Struct

from tracerig.agents.agent import Agent
from tracerig.agents.outcome import Outcome
from tracerig.agents.swarm import inbox, stored
from tracerig.agents.swarm.state import Folder
from tracerig.agents.turn import BACKGROUND_SECONDS, LINGER_SECONDS, Turn
from tracerig.agents.vendors import Event, find_vendor
from tracerig.errors import TracerigError
from tracerig.process import tracing

# The tracer finishes its file after the CLI's last event.
_TRACED_LINGER_SECONDS = 60.0
_NO_SUCH_SESSION = {"invalid-session", "session-not-found"}
# Among the inbox's lines, which all end in a newline.
_TURN_OVER = b"turn over"

_printing = threading.Lock()


class Saved(Struct, frozen=True):
    """The session file. The conversation itself is where the vendor keeps it."""

    id: str | None = None
    # Whether the model has answered in it. Until then, the CLI may not have stored it.
    answered: bool = False


class Adapter:
    def __init__(self, agent: Agent, cwd: Path, session: Path, trace: str | None) -> None:
        """`trace` is what a trace of each turn keeps, or None for no trace."""
        self.orders: queue.SimpleQueue[bytes] = queue.SimpleQueue()
        self._agent, self._cwd, self._file, self._trace = agent, cwd, session, trace
        self._saved = stored.load(session, Saved) if session.exists() else Saved()
        self._waiting: deque[str] = deque()
        self._turn: Turn | None = None
        self._prompt, self._step, self._in_session = "", 0, False

    def serve(self, task: str) -> bool:
        """Until a shutdown. Returns whether that left no work undone."""
        emit("agent_ready", vendor=self._agent.vendor.name, session=self._saved.id, busy=bool(task))
        self._waiting += [task] if task else []
        while True:
            while self._waiting and self._turn is None:
                self._begin(self._waiting.popleft())
            order = self.orders.get()
            if order == inbox.SHUTDOWN:
                return self._shut_down()
            self._obey(order)

    def _obey(self, order: bytes) -> None:
        if order == _TURN_OVER:
            self._finish()
        elif order == inbox.CANCEL:
            if self._turn:
                self._turn.stop()
        elif text := inbox.user_text(order):
            if self._turn:
                emit("queued", content=_blocks(text))
            self._waiting.append(text)
        else:
            emit("error", message="the inbox got a line that is not in the protocol")

    def _shut_down(self) -> bool:
        # Ending a turn takes seconds, in which a sender must not be told that its message was taken.
        Folder(self._file.parent).inbox.unlink(missing_ok=True)
        dropped, self._waiting = len(self._waiting), deque()
        cancelled = False
        if turn := self._turn:
            turn.stop()
            self._finish(may_retry=False)
            cancelled = turn.wait().stopped
        while not self.orders.empty():
            dropped += bool(inbox.user_text(self.orders.get()))
        if dropped:
            emit("error", message=f"shut down with queued messages not run: {dropped}")
        return not (cancelled or dropped)

    def _begin(self, prompt: str) -> None:
        self._prompt = prompt
        self._step += 1
        emit("turn_start", step=self._step)
        emit("user_message", content=_blocks(prompt))
        self._start_cli()

    def _start_cli(self) -> None:
        agent, self._in_session = self._agent, True
        try:
            if self._trace:
                folder = Folder(self._file.parent)
                agent = dataclasses.replace(
                    agent, prefix=tracing(folder.next_trace(), folder.path.name, self._trace)
                )
            self._turn = Turn(
                agent,
                self._prompt,
                self._cwd,
                resume=self._saved.id,
                timeout=None,
                linger=_TRACED_LINGER_SECONDS if self._trace else LINGER_SECONDS,
                on_event=self._on_event,
                on_line=_pass_stderr,
            )
        except (TracerigError, OSError, UnicodeError) as error:
            self._end(error.cause if isinstance(error, TracerigError) else str(error))
        else:
            threading.Thread(target=self._await, args=[self._turn], daemon=True).start()

    def _await(self, turn: Turn) -> None:
        try:
            turn.wait()
        finally:
            self.orders.put(_TURN_OVER)

    def _finish(self, may_retry: bool = True) -> None:
        assert self._turn is not None
        with self._turn:
            outcome = self._turn.wait()
        self._turn = None
        if outcome.lingered:
            emit("warning", message="the CLI stayed after its last event, and was stopped")
        if may_retry and self._was_never_stored(outcome):
            emit(
                "warning", message="the CLI had not stored the unanswered first turn: starting a new session"
            )
            self._save(Saved())
            self._start_cli()
        else:
            self._end(None if outcome.ok else _why(outcome))

    def _was_never_stored(self, outcome: Outcome) -> bool:
        if outcome.ok or outcome.stopped or not outcome.resumed or self._saved.answered:
            return False
        return not _NO_SUCH_SESSION.isdisjoint(outcome.categories)

    def _end(self, error: str | None) -> None:
        emit("turn_end", step=self._step, error=error, session=self._saved.id, busy=bool(self._waiting))

    def _on_event(self, event: Event) -> None:
        # Saved first: whatever the log shows, a resume after a crash has too.
        if event.kind == "session" and event.id:
            # A CLI that reports another id has not resumed, and the session stays what it was.
            self._in_session = self._saved.id in (None, event.id)
            self._save(Saved(self._saved.id or event.id, self._saved.answered))
        elif event.kind in ("text", "tool_call", "end") and event.ok and self._in_session:
            self._save(Saved(self._saved.id, answered=self._saved.id is not None))
        _relay(event)

    def _save(self, saved: Saved) -> None:
        if saved != self._saved:
            self._saved = saved
            stored.save(self._file, saved)


def emit(kind: str, **data: Any) -> None:
    with _printing:
        sys.stdout.buffer.write(stored.to_line({"type": kind, **data}))
        sys.stdout.buffer.flush()


def _relay(event: Event) -> None:
    whose = {"parent": event.parent} if event.parent else {}
    match event.kind:
        case "text":
            emit("subagent_message" if whose else "assistant_message", content=_blocks(event.text), **whose)
        case "tool_call":
            try:
                emit("tool_call", id=event.id, name=event.name, args=json.loads(event.text), **whose)
            except (ValueError, RecursionError):
                emit("tool_call", id=event.id, name=event.name, args=event.text, **whose)
        case "tool_result":
            emit("tool_result", id=event.id, is_error=not event.ok, content=_blocks(event.text), **whose)
        case "error" | "rate_limit":
            emit("error", message=event.text)
        case "waiting":
            emit("warning", message=f"waiting up to {BACKGROUND_SECONDS:g} s for its tasks in the background")
        case "warning" | "gap":
            emit("warning", message=event.text)


def _pass_stderr(stream: str, line: bytes) -> None:
    if stream == "stderr":
        sys.stderr.buffer.write(line + b"\n")
        sys.stderr.buffer.flush()


def _blocks(text: str) -> list[dict[str, str]]:
    return [{"type": "text", "text": text}]


def _why(outcome: Outcome) -> str:
    if outcome.stopped:
        return "cancelled"
    if outcome.cut_short:
        return f"the turn was cut short: {outcome.cut_short}"
    return f"the turn failed: {', '.join(outcome.problems)} ({', '.join(outcome.categories)})"


def _listen(path: str, orders: queue.SimpleQueue[bytes]) -> None:
    class Handler(socketserver.StreamRequestHandler):
        def handle(self) -> None:
            for line in self.rfile:
                # A sender that died in mid-line has not said what it meant.
                if line.endswith(b"\n"):
                    orders.put(line)

    server = socketserver.ThreadingUnixStreamServer(path, Handler)
    server.daemon_threads = True
    threading.Thread(target=server.serve_forever, args=[None], daemon=True).start()


def main() -> int:
    parser = argparse.ArgumentParser(description=__doc__, allow_abbrev=False)
    for name in ("--vendor", "--exe", "--swarm-agent", "--session", "--cwd"):
        parser.add_argument(name, required=True)
    parser.add_argument("--arg", action="append", default=[])
    parser.add_argument("--trace", nargs="?", const="all")
    parser.add_argument("--model")
    parser.add_argument("task", nargs="?", default="")
    args = parser.parse_args()
    agent = Agent.installed(find_vendor(args.vendor), Path(args.exe))
    agent = dataclasses.replace(agent, args=tuple(args.arg), model=args.model)
    adapter = Adapter(agent, Path(args.cwd), Path(args.session), args.trace)
    signal.signal(signal.SIGTERM, lambda *_: adapter.orders.put(inbox.SHUTDOWN))
    # Only for the bind: the CLI's files get the user's own umask.
    umask = os.umask(0o177)
    _listen(args.swarm_agent, adapter.orders)
    os.umask(umask)
    return 0 if adapter.serve(args.task) else 1


if __name__ == "__main__":
    try:
        sys.exit(main())
    except (TracerigError, OSError) as failure:
        emit("error", message=str(failure))
        sys.exit(1)
