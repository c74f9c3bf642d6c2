"""Performing one run: provider, tracer, workload and bystander in one network, and their files saved."""

import contextlib
import os
import queue
import subprocess
import sys
import tempfile
import threading
import time
from collections.abc import Mapping
from concurrent.futures import Future
from pathlib import Path
from typing import IO, TypeVar

import msgspec
from msgspec import Struct

from tracerig.errors import MissingPrerequisite, TracerigError
from tracerig.model import settings
from tracerig.model.case import BUILD, Case, Run
from tracerig.model.template import expand
from tracerig.paths import shipped
from tracerig.process import Network, Tree, tail, wait_any
from tracerig.provider import Provider, Upstream
from tracerig.suite import saved
from tracerig.suite.client import Client, as_plain_client, own_placeholders
from tracerig.suite.draw import Draw
from tracerig.suite.saved import Problem, SavedRun
from tracerig.toolchains import Artifact
from tracerig.tracers import Session, Stage, Tracer

T = TypeVar("T")
_BYSTANDER_LOG = "bystander.log"
_COMPANION_LOG = "companion.log"
# How long a workload may take to fail in its own words, once the bystander that it waits for has.
_ALONE_SECONDS = 20
_STOP_SECONDS = 3


class Setup(Struct, frozen=True, kw_only=True):
    """All that a run needs from its case."""

    case: Case
    run: Run
    drawn: Draw
    tracer: Tracer
    # The tracer gets ready while the provider starts.
    prepared: Future[str]
    artifacts: Mapping[str, Artifact]
    with_bystander: bool
    upstream: Upstream | None


class _RunFailed(Exception):
    """The workload or the tracer failed in a way that leaves nothing to judge."""


class _ProbeMissed(_RunFailed):
    pass


def record(setup: Setup, folder: Path) -> SavedRun:
    began = time.monotonic()
    (folder / saved.TRACER).mkdir(parents=True)
    with tempfile.TemporaryDirectory(prefix="tracerig-") as scratch, Network() as network:
        recording = _Recording(setup, folder, Path(scratch), network)
        problem, exit_code = None, 0
        try:
            exit_code = recording.perform()
        except _RunFailed as error:
            problem = Problem("fail", recording.without_keys(str(error)), isinstance(error, _ProbeMissed))
        except MissingPrerequisite as error:
            problem = Problem("skipped", str(error))
        except (TracerigError, OSError) as error:
            problem = Problem("error", recording.without_keys(str(error)))
    return SavedRun(
        name=setup.run.name,
        coverage=setup.run.coverage,
        seconds=round(time.monotonic() - began, 3),
        workload_seconds=round(recording.workload_seconds, 4),
        expect=recording.expect,
        exit_code=exit_code,
        problem=problem,
        unisolated=network.reason or None,
        notes=tuple(recording.notes),
        tracer_files=tuple(saved.tracer_files(folder)),
        window=recording.window,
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
        self.workload_seconds = 0.0
        self.window: tuple[int, int] | None = None

    def perform(self) -> int:
        """Returns the workload's exit status."""
        setup = self._setup
        self.expect = self._filled(self._run.expect)
        script = msgspec.structs.replace(
            self._filled(self._run.provider),
            seed=setup.drawn.provider_seed,
            # Neither client is answered until both are waiting, so the two always overlap.
            gather_clients=2 if setup.with_bystander else 1,
        )
        with Provider(script, self._folder, network=self._network, upstream=setup.upstream) as provider:
            shared = self._fixed | {
                "base_url": provider.url(tls=self._run.tls),
                "proxy_url": provider.base_url,
                "host": provider.host,
                "port": str(provider.port),
                "ca_file": str(provider.ca_file),
                "ca_dir": str(provider.ca_dir),
            }
            stage = Stage(
                case=setup.case.name,
                run=self._run.name,
                folder=self._folder / saved.TRACER,
                scratch=self._scratch / "tracer",
                network=self._network,
                placeholders=shared,
            )
            stage.scratch.mkdir()
            setup.prepared.result()
            with setup.tracer.session(stage) as session:
                self._probe(session)
                opened = time.time_ns()
                exit_code = self._launch(session, shared)
                evidence = session.collect()
                self.window = (opened, time.time_ns())
                (self._folder / saved.EVIDENCE).write_bytes(msgspec.json.encode(evidence))
        return exit_code

    def without_keys(self, text: str) -> str:
        drawn = self._setup.drawn
        return text.replace(drawn.workload.key, "***").replace(drawn.bystander.key, "***")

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

    def _launch(self, session: Session, shared: Mapping[str, str]) -> int:
        run, drawn = self._run, self._setup.drawn
        with contextlib.ExitStack() as stack:

            def log(name: str) -> IO[bytes]:
                return stack.enter_context((self._folder / name).open("ab"))

            def start(client: Client, command: tuple[str, ...], stdout: int | IO[bytes], name: str) -> Tree:
                return stack.enter_context(
                    Tree(
                        command,
                        env=client.env,
                        cwd=client.work,
                        network=self._network,
                        stdout=stdout,
                        stderr=log(name),
                    )
                )

            def accompany(client: Client) -> None:
                self._await_companion(start(client, client.companion, subprocess.PIPE, _COMPANION_LOG))

            replaced = {**shared, **session.replacements}
            ours = Client(run, drawn.workload, self._scratch / "workload", replaced, self._bin_dirs)
            if ours.companion:
                accompany(ours)
            launched = time.monotonic()
            workload = stack.enter_context(
                session.launch(
                    ours.command,
                    env=ours.env,
                    cwd=ours.work,
                    stdout=log(saved.STDOUT),
                    stderr=log(saved.STDERR),
                )
            )
            bystander = None
            if self._setup.with_bystander:
                kind = as_plain_client(run) if run.bystander == "plain" else run
                other = Client(kind, drawn.bystander, self._scratch / "bystander", shared, self._bin_dirs)
                # The workload's companion may lead to the tracer, which the bystander must go around.
                if other.companion and session.replacements and other.companion != ours.companion:
                    accompany(other)
                bystander = start(other, other.command, log(_BYSTANDER_LOG), _BYSTANDER_LOG)
            return self._await(workload, bystander, launched)

    def _await_companion(self, companion: Tree) -> None:
        assert companion.stdout is not None
        output, first_line = os.dup(companion.stdout.fileno()), queue.SimpleQueue[bytes]()

        def copy_to_log() -> None:
            # To the end, or a companion that says much would block on a full pipe.
            with open(output, "rb") as said, (self._folder / _COMPANION_LOG).open("ab", 0) as log:
                log.write(line := said.readline())
                first_line.put(line)
                log.writelines(said)

        threading.Thread(target=copy_to_log, daemon=True).start()
        with contextlib.suppress(queue.Empty):
            if first_line.get(timeout=self._run.timeout_seconds):
                return
        raise TracerigError("the case's companion did not become ready:", self._tail(_COMPANION_LOG))

    def _await(self, workload: Tree, bystander: Tree | None, launched: float) -> int:
        run = self._run
        deadline = launched + run.timeout_seconds
        wait_any(filter(None, (workload, bystander)), run.timeout_seconds)
        bystander_should = 0 if run.bystander == "plain" else run.expect.exit_code
        if bystander and bystander.poll() not in (None, bystander_should):
            if not wait_any([workload], min(_ALONE_SECONDS, deadline - time.monotonic())):
                raise TracerigError(
                    f"the bystander exited {bystander.returncode}:", self._tail(_BYSTANDER_LOG)
                )
        elif not wait_any([workload], deadline - time.monotonic()):
            workload.stop(_STOP_SECONDS)
            raise _RunFailed(
                f"expected the workload to end within {run.timeout_seconds:g} s; it was still running, "
                f"and had said:\n{self._tail(saved.STDERR)}"
            )
        self.workload_seconds = time.monotonic() - launched
        if bystander and workload.wait() == run.expect.exit_code:
            wait_any([bystander], min(_ALONE_SECONDS, deadline - time.monotonic()))
        return workload.wait()

    def _tail(self, name: str) -> str:
        return tail((self._folder / name).read_bytes())
