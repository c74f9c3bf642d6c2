"""How a run ended, and the one line that says so."""

import json
from typing import Literal, NamedTuple

from tracerig.errors import TracerigError

Status = Literal["completed", "failed", "invalid", "timed_out", "cancelled"]
# An agent that cancels its own turn did not do the task, and no signal explains it.
_EXIT_CODES: dict[Status, int] = {"completed": 0, "failed": 1, "invalid": 2, "timed_out": 124, "cancelled": 1}


class Result(NamedTuple):
    status: Status
    # The agent's stop reason when it completed, and otherwise the error code.
    reason: str
    # For standard error. It may quote the agent, so it is no part of the line.
    explanation: str = ""
    task_id: str | None = None
    signal: int | None = None

    @property
    def exit_code(self) -> int:
        return 128 + self.signal if self.signal else _EXIT_CODES[self.status]

    def line(self) -> bytes:
        """ASCII, so that it reads the same in every locale."""
        field = "stopReason" if self.status == "completed" else "error"
        record = {"version": 1, "taskId": self.task_id, "status": self.status, field: self.reason}
        return json.dumps(record, separators=(",", ":")).encode() + b"\n"


class Ended(TracerigError):
    """The run goes no further."""

    def __init__(
        self, status: Status, code: str, cause: str, next_step: str = "", signal: int | None = None
    ) -> None:
        super().__init__(cause, next_step)
        self.result = Result(status, code, str(self), signal=signal)
