"""How one turn went."""

from collections.abc import Iterator
from dataclasses import dataclass, field

from tracerig.agents.categories import categorise
from tracerig.agents.vendors import WORK, Event


@dataclass(frozen=True, kw_only=True)
class Outcome:
    """`events`, `text`, `stderr` and `complaint` are the vendor's words, which may hold secrets."""

    events: tuple[Event, ...] = field(repr=False)
    # The end of it.
    stderr: str = field(repr=False)
    # Negative for a signal. None when the tree outlasted its stop.
    exit_code: int | None
    # The session that it was asked to resume.
    resumed: str | None = None
    # Why it was stopped: it ran out of time, it stayed after its terminal event, or its owner asked.
    timed_out: bool = False
    lingered: bool = False
    stopped: bool = False

    @property
    def tree_gone(self) -> bool:
        return self.exit_code is not None

    @property
    def session_id(self) -> str | None:
        return next((event.id for event in reversed(self.events) if event.kind == "session"), None) or None

    @property
    def text(self) -> str:
        """The agent's own messages, without those of its subagents."""
        return "\n".join(event.text for event in self.events if event.kind == "text" and not event.parent)

    @property
    def cut_short(self) -> str:
        """What ended the turn before its work was done, where the CLI tells that."""
        return self._end.text if self._end else ""

    @property
    def tool_errors(self) -> int:
        return sum(event.kind == "tool_result" and not event.ok for event in self.events)

    def count(self, kind: str) -> int:
        return sum(event.kind == kind for event in self.events)

    @property
    def problems(self) -> tuple[str, ...]:
        """All that was amiss, the most telling first."""
        return tuple(name for name, found, _ in self._conditions() if found)

    @property
    def ok(self) -> bool:
        """Whether it ended well, in the session asked for, whatever it overcame on the way."""
        return not any(found and fatal for _, found, fatal in self._conditions())

    @property
    def complaint(self) -> str:
        """Its error events. With none, whatever else it said that was not an answer."""
        said = "\n".join([*self._texts("error", "rate_limit"), self.cut_short]).strip()
        return said or "\n".join([*self._texts("warning", "gap"), self.stderr]).strip()

    @property
    def categories(self) -> tuple[str, ...]:
        return categorise([self.complaint])

    @property
    def _end(self) -> Event | None:
        """The terminal event that no work followed."""
        last = next((each for each in reversed(self.events) if each.kind in (*WORK, "end")), None)
        return last if last and last.kind == "end" else None

    def _texts(self, *kinds: str) -> list[str]:
        return [event.text for event in self.events if event.kind in kinds]

    def _conditions(self) -> Iterator[tuple[str, bool, bool]]:
        yield "timeout", self.timed_out, True
        yield "stopped", self.stopped, True
        yield "cut-short", bool(self.cut_short), True
        yield "rate-limit", self.count("rate_limit") > 0, False
        yield "provider-error", self.count("error") > 0, False
        yield "lingered", self.lingered, False
        yield "exit-code", self.exit_code != 0 and not (self.timed_out or self.stopped or self.lingered), True
        yield "event-gap", self.count("gap") > 0, False
        yield "tool-error", self.tool_errors > 0, False
        yield "no-session-end", not (self.cut_short or (self._end and self._end.ok)), True
        yield "no-session-id", self.session_id is None, True
        yield "session-changed", bool(self.resumed and self.session_id not in (None, self.resumed)), True
