"""A conversation with a vendor's CLI: a child for each turn, which resumes the last."""

from collections.abc import Callable
from pathlib import Path

from tracerig.agents.agent import Agent
from tracerig.agents.turn import LINGER_SECONDS, TURN_SECONDS, Turn
from tracerig.agents.vendors import Event
from tracerig.errors import InputError


class Session:
    """`id` is the vendor's, once it has told one. `generation` counts the children that have held it."""

    def __init__(self, agent: Agent, cwd: Path, id: str | None = None) -> None:
        self.agent, self.cwd, self.id = agent, cwd, id
        self.generation = 0
        self._turn: Turn | None = None

    @property
    def active(self) -> bool:
        return self._turn is not None and self._turn.active

    def start(
        self,
        prompt: str,
        *,
        timeout: float | None = TURN_SECONDS,
        linger: float = LINGER_SECONDS,
        on_event: Callable[[Event], None] | None = None,
        on_line: Callable[[str, bytes], None] | None = None,
    ) -> Turn:
        if self.active:
            raise InputError("this session has a turn in flight.", "Wait for it, or stop it.")
        before = self.generation

        def follow(event: Event) -> None:
            # A child that reports another id has not resumed, and the session stays what it was.
            if event.kind == "session" and event.id and self.id in (None, event.id):
                self.id, self.generation = event.id, before + 1
            if on_event:
                on_event(event)

        self._turn = Turn(
            self.agent,
            prompt,
            self.cwd,
            resume=self.id,
            timeout=timeout,
            linger=linger,
            on_event=follow,
            on_line=on_line,
        )
        return self._turn
