"""One scenario's stage: its folders, its provider, its children, and what was found amiss."""

import contextlib
import dataclasses
import hashlib
import shutil
import tempfile
import threading
import time
from dataclasses import dataclass
from pathlib import Path
from typing import Any, Self

import msgspec
import psutil

from tracerig.agents.agent import Agent
from tracerig.agents.canary.debug_log import DebugLog
from tracerig.agents.canary.findings import Finding
from tracerig.agents.canary.options import Options
from tracerig.agents.categories import categorise
from tracerig.agents.outcome import Outcome
from tracerig.agents.session import Session
from tracerig.agents.turn import Turn
from tracerig.agents.vendors import Endpoint, Event, Vendor
from tracerig.model.ledger import Call
from tracerig.model.script import Fault, Script
from tracerig.process import Network
from tracerig.provider import Provider
from tracerig.toolchains import Artifact

_MARKER = r"MARKER-[0-9a-f]{16}"
_LOOK_SECONDS = 0.2


@dataclass(frozen=True)
class Stage:
    """What all the scenarios of a run share."""

    vendor: Vendor
    artifact: Artifact
    options: Options
    # None in a live run.
    network: Network | None
    log: DebugLog | None
    ledgers: Path | None


class Trial:
    """Offline, the provider follows `script`, and answers with the last marker in a request."""

    def __init__(self, stage: Stage, name: str, script: Script) -> None:
        self._stage, self._name, self._began = stage, name, time.monotonic()
        self.vendor = stage.vendor
        # Values for the finding.
        self.facts: dict[str, Any] = {}
        self._problems: list[str] = []
        self._outcomes: list[Outcome] = []
        self._sessions: list[Session] = []
        self._children = 0
        self._spoke, self._ended = threading.Event(), threading.Event()
        self._in_own_folder = True
        # Whether a child told its session while another had told its own and not yet ended.
        self.overlapped = False
        self._in_session: set[str] = set()
        with contextlib.ExitStack() as stack:
            scratch = tempfile.TemporaryDirectory(prefix="tracerig-", ignore_cleanup_errors=True)
            self._folder = Path(stack.enter_context(scratch)).resolve()
            self._provider = stack.enter_context(self._start_provider(script)) if stage.network else None
            self._stack = stack.pop_all()

    def marker(self, number: int = 0) -> str:
        return f"MARKER-{self._drawn(f'marker {number}')[:16]}"

    def session(self) -> Session:
        """In a new working directory, with a key of its own. All have the same HOME, as a user's do."""
        stage, number = self._stage, len(self._sessions)
        if self._provider:
            key = f"sk-{self._drawn(f'key {number}')[:40]}"
            agent = Agent.offline(
                stage.vendor,
                stage.artifact.path,
                Endpoint(self._provider.tls_base_url, key, self._provider.ca_file),
                home=self._folder / "home",
                network=stage.network,
                bin_dirs=stage.artifact.bin_dirs,
            )
        else:
            agent = Agent.installed(stage.vendor, stage.artifact.path)
            agent = dataclasses.replace(agent, env={**agent.env, **stage.vendor.trust})
        cwd = self._folder / f"work-{number + 1}"
        cwd.mkdir()
        self._sessions.append(Session(dataclasses.replace(agent, args=stage.options.args), cwd))
        return self._sessions[-1]

    def start(self, session: Session, prompt: str, output: bytearray | None = None) -> Turn:
        """`output` gets all that the child prints."""
        self._children += 1
        options, log, child = self._stage.options, self._stage.log, f"{self._name} {self._children}"

        def on_line(stream: str, line: bytes) -> None:
            if log:
                log.write(child, stream, line)
            if output is not None:
                output.extend(line)
            if stream == "stdout":
                self._spoke.set()

        def on_event(event: Event) -> None:
            if event.kind == "end":
                self._ended.set()
                self._in_session.discard(child)
            elif event.kind == "session":
                self._in_session.add(child)
                self.overlapped |= len(self._in_session) > 1
                self._in_own_folder &= not event.text or Path(event.text).is_relative_to(session.cwd)

        turn = session.start(
            prompt,
            timeout=options.turn_seconds,
            linger=options.linger_seconds,
            on_event=on_event,
            on_line=on_line,
        )
        return self._stack.enter_context(turn)

    def wait_until_held(self, turn: Turn) -> None:
        """Offline, until its call waits at the provider, so that it has set up the new HOME."""
        while self._provider and turn.active and not self._provider.wait_for_held_call(_LOOK_SECONDS):
            pass

    def wait_until_in_flight(self, turn: Turn) -> bool:
        """Offline, until the provider stalls in mid-reply. Live, until the CLI's first line."""
        reached = self._provider.wait_for_stall if self._provider else self._spoke.wait
        while turn.active:
            if reached(_LOOK_SECONDS):
                return turn.active and not self._ended.is_set()
        return False

    def record(self, turn: Turn, *, judge: bool = True) -> Outcome:
        """Waits for it. With `judge`, its problems are the scenario's."""
        outcome = turn.wait()
        self._outcomes.append(outcome)
        self._problems += outcome.problems if judge else ()
        return outcome

    def require(self, holds: bool, problem: str) -> bool:
        if not holds:
            self._problems.append(problem)
        return holds

    @property
    def failed(self) -> bool:
        return bool(self._problems)

    def calls(self) -> list[Call] | None:
        """Stops the provider. None in a live run, which has no ledger."""
        return self._provider.ledger().calls if self._provider else None

    def conclude(self) -> Finding:
        active, outcomes = self._active_sessions(), self._outcomes
        gone = all(each.tree_gone for each in outcomes)
        self.require(gone, "stop-timeout")
        self.require(not active, "session-active")
        self._keep_ledger()
        self._stack.close()
        isolated = self.require(self._in_own_folder and not self._folder.exists(), "cwd-not-isolated")
        if any(each.timed_out or each.lingered or each.stopped for each in outcomes):
            self.facts["forced_stop"] = "worked" if gone and not active else "failed"
        problems = tuple(dict.fromkeys(self._problems))
        # A child that did well, or that we stopped, has only chatter on its stderr.
        complaints = [
            each.complaint
            for each in outcomes
            if each.count("error") or each.count("rate_limit") or (each.problems and not each.stopped)
        ]
        return Finding(
            scenario=self._name,
            verdict="fail" if problems else "pass",
            kind=problems[0] if problems else None,
            categories=categorise(complaints) if problems else (),
            problems=problems,
            exit_codes=tuple(each.exit_code for each in outcomes),
            isolated_cwd=isolated,
            active_sessions=active,
            provider_errors=sum(each.count("error") for each in outcomes),
            tool_errors=sum(each.tool_errors for each in outcomes),
            rate_limits=sum(each.count("rate_limit") for each in outcomes),
            event_gaps=sum(each.count("gap") for each in outcomes),
            warnings=sum(each.count("warning") for each in outcomes),
            stderr_bytes=sum(len(each.stderr.encode()) for each in outcomes),
            seconds=round(time.monotonic() - self._began, 3),
            **self.facts,
        )

    def __enter__(self) -> Self:
        return self

    def __exit__(self, *error: Any) -> None:
        self._stack.__exit__(*error)

    def _start_provider(self, script: Script) -> Provider:
        options = self._stage.options
        script = msgspec.structs.replace(script, seed=options.seed, echo=_MARKER)
        if options.fault:
            # opencode has no setting for its retries, but obeys this header.
            refusal = Fault(kind="status", status=options.fault, headers={"retry-after-ms": "10"})
            script = msgspec.structs.replace(script, faults=(refusal,))
        return Provider(script, self._folder / "provider", network=self._stage.network)

    def _drawn(self, purpose: str) -> str:
        return hashlib.sha256(f"{self._stage.options.seed}/{self._name}/{purpose}".encode()).hexdigest()

    def _active_sessions(self) -> int:
        """Also by the kernel's word, which finds a process that a daemon started outside the child's tree."""
        places = [Path(cwd) for process in psutil.process_iter(["cwd"]) if (cwd := process.info["cwd"])]
        return sum(
            session.active or any(place.is_relative_to(session.cwd) for place in places)
            for session in self._sessions
        )

    def _keep_ledger(self) -> None:
        if self._provider and (kept := self._stage.ledgers):
            self._provider.stop()
            (kept / self._name).mkdir(parents=True, exist_ok=True)
            shutil.copy(self._provider.ledger_file, kept / self._name)
