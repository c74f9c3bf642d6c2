"""A trace as text for a person while it grows. Each piece is safe for a terminal."""

import time
from collections.abc import Callable, Iterator

from tracerig.present.lineage import is_chore, is_routine
from tracerig.present.outline import GUTTER, WIDTH, drawn, heading
from tracerig.present.text import harmless
from tracerig.tracefile.kinds.base import Line
from tracerig.tracefile.kinds.llm import LlmCall
from tracerig.tracefile.reader import Trace
from tracerig.tracefile.records import Action

_PAUSE_SECONDS = 0.05
# Their ends are news.
_AWAITED = ("tool.call", "mcp.tool_call")


def follow(open_again: Callable[[], Trace], *, full: bool) -> Iterator[str]:
    """Until the trace is finished, or its tracer is gone."""
    log, revision, run = _Log(full), 0, None
    while True:
        with open_again() as trace:
            if trace.run.id != run:  # a new run may have taken the file's place
                log, revision, run = _Log(full), 0, trace.run.id
            changes, revision = trace.changes(revision), trace.revision
            for action in changes.actions:
                yield from log.tell(action, trace)
            if trace.state != "running":
                yield from log.lines(["", *heading(trace, full=full)])
                return
            yield from log.lines([f"! {each}" for each in changes.diagnostics if each.degrades])
        time.sleep(_PAUSE_SECONDS)


class _Log:
    def __init__(self, full: bool) -> None:
        self._full = full
        self._begun: set[int] = set()
        self._ended: set[int] = set()
        # The agents that have called tools, and what is their housekeeping.
        self._agents: set[int | None] = set()
        self._hidden: set[int] = set()
        # How much of each call's reply has been printed, and the call whose line is not yet ended.
        self._printed: dict[int, int] = {}
        self._speaking: int | None = None

    def lines(self, lines: list[str]) -> Iterator[str]:
        if lines and self._speaking is not None:
            self._speaking = None
            yield "\n"
        yield from (f"{harmless(line)}\n" for line in lines)

    def tell(self, action: Action, trace: Trace) -> Iterator[str]:
        if action.id in self._ended or self._is_hidden(action, trace):
            return
        is_new, has_ended = action.id not in self._begun, action.end_ns is not None
        (self._ended if has_ended else self._begun).add(action.id)
        line = action.detail.line(action, trace, full=False)

        def say(line: Line, time_ns: int | None) -> Iterator[str]:
            return self.lines(list(drawn(action, line, trace, None if self._full else WIDTH, 0, time_ns)))

        if isinstance(action.detail, LlmCall):
            if is_new:
                said = [each for each in action.detail.asked(trace).latest() if each[0] != "tool"]
                yield from say(Line(action.detail.title(), texts=said), action.start_ns)
            yield from self._speak(action.id, action.detail.answer(trace).reply.text)
            if has_ended:
                yield from say(line._replace(texts=[("problem", action.detail.reason)]), action.end_ns)
        elif action.kind in _AWAITED:
            if is_new:
                yield from say(Line(line.head), action.start_ns)
            if has_ended:
                yield from say(line._replace(head=action.detail.title()), action.end_ns)
        elif is_new or (has_ended and action.status == "error"):
            # Nothing is known yet of how a connection turns out.
            begins = action.kind == "net.connection" and not has_ended
            yield from say(Line(line.head) if begins else line, action.start_ns if is_new else action.end_ns)

    def _is_hidden(self, action: Action, trace: Trace) -> bool:
        if action.kind == "tool.call" and not action.inferred:
            self._agents.add(action.parent)
        if (action.role or "").startswith("llm.") or action.kind == "agent.invocation":
            return True
        minor = action.kind in ("process.exec", "net.connection", "http.message") and action.status != "error"
        hidden = not self._full and (
            is_routine(action, trace.run)
            or (action.parent in self._agents and is_chore(action))
            or (action.parent in self._hidden and (minor or action.kind == "process.exec"))
            # A call's request is stored a moment before it is known to be one.
            or (action.kind == "http.message" and action.detail.verdict(action) != "error")
        )
        (self._hidden.add if hidden else self._hidden.discard)(action.id)
        return hidden

    def _speak(self, call: int, text: str) -> Iterator[str]:
        fresh, self._printed[call] = text[self._printed.get(call, 0) :], len(text)
        if not fresh:
            return
        if self._speaking != call:
            yield "\n" * (self._speaking is not None) + f"{GUTTER}reply: " + "..." * (fresh != text)
            self._speaking = call
        yield f"\n{GUTTER}  | ".join(map(harmless, fresh.split("\n")))
