"""One run under a tracer that a TOML file describes."""

import contextlib
import os
from collections.abc import Iterator, Mapping, Sequence
from pathlib import Path
from typing import IO

import msgspec

from tracerig.errors import InputError
from tracerig.formats import read_json
from tracerig.model.census import Launch
from tracerig.model.evidence import Evidence
from tracerig.model.template import expand
from tracerig.process import Network, Tree
from tracerig.tracers.commands import Commands
from tracerig.tracers.daemon import Daemon
from tracerig.tracers.genai import from_spans
from tracerig.tracers.interface import Probed, Session, Stage, TracerFault
from tracerig.tracers.loading import FREE_PORT, VAR, named
from tracerig.tracers.receiver import Receiver
from tracerig.tracers.rename import rename
from tracerig.tracers.spec import Spec


class _Plan(msgspec.Struct):
    library: str
    resolver: str


class _Plans(msgspec.Struct):
    plans: list[_Plan]


@contextlib.contextmanager
def open_session(spec: Spec, stage: Stage, placeholders: Mapping[str, str]) -> Iterator[Session]:
    """`placeholders` are those that are the same in every run."""
    with contextlib.ExitStack() as stack:
        known = {**placeholders, **stage.placeholders, **_of_the_run(stage)}
        receiver = None
        if spec.evidence.otlp:
            receiver = Receiver(stage.network.listen(), stage.folder / "otlp")
            stack.callback(receiver.close)
            known["otlp_endpoint"] = receiver.endpoint
        known |= _free_ports(named(spec, FREE_PORT), stage.network)
        session = _Session(spec, stage, known, receiver)
        if session.daemon:
            stack.callback(session.daemon.close)
        session.set_up()
        try:
            yield session
        except Exception:
            # A workload that fails or hangs because the daemon is gone is not the news.
            if session.daemon:
                session.daemon.require_alive()
            raise


def _of_the_run(stage: Stage) -> dict[str, str]:
    return {
        "dir": str(stage.folder),
        "scratch": str(stage.scratch),
        "case": stage.case,
        "run": stage.run,
        "scheme": stage.placeholders["base_url"].partition(":")[0],
    }


def _free_ports(names: set[str], network: Network) -> dict[str, str]:
    # All are held at once, so that they differ.
    with contextlib.ExitStack() as held:
        return {
            FREE_PORT + name: str(held.enter_context(network.listen()).getsockname()[1]) for name in names
        }


class _Session:
    def __init__(self, spec: Spec, stage: Stage, known: dict[str, str], receiver: Receiver | None) -> None:
        self._spec, self._stage, self._receiver = spec, stage, receiver
        own = spec.settings_for(stage.case, stage.run, stage.levels)
        known = known | {VAR + name: expand(value, known) for name, value in own.vars.items()}
        self._workload_env: dict[str, str] = {}
        self._setup, self._wrap = own.setup, own.wrap or ()
        self._commands = Commands(spec.name, known, own.env, stage.scratch, stage.network, stage.time_scale)
        self.replacements: Mapping[str, str] = expand(own.replace, known)
        self.daemon = spec.daemon and Daemon(spec.daemon, self._commands, stage.folder / "daemon.log")

    def set_up(self) -> None:
        own = (self._stage.folder.resolve(), self._stage.scratch.resolve())
        for target, text in self._spec.files.items():
            path = self._commands.path(target).resolve()
            if not any(map(path.is_relative_to, own)):
                raise InputError(
                    f"{self._spec.name} would write {path}.", "Keep it under ${dir} or ${scratch}."
                )
            path.parent.mkdir(parents=True, exist_ok=True)
            path.write_text(self._commands.fill(text), encoding="utf-8")
        if self._spec.python and self._spec.python.startup:
            (folder := self._stage.scratch / "startup").mkdir()
            (folder / "sitecustomize.py").write_text(self._commands.fill(self._spec.python.startup), "utf-8")
            paths = folder, self._commands.env.get("PYTHONPATH")
            self._workload_env = {"PYTHONPATH": os.pathsep.join(str(each) for each in paths if each)}
        if (node := self._spec.node) and node.startup:
            # A module finds packages only from where it lies.
            (folder := self._stage.scratch / "node").mkdir()
            (folder / "node_modules").symlink_to(
                self._commands.path(f"${{build.{node.project}}}/node_modules")
            )
            (module := folder / "startup.mjs").write_text(self._commands.fill(node.startup), "utf-8")
            options = f"--import={module.as_uri()} {self._commands.env.get('NODE_OPTIONS', '')}"
            self._workload_env["NODE_OPTIONS"] = options.strip()
        for command in self._setup:
            self._commands.output(command)
        if self.daemon and not self.daemon.attaches:
            self.daemon.start()

    def probe(self, binary: Path) -> Probed | None:
        if not self._spec.probe:
            return None
        done = self._commands.run(self._spec.probe, binary=str(binary))
        (self._stage.folder / "probes.json").write_bytes(done.stdout)
        try:
            plans = msgspec.json.decode(done.stdout, type=_Plans).plans
        except msgspec.DecodeError as error:
            raise TracerFault(
                f"{self._spec.name} printed no probe plans for {binary}:", done.complaint
            ) from error
        summary = ", ".join(f"{plan.library} by {plan.resolver}" for plan in plans)
        libraries = tuple(plan.library for plan in plans)
        return Probed(libraries, summary or "no probe points", self._spec.probe_must_find)

    def launch(
        self, argv: Sequence[str], *, env: Mapping[str, str], cwd: Path, stdout: IO[bytes], stderr: IO[bytes]
    ) -> Tree:
        with contextlib.ExitStack() as unless_launched:
            tree = Tree(
                [*self._commands.argv(self._wrap), *argv],
                env={**env, **self._commands.env, **self._workload_env},
                cwd=cwd,
                network=self._stage.network,
                stdout=stdout,
                stderr=stderr,
                hold=True,
            )
            unless_launched.enter_context(tree)
            if self.daemon and self.daemon.attaches:
                self.daemon.start(pid=str(tree.pid))
            if self._spec.attach:
                self._commands.output(self._spec.attach, pid=str(tree.pid))
            self._stage.on_hold(
                Launch(
                    pid=tree.pid,
                    command=tuple(argv),
                    wrapped=bool(self._wrap),
                    daemon_pid=self.daemon.pid if self.daemon else None,
                    helper_names=self._spec.helpers,
                )
            )
            tree.release()
            unless_launched.pop_all()
        return tree

    def collect(self) -> Evidence:
        source = self._spec.evidence
        if self.daemon:
            self.daemon.stop()
        if source.collect:
            self._commands.output(source.collect)
        otlp = self._receiver.traces() if self._receiver else None
        logs = self._receiver.logs() if self._receiver else None
        if source.rename:
            for export in otlp, logs:
                rename(export, source.renamed)
        if otlp and not source.file:
            return from_spans(otlp, logs)
        file = self._commands.path(source.file)
        try:
            evidence = read_json(file, Evidence, "See docs/tracers.md and docs/evidence.schema.json.")
        except InputError as error:
            what = "evidence in a form that tracerig does not read" if file.exists() else "no evidence"
            raise TracerFault(f"{self._spec.name} gave {what}: {error.cause}", error.next_step) from error
        return msgspec.structs.replace(evidence, otlp=otlp, otlp_logs=logs) if otlp else evidence
