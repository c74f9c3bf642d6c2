"""The swarm's operations. Any number of processes may perform them at once, on the same agents."""

import contextlib
import math
import os
import re
import shutil
import time
from collections.abc import Callable, Iterator, Mapping, Sequence
from pathlib import Path
from typing import NamedTuple

from msgspec.structs import asdict

from tracerig.agents.swarm import inbox, liveness, log, stored, transcript
from tracerig.agents.swarm.command import fits_argv
from tracerig.agents.swarm.keys import Keys
from tracerig.agents.swarm.launch import launch
from tracerig.agents.swarm.state import WATCHER_DIED, Folder, Spec, State, Status
from tracerig.agents.vendors import find_vendor
from tracerig.errors import InputError, TracerigError, suggest
from tracerig.paths import swarm_root

GRACE_SECONDS = 10.0
READY_SECONDS = 5.0
# For a tree to go after SIGKILL, and for a watcher to record that.
_END_SECONDS = 20.0
_START_SECONDS = 60.0
_POLL_SECONDS = 0.05
_ID = re.compile(r"\w[\w.-]{0,63}", re.ASCII)


class TimedOut(TracerigError):
    """The time for a wait ran out. The agent goes on."""


class Info(Spec, frozen=True, kw_only=True):
    """An agent at one moment."""

    id: str
    status: Status
    # While it runs: starting, idle, thinking, tool: NAME, working or stopping.
    activity: str
    # Once it has ended: how.
    detail: str
    exit_code: int | None
    task: str
    created: str
    # 1, and one more for each resume.
    generation: int
    pid: int | None
    watcher_pid: int | None
    log: str
    traces: tuple[str, ...]


class Sent(NamedTuple):
    """What `Swarm.reply` needs to find the turn of a message."""

    text: str
    offset: int


class Swarm:
    """The agents under `root`: by default $TRACERIG_SWARM_ROOT, or else the user's state folder."""

    def __init__(self, root: str | os.PathLike[str] | None = None) -> None:
        self.root = Path(root).absolute() if root else swarm_root()
        if self.root.exists() and not self.root.is_dir():
            raise InputError(f"the swarm's root {self.root} is not a folder.", "Name another.")
        self._agents = self.root / "agents"

    def spawn(
        self,
        task: str = "",
        *,
        exe: str | os.PathLike[str] | None = None,
        vendor: str | None = None,
        args: Sequence[str] = (),
        name: str | None = None,
        cwd: str | os.PathLike[str] = ".",
        model: str | None = None,
        provider: str | None = None,
        trace: bool = False,
        keep: str = "all",
        env: Mapping[str, str] | None = None,
    ) -> Info:
        """Start `exe`, which speaks the protocol, or a `vendor`'s CLI. It outlives this process."""
        env = dict(os.environ if env is None else env)
        if vendor is not None:
            find_vendor(vendor)
        if not (program := exe or vendor):
            raise InputError("there is nothing to run.", "Give --agent VENDOR or --exe PROGRAM.")
        if vendor and provider:
            raise InputError(f"{vendor} takes no --provider.", "Choose it in the CLI's own settings.")
        if keep != "all" and (keep != "model" or not trace):
            raise InputError(f"it cannot keep '{keep}'.", "Give --trace, and --keep all or --keep model.")
        spec = Spec(
            exe=_find(program, env),
            cwd=str(Path(cwd).resolve()),
            vendor=vendor,
            args=tuple(args),
            model=model,
            provider=provider,
            trace=trace,
            keep=keep,
        )
        keys = Keys(env)
        if variable := keys.name_in(" ".join([*args, model or "", provider or ""])):
            raise InputError(
                f"an argument holds the key in ${variable}, and arguments are stored for a resume.",
                "Let the agent read it from the environment.",
            )
        _require_runnable(spec)
        prefix = re.sub(r"\W+", "-", vendor or Path(spec.exe).stem, flags=re.ASCII).strip("-")[:24] or "agent"
        id = f"{prefix}-{os.urandom(3).hex()}" if name is None else name
        if not _ID.fullmatch(id):
            raise InputError(f"{id!r} cannot name an agent.", "Use up to 64 letters, digits, _, . and -.")
        folder = Folder(self._agents / id)
        task = task if task.strip() else ""
        self.root.mkdir(0o700, parents=True, exist_ok=True)
        with _claimed(folder):
            if folder.state.exists():
                raise InputError(f"there is already an agent '{id}'.", "Resume it, or choose another name.")
            state = State(spec=spec, task=keys.mask(task), created=stored.now())
            launch(folder, state, env, task=task if fits_argv(task) else "")
        if not fits_argv(task):
            self.send(id, task, ready_timeout=_START_SECONDS)
        return self.info(id)

    def resume(self, id: str, *, env: Mapping[str, str] | None = None) -> Info:
        """Start an ended agent again, on its session and without its task. `env` is not the earlier one."""
        folder = self._folder(id)
        with _claimed(folder):
            state = folder.read()
            if state.status == "running":
                raise InputError(f"agent '{id}' is already running.", "Send it a message, or stop it first.")
            _require_runnable(state.spec)
            log.refuse_newer(folder.log)
            _await_tree(id, state)
            following = State(
                spec=state.spec, task=state.task, created=state.created, generation=state.generation + 1
            )
            launch(folder, following, os.environ if env is None else env, lost=state.detail == WATCHER_DIED)
        return self.info(id)

    def send(self, id: str, text: str, *, ready_timeout: float = READY_SECONDS) -> Sent:
        """A message for the agent's next turn. Raises NotReady after `ready_timeout` seconds."""
        return Sent(text, self._deliver(id, inbox.user_line(text), ready_timeout))

    def cancel(self, id: str, *, ready_timeout: float = READY_SECONDS) -> None:
        """Ask the agent to give up its turn."""
        self._deliver(id, inbox.CANCEL, ready_timeout)

    def shutdown(self, id: str, *, ready_timeout: float = READY_SECONDS) -> None:
        """Ask the agent to exit, and return at once. `stop` makes sure."""
        self._deliver(id, inbox.SHUTDOWN, ready_timeout)

    def reply(self, id: str, to: Sent | None = None, *, timeout: float | None = None) -> transcript.Reply:
        """Wait for the end of a message's turn or, with none, of the agent's first. Raises TimedOut."""
        folder, offset = self._folder(id), to.offset if to else 0
        mid_turn = transcript.in_turn(log.backwards(folder.log, offset))
        return transcript.reply(_follow(folder, offset, timeout), to.text if to else None, mid_turn)

    def stop(self, id: str, *, grace: float = GRACE_SECONDS) -> Info:
        """`shutdown`, SIGTERM, and after `grace` seconds SIGKILL. Returns once all of it is gone."""
        if not 0 <= grace <= 86400:
            raise InputError(f"cannot give {grace:g} seconds of grace.", "Give from 0 to 86400.")
        folder = self._folder(id)
        folder.read()  # refuses a newer watcher, which may not understand this order
        with liveness.reach(folder.lifeline) as lifeline:
            if lifeline is not None:
                liveness.ask_to_stop(lifeline, grace)
                if not liveness.released(lifeline, grace + _END_SECONDS):
                    raise TimedOut(
                        f"the watcher of agent '{id}' does not answer.",
                        "Killing it also ends the agent: `tracerig swarm list --json` has its pid.",
                    )
        return self._settled(id)

    def wait(self, id: str, *, timeout: float | None = None) -> Info:
        """Wait for the agent to end. Raises TimedOut."""
        with liveness.reach(self._folder(id).lifeline) as lifeline:
            if lifeline is not None and not liveness.released(lifeline, timeout):
                raise _timed_out(id, timeout)
        return self._settled(id)

    def info(self, id: str) -> Info:
        folder = self._folder(id)
        state = folder.read()
        running = state.status == "running"
        return Info(
            **asdict(state.spec),
            **{name: value for name, value in asdict(state).items() if name not in ("spec", "keeper")},
            id=id,
            activity=transcript.activity(log.backwards(folder.log)) if running else "",
            log=str(folder.log),
            traces=tuple(map(str, folder.trace_files())),
        )

    def agents(self, on_error: Callable[[Exception], None] | None = None) -> list[Info]:
        """The oldest first. With `on_error`, one that cannot be read does not hide the rest."""
        found = []
        for id in self._ids():
            try:
                found.append(self.info(id))
            except (TracerigError, OSError) as error:
                if on_error is None:
                    raise
                on_error(error)
        return sorted(found, key=lambda info: (info.created, info.id))

    def events(
        self, id: str, *, last: int | None = None, follow: bool = False, timeout: float | None = None
    ) -> Iterator[log.Event]:
        """The log, or its `last` events. With `follow`, new ones too until the agent ends or TimedOut."""
        folder = self._folder(id)
        offset = log.offset_of_last(folder.log, last)
        return _follow(folder, offset, timeout) if follow else iter(log.Reader(folder.log, offset))

    def watch(self, ids: Sequence[str] = (), *, last: int | None = None) -> Iterator[tuple[str, log.Event]]:
        """The events of these agents, or of all, as they come and until none of them runs."""
        readers: dict[str, log.Reader] = {}
        while True:
            running = False
            for id in ids or sorted(self._ids()):
                folder = self._folder(id)
                if id not in readers:
                    readers[id] = log.Reader(folder.log, log.offset_of_last(folder.log, last))
                running |= folder.read().status == "running"
                yield from ((id, event) for event in readers[id])
            if not running:
                return
            last = None  # an agent that comes later is shown from its start
            time.sleep(_POLL_SECONDS * 4)

    def _ids(self) -> list[str]:
        return [path.parent.name for path in self._agents.glob("*/state.json")]

    def _folder(self, id: str) -> Folder:
        folder = Folder(self._agents / id)
        if not (_ID.fullmatch(id) and folder.state.exists()):
            known = self._ids()
            next_step = suggest(id, known) if known else "Start one with `tracerig swarm spawn`."
            raise InputError(f"there is no agent {id!r} in {self.root}.", next_step)
        return folder

    def _settled(self, id: str) -> Info:
        if (state := self._folder(id).read()).status != "running":
            _await_tree(id, state)
        return self.info(id)

    def _deliver(self, id: str, line: bytes, ready_timeout: float) -> int:
        """Returns where the log ended before."""
        folder, deadline = self._folder(id), time.monotonic() + ready_timeout
        while (state := folder.read()).status == "running":
            try:
                with stored.locked(folder.send_lock):
                    offset = log.offset_of_last(folder.log, 0)
                    inbox.deliver(folder.inbox, line)
                    return offset
            except inbox.NotReady:
                if time.monotonic() >= deadline:
                    raise
            time.sleep(_POLL_SECONDS)
        raise InputError(
            f"agent '{id}' is not running: {state.status}, {state.detail}.",
            f"Start it again with `tracerig swarm resume {id}`.",
        )


def _find(program: str | os.PathLike[str], env: Mapping[str, str]) -> str:
    if not (found := shutil.which(os.fspath(program), path=env.get("PATH", os.defpath))):
        raise InputError(f"there is no program '{program}' to run.", "Install it, or give its path in --exe.")
    return str(Path(found).absolute())


def _require_runnable(spec: Spec) -> None:
    _find(spec.exe, {})
    if not os.path.isdir(spec.cwd):
        raise InputError(f"{spec.cwd} is not a folder.", "The agent needs it as its working directory.")


def _await_tree(id: str, state: State) -> None:
    """After its watcher died, a child's tree takes a moment more to go."""
    if state.keeper and not state.keeper.gone(_END_SECONDS):
        raise TimedOut(
            f"some processes of agent '{id}' have not ended yet.", f"They are below pid {state.keeper.pid}."
        )


def _claimed(folder: Folder) -> contextlib.AbstractContextManager[None]:
    folder.make_private()
    return stored.locked(folder.start_lock)


def _follow(folder: Folder, offset: int, timeout: float | None) -> Iterator[log.Event]:
    reader = log.Reader(folder.log, offset)
    deadline = time.monotonic() + (math.inf if timeout is None else timeout)
    while True:
        # Looked at first: whatever was logged before the end is then read.
        running = folder.read().status == "running"
        yield from reader
        if not running:
            return
        if time.monotonic() > deadline:
            raise _timed_out(folder.path.name, timeout)
        time.sleep(_POLL_SECONDS)


def _timed_out(id: str, timeout: float | None) -> TimedOut:
    return TimedOut(f"agent '{id}' is still at work after {timeout:g} s.", f"See `tracerig swarm log {id}`.")
