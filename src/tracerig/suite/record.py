"""Performing one run: provider, tracer, workload and bystander in one network, and their files saved."""

import contextlib
import signal
import sys
import tempfile
import time
from collections.abc import Callable, Mapping
from concurrent.futures import Future
from pathlib import Path
from typing import TypeVar

import msgspec
from msgspec import Struct

from tracerig.atomic import write_whole
from tracerig.checks import took_place, what_went_wrong
from tracerig.errors import TracerigError
from tracerig.model import settings
from tracerig.model.case import BUILD, OF_THE_SURROUNDINGS, Case, Run
from tracerig.model.result import DEFAULT_LEVELS
from tracerig.model.template import expand
from tracerig.paths import shipped
from tracerig.process import Network, OutOfTime, Tree, scale_environment, wait_any
from tracerig.process.witness import Witness
from tracerig.provider import Provider, Upstream
from tracerig.suite import blame, saved
from tracerig.suite.census import save_census
from tracerig.suite.client import Client, as_plain_client, own_placeholders
from tracerig.suite.draw import Draw
from tracerig.suite.outsiders import Outsiders
from tracerig.suite.saved import Problem, SavedRun
from tracerig.suite.subject import load_subject
from tracerig.suite.surroundings import Surroundings
from tracerig.suite.untraced import untraced
from tracerig.toolchains import Artifact
from tracerig.tracers import Session, Stage

T = TypeVar("T")
# How long a workload may take to fail in its own words, once the bystander that it waits for has.
_ALONE_SECONDS = 20
_STOP_SECONDS = 3


class Setup(Struct, frozen=True, kw_only=True):
    """All that a run needs from its case."""

    case: Case
    run: Run
    drawn: Draw
    session: Callable[[Stage], contextlib.AbstractContextManager[Session]]
    # The tracer gets ready while the provider starts.
    prepared: Future[str]
    artifacts: Mapping[str, Artifact]
    with_bystander: bool
    upstream: Upstream | None
    time_scale: float = 1


class _ProbeMissed(Exception):
    """The tracer says itself that it cannot see into the workload."""


def record(setup: Setup, folder: Path) -> SavedRun:
    run = _record(setup, folder)
    # A file that cannot be read is for the verdict to report.
    with contextlib.suppress(TracerigError):
        run = msgspec.structs.replace(run, problem=_by_control(setup, folder, run) or run.problem)
    return run


def _by_control(setup: Setup, folder: Path, run: SavedRun) -> Problem | None:
    """What a run that went wrong comes to, if it goes right offline and with no tracer."""
    drawn, wrong = setup.drawn, _what_went_wrong(setup, folder, run)
    never_began = not run.problem and blame.never_began(folder, drawn)
    if not (wrong or never_began):
        return None
    untouched = msgspec.structs.replace(setup, session=untraced, with_bystander=False, upstream=None)
    with tempfile.TemporaryDirectory(prefix="tracerig-") as scratch:
        control = _record(untouched, there := Path(scratch))
        called = any(each.exchanges for each in blame.workloads_connections(there, drawn))
        went_right = not control.problem and took_place(load_subject(there, control, drawn))
    said = f"Its stderr ends:\n{blame.stderr_of(folder, drawn)}"
    if never_began and called:
        cause = (
            f"the tracer never loaded, or never ran the workload: its command exited {run.exit_code} with no "
            "connection and no evidence, and without the tracer the workload makes its call."
        )
        return Problem("error", f"{cause} {said}\n{blame.MEND}", unproven=True)
    if wrong and went_right:
        cause = f"the scenario takes place without the tracer, but not under it: {wrong}"
        return Problem("fail", f"{cause}\n{said}", of_tracer=True)
    return None


def _what_went_wrong(setup: Setup, folder: Path, run: SavedRun) -> str | None:
    """Nothing, if a real provider or a slow machine may be the cause."""
    # No machine is so slow that reading what has already arrived takes most of the limit.
    if run.stalled_seconds > setup.run.timeout_seconds * setup.time_scale / 2:
        return (
            f"the workload was still running {run.stalled_seconds:.0f} s after it could have left its "
            "stream, as when a tracer reads a stream to its end before it passes it on"
        )
    if run.problem or setup.upstream:
        return None
    return what_went_wrong(load_subject(folder, run, setup.drawn, truth_only=True))


def _record(setup: Setup, folder: Path) -> SavedRun:
    began = time.monotonic()
    (folder / saved.TRACER).mkdir(parents=True)
    with tempfile.TemporaryDirectory(prefix="tracerig-") as scratch, Network() as network:
        recording = _Recording(setup, folder, Path(scratch), network)
        problem = None
        try:
            recording.perform()
        except _ProbeMissed as error:
            problem = Problem("fail", str(error), of_tracer=True)
        except (TracerigError, OSError) as error:
            problem = blame.problem_of(error, folder, setup.drawn)
    return SavedRun(
        name=setup.run.name,
        coverage=setup.run.coverage,
        seconds=round(time.monotonic() - began, 3),
        workload_seconds=round(recording.workload_seconds, 4),
        expect=recording.expect,
        exit_code=recording.exit_code,
        problem=problem,
        unisolated=network.reason or None,
        notes=tuple(recording.notes),
        tracer_files=tuple(saved.tracer_files(folder)),
        window=recording.window,
        had_key=recording.had_key,
        other_connections=recording.other_connections,
        stalled_seconds=round(blame.stalled_seconds(folder, setup.drawn, recording.gave_up_ns), 3)
        if recording.gave_up_ns
        else 0,
    )


class _Recording:
    def __init__(self, setup: Setup, folder: Path, scratch: Path, network: Network) -> None:
        self._setup, self._folder, self._scratch, self._network = setup, folder, scratch, network
        self._run = setup.run
        self._fixed = {
            "case_dir": str(setup.case.folder),
            "workloads": str(shipped() / "workloads"),
            "python": sys.executable,
            **{BUILD + name: str(artifact.path) for name, artifact in setup.artifacts.items()},
        }
        self._bin_dirs = [
            path for name in sorted(setup.run.builds) for path in setup.artifacts[name].bin_dirs
        ]
        self.expect = self._run.expect
        self.notes: list[str] = []
        self._limit = self._run.timeout_seconds * setup.time_scale
        self.workload_seconds, self.exit_code, self.had_key = 0.0, 0, True
        self.other_connections, self.gave_up_ns = 0, 0
        self.window: tuple[int, int] | None = None
        self._surroundings: Surroundings | None = None

    def perform(self) -> None:
        """The truth reaches the run's folder only after every process of the tracer's has ended."""
        asked = set(self._setup.case.levels).difference(DEFAULT_LEVELS)
        if not (asked or self._run.placeholders.intersection(OF_THE_SURROUNDINGS)):
            return self._perform()
        with Surroundings(self._network, self._scratch) as self._surroundings:
            self._fixed |= self._surroundings.placeholders
            self._perform()
            return self._surroundings.save(self._folder)

    def _perform(self) -> None:
        setup = self._setup
        self.expect = self._filled(self._run.expect)
        script = msgspec.structs.replace(
            self._filled(self._run.provider),
            seed=setup.drawn.provider_seed,
            # Neither client is answered until both are waiting, so the two always overlap.
            gather_clients=2 if setup.with_bystander else 1,
        )
        with (
            Provider(
                script,
                self._folder,
                network=self._network,
                upstream=setup.upstream,
                sealed=True,
                time_scale=setup.time_scale,
            ) as provider,
            Outsiders(self._folder, self._network, setup.drawn) as outsiders,
            Witness() as witness,
        ):
            shared = self._fixed | {
                "base_url": provider.url(tls=self._run.tls),
                "second_url": provider.second_url(tls=self._run.tls),
                "proxy_url": provider.base_url,
                "host": provider.host,
                "port": str(provider.port),
                "ca_file": str(provider.ca_file),
                "ca_dir": str(provider.ca_dir),
            }
            stage = Stage(
                case=setup.case.name,
                run=self._run.name,
                levels=setup.case.levels,
                folder=self._folder / saved.TRACER,
                scratch=self._scratch / "tracer",
                network=self._network,
                placeholders=shared,
                time_scale=setup.time_scale,
                on_hold=witness.watch,
            )
            stage.scratch.mkdir()
            setup.prepared.result()
            with setup.session(stage) as session:
                self._probe(session)
                opened = time.time_ns()
                self.exit_code = self._launch(session, shared, outsiders)
                evidence = session.collect()
                self.window = (opened, time.time_ns())
            write_whole(self._folder / saved.EVIDENCE, msgspec.json.encode(evidence))
            self.notes += save_census(self._folder, witness, evidence, self.expect, setup.drawn)
        # With a relay, those to the tracer cannot be told from those to another peer.
        if not session.replacements:
            self.other_connections = max(self._network.accepted() - len(provider.ledger().connections), 0)

    def _filled(self, table: T) -> T:
        known = self._fixed | own_placeholders(self._run, self._setup.drawn.workload)
        filled = expand(msgspec.to_builtins(table), known)
        return settings.convert(filled, type(table), self._setup.case.name)

    def _probe(self, session: Session) -> None:
        if self._run.probe is None:
            return
        artifact = self._setup.artifacts[self._run.probe]
        if (probed := session.probe(artifact.path)) is None:
            return
        self.notes.append(f"probe plan for {artifact.name}: {probed.summary}")
        if probed.final and not set(artifact.tls) <= set(probed.libraries):
            raise _ProbeMissed(
                f"expected probe points for {' and '.join(artifact.tls)} in {artifact.name} "
                f"{artifact.version}; saw {probed.summary}."
            )

    def _launch(self, session: Session, shared: Mapping[str, str], outsiders: Outsiders) -> int:
        drawn, scale = self._setup.drawn, scale_environment(self._setup.time_scale)
        run = msgspec.structs.replace(self._run, env={**scale, **self._run.env})
        replaced = {**shared, **session.replacements}
        ours = Client(run, drawn.workload, self._scratch / "workload", replaced, self._bin_dirs)
        self.had_key = any(drawn.workload.key in text for text in (*ours.command, *ours.env.values()))
        if self._surroundings:
            self._surroundings.watch(ours.work)
        with contextlib.ExitStack() as stack:
            stack.callback(outsiders.stop)
            if ours.companion:
                outsiders.start_companion(ours, self._limit)
            stdout, stderr = (
                stack.enter_context((self._folder / name).open("ab")) for name in (saved.STDOUT, saved.STDERR)
            )
            launched = time.monotonic()
            workload = stack.enter_context(
                session.launch(ours.command, env=ours.env, cwd=ours.work, stdout=stdout, stderr=stderr)
            )
            bystander = None
            if self._setup.with_bystander:
                kind = as_plain_client(run) if run.bystander == "plain" else run
                other = Client(kind, drawn.bystander, self._scratch / "bystander", shared, self._bin_dirs)
                # The workload's companion may lead to the tracer, which the bystander must go around.
                if other.companion and session.replacements and other.companion != ours.companion:
                    outsiders.start_companion(other, self._limit)
                bystander = outsiders.start_bystander(other)
            return self._await(workload, bystander, launched, outsiders)

    def _await(self, workload: Tree, bystander: Tree | None, launched: float, outsiders: Outsiders) -> int:
        run, scale = self._run, self._setup.time_scale
        deadline = launched + self._limit
        wait_any(filter(None, (workload, bystander)), self._limit)
        bystander_should = 0 if run.bystander == "plain" else run.expect.exit_code
        if bystander and bystander.poll() not in (None, bystander_should):
            if not wait_any([workload], min(_ALONE_SECONDS * scale, deadline - time.monotonic())):
                raise outsiders.bystander_failure(bystander.returncode)
        elif not wait_any([workload], deadline - time.monotonic()):
            self.gave_up_ns = time.time_ns()
            workload.stop(_STOP_SECONDS * scale)
            self.exit_code = workload.poll() or -signal.SIGKILL
            raise OutOfTime(
                f"expected the workload to end within {self._limit:g} s; it was still running, and had said:",
                blame.stderr_of(self._folder, self._setup.drawn),
            )
        self.workload_seconds = time.monotonic() - launched
        if bystander and workload.wait() == run.expect.exit_code:
            wait_any([bystander], min(_ALONE_SECONDS * scale, deadline - time.monotonic()))
        return workload.wait()
