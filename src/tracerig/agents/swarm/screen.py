"""The live view: every agent's activity above, and the transcript of one below."""

import contextlib
import os
import re
import select
import signal
import sys
import termios
import tty
from collections.abc import Iterator, Sequence
from itertools import islice
from pathlib import Path

from rich.console import Console
from rich.live import Live
from rich.text import Text

from tracerig.agents.swarm import display, log
from tracerig.agents.swarm.supervisor import Info, Swarm
from tracerig.report.text import printable

_REFRESH_SECONDS = 0.25
_HELP = "↑↓ agent   PgUp PgDn scroll   q leave (agents go on)"
_KEY = re.compile(rb"\x1b[\[O]([0-9;]*[A-Z~])|(.)", re.S)
_MOVES = {b"A": -1, b"k": -1, b"B": 1, b"j": 1, b"\t": 1}
_PAGES = {b"5~": 1, b"b": 1, b"6~": -1, b" ": -1}
# `swarm log` has the rest of a longer message, and of a longer log.
_SHOWN_CHARACTERS = 8000
_SHOWN_EVENTS = 20000


class Screen:
    def __init__(self, swarm: Swarm, ids: Sequence[str], console: Console) -> None:
        self._swarm, self._ids, self._console = swarm, ids, console
        self._agents: list[Info] = []
        self._selected: str | None = None
        # Lines up from the transcript's end, and the lines in a page.
        self._scroll = self._page = 0
        self._drawn: tuple[object, list[Text]] = (None, [])

    def run(self) -> None:
        """Until `q` or Ctrl-C."""
        shown = None
        with (
            contextlib.suppress(KeyboardInterrupt),
            _keyboard() as keyboard,
            Live(console=self._console, screen=True, auto_refresh=False) as live,
        ):
            while True:
                if (frame := (self._console.size, self._frame())) != shown:
                    live.update(Text("\n", no_wrap=True).join(frame[1]), refresh=True)
                    shown = frame
                pressed, _, _ = select.select(keyboard, [], [], _REFRESH_SECONDS)
                if pressed and not self._press(os.read(pressed[0], 1024)):
                    return

    def _press(self, typed: bytes) -> bool:
        """Whether to go on."""
        ids = [info.id for info in self._agents]
        for key in map(b"".join, _KEY.findall(typed)):
            if key == b"q":
                return False
            if key in _MOVES and self._selected in ids:
                self._selected, self._scroll = ids[(ids.index(self._selected) + _MOVES[key]) % len(ids)], 0
            self._scroll = max(self._scroll + _PAGES.get(key, 0) * self._page, 0)
        return bool(typed)

    def _frame(self) -> list[Text]:
        width, height = self._console.size
        unreadable: list[Exception] = []
        self._agents = [*map(self._swarm.info, self._ids)] or self._swarm.agents(unreadable.append)
        footer = (
            Text(printable(" ".join(str(unreadable[0]).split())), "red") if unreadable else Text(_HELP, "dim")
        )
        if not self._agents:
            return [Text(printable(f"No agents in {self._swarm.root} yet.")), footer]
        ids = [info.id for info in self._agents]
        if self._selected not in ids:
            self._selected = max(reversed(self._agents), key=lambda info: info.status == "running").id
        position, rows = ids.index(self._selected), min(len(ids), max(height // 3, 1))
        first = max(min(position - rows // 2, len(ids) - rows), 0)
        heading, *lines = display.table(self._agents, self._selected, width)
        self._page = max(height - rows - 3, 1)
        said = self._transcript(Path(self._agents[position].log), width)
        title = (
            f"── {self._selected} ({position + 1} of {len(ids)}){', scrolled up' if self._scroll else ''} "
        )
        rule = Text(title.ljust(width, "─"), "dim")
        return [
            heading,
            *lines[first : first + rows],
            rule,
            *said,
            *[Text()] * (self._page - len(said)),
            footer,
        ]

    def _transcript(self, path: Path, width: int) -> list[Text]:
        if (view := (path, path.stat().st_size, width, self._page, self._scroll)) != self._drawn[0]:
            upwards = list(islice(self._lines_upwards(path, width), self._scroll + self._page))
            self._scroll = min(self._scroll, max(len(upwards) - self._page, 0))
            self._drawn = view, upwards[self._scroll :][::-1]
        return self._drawn[1]

    def _lines_upwards(self, path: Path, width: int) -> Iterator[Text]:
        for event in islice(log.backwards(path), _SHOWN_EVENTS):
            if parts := display.parts(event, _SHOWN_CHARACTERS):
                head, text = parts
                first, *rest = Text(text or " ").wrap(self._console, max(width - len(head), 8))
                yield from (Text(" " * len(head)) + line for line in reversed(rest))
                yield head + first


@contextlib.contextmanager
def _keyboard() -> Iterator[list[int]]:
    """What to read keys from, if anything. SIGTERM too leaves the terminal as it was."""
    signal.signal(signal.SIGTERM, signal.default_int_handler)
    if not sys.stdin.isatty():
        yield []
        return
    before = termios.tcgetattr(sys.stdin)
    tty.setcbreak(sys.stdin)
    try:
        yield [sys.stdin.fileno()]
    finally:
        termios.tcsetattr(sys.stdin, termios.TCSAFLUSH, before)
