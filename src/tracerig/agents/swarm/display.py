"""Agents and their transcripts as text that a terminal will only display."""

from collections.abc import Sequence
from datetime import UTC, datetime

from rich.text import Text

from tracerig.agents.swarm import transcript
from tracerig.agents.swarm.log import Event
from tracerig.agents.swarm.supervisor import Info
from tracerig.report.text import printable

_STYLES = {
    "running": "green",
    "done": "blue",
    "failed": "red",
    "killed": "yellow",
    "user": "bold cyan",
    "agent": "bold green",
    "tool": "magenta",
    "error": "bold red",
    "failure": "red",
    "stderr": "yellow",
    "warning": "yellow",
}
_LABEL_COLUMNS = 8
_TASK_COLUMNS = 200
_ACTIVITY_COLUMNS = 24


def table(agents: Sequence[Info], selected: str | None = None, width: int | None = None) -> list[Text]:
    """A heading and a line for each agent. Only the task is cut to fit `width`."""
    heading = ("ID", "STATUS", "ACTIVITY", "AGE", "TASK")
    rows = [
        (
            info.id,
            info.status,
            _one_line(info.activity or info.detail, _ACTIVITY_COLUMNS),
            _age(info.created),
            _one_line(info.task, _TASK_COLUMNS),
        )
        for info in agents
    ]
    columns = [max(Text(row[index]).cell_len for row in (heading, *rows)) + 2 for index in range(4)]
    lines = []
    for row in (heading, *rows):
        line = Text(style="bold" if row is heading else "reverse" if row[0] == selected else "")
        for index, column in enumerate(columns):
            cell = Text(row[index], _STYLES.get(row[index], "") if index == 1 else "")
            cell.align("left", column)
            line.append(cell)
        line.append(row[4])
        line.rstrip()
        if width:
            line.truncate(width, overflow="ellipsis")
        lines.append(line)
    return lines


def parts(event: Event, limit: int | None = None) -> tuple[Text, str] | None:
    """The time and label of an event that belongs in a transcript, and its text."""
    if (entry := transcript.entry(event)) is None:
        return None
    head = Text.assemble(
        (f"{_clock(event.time)} ", "dim"),
        (entry.label.ljust(_LABEL_COLUMNS), _STYLES.get(entry.label, "dim")),
    )
    text = entry.text
    if limit and len(text) > limit:
        text = f"{text[:limit]}… and {len(text) - limit:,} more characters"
    return head, printable(text.replace("\r\n", "\n").rstrip("\n"))


def _one_line(text: str, columns: int) -> str:
    line = Text(printable(" ".join(text[: columns * 4].split())))
    line.truncate(columns, overflow="ellipsis")
    return line.plain


def _clock(time: str) -> str:
    return f"{datetime.fromisoformat(time).astimezone():%H:%M:%S}" if time else " " * 8


def _age(created: str) -> str:
    seconds = max(int((datetime.now(UTC) - datetime.fromisoformat(created)).total_seconds()), 0)
    units = ((86400, "d"), (3600, "h"), (60, "m"))
    return next((f"{seconds // size}{unit}" for size, unit in units if seconds >= size), f"{seconds}s")
