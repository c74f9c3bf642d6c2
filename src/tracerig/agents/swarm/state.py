"""An agent's folder, and what it records of the agent."""

import os
from pathlib import Path
from typing import Literal

from msgspec import Struct
from msgspec.structs import replace

from tracerig.agents.swarm import liveness, stored
from tracerig.errors import InputError

Status = Literal["running", "done", "failed", "killed"]
WATCHER_DIED = "its watcher died"


class Spec(Struct, frozen=True, kw_only=True):
    """What to run, in every generation. The environment is never stored."""

    exe: str
    cwd: str
    # Set when `exe` is this vendor's CLI, and so does not speak the protocol itself.
    vendor: str | None = None
    args: tuple[str, ...] = ()
    model: str | None = None
    provider: str | None = None
    trace: bool = False
    keep: str = "all"


class State(Struct, frozen=True, kw_only=True):
    """Written by whoever starts a generation, and from then on by its watcher alone."""

    spec: Spec
    task: str
    created: str
    generation: int = 1
    status: Status = "running"
    detail: str = ""
    exit_code: int | None = None
    # For people. Nothing signals them, or takes them for a sign of life.
    pid: int | None = None
    watcher_pid: int | None = None
    # The parent of the child's tree, which is the last of it to go.
    keeper: liveness.Identity | None = None


class Folder:
    def __init__(self, path: Path) -> None:
        self.path = path
        self.state = path / "state.json"
        self.log = path / "events.jsonl"
        self.session = path / "session.json"
        self.inbox = path / "inbox"
        self.lifeline = path / "lifeline"
        self.traces = path / "traces"
        self.start_lock = path / "start.lock"
        self.send_lock = path / "send.lock"

    def read(self) -> State:
        """The state as it is, which is not the recorded one if the watcher died."""
        state = stored.load(self.state, State)
        while state.status == "running" and not liveness.is_held(self.lifeline):
            # The watcher may have recorded its end since the first look.
            before, state = state, stored.load(self.state, State)
            if state == before:
                return replace(state, status="failed", detail=WATCHER_DIED, pid=None, watcher_pid=None)
        return state

    def make_private(self) -> None:
        """The folder's mode is what guards the socket, whose own mode is the child's choice."""
        for path in (self.path.parent, self.path):
            path.mkdir(0o700, exist_ok=True)
            if path.stat().st_uid != os.geteuid():
                raise InputError(f"{path} belongs to another user.", "Use a swarm root of your own.")
            path.chmod(0o700)

    def trace_files(self) -> list[Path]:
        numbered = [path for path in self.traces.glob("*.db") if path.stem.isdecimal()]
        return sorted(numbered, key=lambda path: int(path.stem))

    def next_trace(self) -> Path:
        self.traces.mkdir(0o700, exist_ok=True)
        last = max((int(path.stem) for path in self.trace_files()), default=0)
        return self.traces / f"{last + 1}.db"
