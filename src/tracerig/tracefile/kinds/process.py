"""Programs that were run, and the agents among them."""

import os
import shlex
from collections.abc import Iterable, Iterator
from typing import TYPE_CHECKING

from tracerig.model import evidence
from tracerig.tracefile.kinds.base import Attributes, Detail, Fact, Line, seconds

if TYPE_CHECKING:
    from tracerig.tracefile.reader import Trace
    from tracerig.tracefile.records import Action


class Exec(Detail, frozen=True, kw_only=True, tag="process.exec"):
    executable: str
    argv: tuple[str, ...]
    # None if the process went on to another exec, or its end was not seen.
    returncode: int | None = None
    # The process that forked this one. None for the traced command itself.
    parent_pid: int | None = None

    def title(self) -> str:
        # One executable can serve under several names.
        return os.path.basename((self.argv and self.argv[0]) or self.executable)

    def facts(self) -> Iterator[Fact]:
        yield Fact("Executable", self.executable)
        yield Fact("Ended with", ending(self.returncode))
        yield Fact("Command", command_line(self.argv), content=True)

    def preview(self) -> str:
        return command_line(self.argv[1:])

    def line(self, action: "Action", trace: "Trace", *, full: bool) -> Line:
        return Line(
            command_line(self.argv), [f"pid {action.pid}", ending(self.returncode) or "", seconds(action)]
        )

    def attributes(self, trace: "Trace", *, content: bool) -> Attributes:
        return {
            "process.executable.path": self.executable,
            "process.command_args": list(self.argv) if content else None,
            "process.exit.code": self.returncode,
            "process.parent_pid": self.parent_pid,
        }

    def claim(self, trace: "Trace") -> Attributes:
        program = evidence.Program(
            executable=self.executable, argv=self.argv, parent_pid=self.parent_pid, exit_code=self.returncode
        )
        return {"program": program}


class Invocation(Detail, frozen=True, kw_only=True, tag="agent.invocation"):
    executable: str

    def title(self) -> str:
        return os.path.basename(self.executable)

    def facts(self) -> Iterator[Fact]:
        yield Fact("Executable", self.executable)

    def line(self, action: "Action", trace: "Trace", *, full: bool) -> Line:
        return Line(self.title(), [f"pid {action.pid}"])

    def span_name(self) -> str:
        return f"invoke_agent {self.title()}"

    def attributes(self, trace: "Trace", *, content: bool) -> Attributes:
        return {"gen_ai.operation.name": "invoke_agent", "gen_ai.agent.name": self.title()}

    def claim(self, trace: "Trace") -> Attributes:
        return {}


def command_line(argv: Iterable[str]) -> str:
    """As bash would take it. `shlex.join` alone turns each quote inside a script into five characters."""
    return " ".join(
        "$'" + word.replace("\\", "\\\\").replace("'", "\\'") + "'" if "'" in word else shlex.quote(word)
        for word in argv
    )


def ending(returncode: int | None) -> str | None:
    if returncode is None:
        return None
    return f"exit {returncode}" if returncode >= 0 else f"signal {-returncode}"
