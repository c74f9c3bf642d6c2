"""`tracerig run --trace` on ACP agents, offline, held against the provider's ledger."""

import contextlib
import json
import subprocess
import tempfile
from collections.abc import Iterator
from pathlib import Path
from typing import Annotated

import msgspec
from msgspec import Meta, Struct

from tracerig.agents.agent import Agent
from tracerig.agents.vendors import Endpoint, find_vendor
from tracerig.checks import Subject, judge
from tracerig.model.evidence import Evidence
from tracerig.model.expect import Expect
from tracerig.model.ledger import Ledger
from tracerig.model.result import DEFAULT_LEVELS, Check
from tracerig.model.script import Count, Script
from tracerig.paths import cache_dir
from tracerig.process import Completed, OutOfTime, complete, python_module, tail
from tracerig.provider.launch import Provider
from tracerig.suite.draw import Draw, draw
from tracerig.suite.drivers import Context

_TRACERIG = python_module("tracerig")
# Past the task's own deadline, the command itself has hung.
_SLACK_SECONDS = 60
_TIMED_OUT = 124
# Isolation needs a bystander, and the cases of each vendor have one.
_LEVELS = tuple(level for level in DEFAULT_LEVELS if level != "isolation")


class AcpAgent(Struct, frozen=True, forbid_unknown_fields=True):
    recipe: str
    # Whose offline settings it takes.
    vendor: str
    # For `tracerig run`, such as `--agent-args`.
    flags: tuple[str, ...] = ()
    env: dict[str, str] = {}
    # Whether the provider has it run a shell command.
    tool: bool = True
    # It also talks plain HTTP to a server inside itself, of which the ledger can know nothing.
    own_server: bool = False
    # Texts that mark a request whose reply it may never read.
    side_calls: tuple[Annotated[str, Meta(min_length=1)], ...] = ()


class Settings(Struct, frozen=True, forbid_unknown_fields=True):
    agents: Annotated[tuple[AcpAgent, ...], Meta(min_length=1)]
    provider: Script = Script()
    timeout_seconds: Count = 240


def builds(settings: Settings) -> list[str]:
    return [agent.recipe for agent in settings.agents]


def drive(settings: Settings, context: Context) -> Iterator[Check]:
    context.require_tracer()
    for agent in settings.agents:
        context.progress(f"running a task on {agent.recipe}")
        trial = _Trial(agent, settings, context)
        done, ledger = trial.run()
        for check in (trial.result(done, ledger), trial.prompt(ledger), trial.trace(done, ledger)):
            yield msgspec.structs.replace(check, name=f"{agent.recipe}-{check.name}")


class _Trial:
    """One task on one agent."""

    def __init__(self, agent: AcpAgent, settings: Settings, context: Context) -> None:
        self._agent, self._settings, self._artifact = agent, settings, context.artifacts[agent.recipe]
        self._folder = (context.folder / agent.recipe).absolute()
        self._drawn: Draw = draw(context.seed, "acp", agent.recipe)
        self._who, self._network = self._drawn.workload, context.network
        self._scale = context.time_scale
        self._persona, self._team = (
            f"Your name is {self._who.marker}-a.",
            f"Your team is {self._who.marker}-b.",
        )
        self._command = f"/usr/bin/printf 'ran-%s' {self._who.tool_marker}"
        self._prompt = (
            f'Run `{self._command}`,\nthen answer "完成" in one line. This task is {self._who.marker}.'
        )
        self._output, self._trace = self._folder / "output.txt", self._folder / "trace.db"

    def run(self) -> tuple[Completed, Ledger]:
        commands = (self._command,) if self._agent.tool else ()
        script = msgspec.structs.replace(
            self._settings.provider, seed=self._drawn.provider_seed, commands=commands
        )
        with contextlib.ExitStack() as stack:
            scratch = Path(stack.enter_context(tempfile.TemporaryDirectory(prefix="tracerig-acp-")))
            network = self._network
            provider = stack.enter_context(
                Provider(script, self._folder, network=network, time_scale=self._scale)
            )
            offline = Agent.offline(
                find_vendor(self._agent.vendor),
                self._artifact.path,
                Endpoint(provider.tls_base_url, self._who.key, provider.ca_file),
                home=scratch / "home",
                network=network,
                bin_dirs=self._artifact.bin_dirs,
            )
            env = {**offline.env, "TRACERIG_CACHE": str(cache_dir()), **self._agent.env}
            (work := scratch / "work").mkdir()
            timeout = (self._settings.timeout_seconds + _SLACK_SECONDS) * self._scale
            try:
                done = complete(self._argv(), timeout=timeout, env=env, cwd=work, network=network)
            except subprocess.TimeoutExpired as error:
                raise OutOfTime(f"`tracerig run` did not end within {timeout:g} s.") from error
            (self._folder / "stdout.log").write_bytes(done.stdout)
            (self._folder / "stderr.log").write_bytes(self._masked(done.stderr))
            if done.returncode == _TIMED_OUT:
                raise OutOfTime(f"the task on {self._agent.recipe} passed its deadline.")
            return done, provider.ledger()

    def result(self, done: Completed, ledger: Ledger) -> Check:
        """The line and the exit code say completed, and the ledger bears that out."""
        refused = [
            f"{each.method} {each.path} got {each.status}"
            for each in ledger.exchanges
            if each.calls and each.status != 200
        ]
        wanted = {"version": 1, "taskId": self._who.marker, "status": "completed", "stopReason": "end_turn"}
        text = self._text().decode()
        replies = [call.reply.text for call in ledger.calls if call.reply.text.strip()]
        problems = [f"the provider refused a call: {refused[0]}"] if refused else []
        if done.returncode != 0 or _record(done.stdout) != wanted:
            said = tail(self._masked(done.stderr), 3)
            problems.append(f"it exited with {done.returncode} and printed {tail(done.stdout)} ({said})")
        elif not text.strip():
            problems.append("the turn ended with end_turn and no text")
        elif not any(reply.strip() in text for reply in replies):
            problems.append(f"--output holds no reply of the provider's, but {text[:200]!r}")
        if problems:
            return Check(name="result", verdict="fail", detail="; ".join(problems))
        return Check(
            name="result", verdict="pass", detail="completed, and --output holds the provider's reply"
        )

    def prompt(self, ledger: Ledger) -> Check:
        """One request has the prompt to the letter, and all the standing instructions."""
        parts = (self._prompt, "<base>", "## Task Session", self._persona, self._team)
        sent = ["\n".join(message.text for message in call.messages) for call in ledger.calls]
        missing = min(([part for part in parts if part not in text] for text in sent), key=len, default=parts)
        if missing:
            detail = (
                f"none of {len(sent)} requests holds all that was given; the nearest lacks {missing[0]!r}"
            )
            return Check(name="prompt", verdict="fail", detail=detail)
        return Check(
            name="prompt", verdict="pass", detail="the prompt and its instructions reached the model"
        )

    def trace(self, done: Completed, ledger: Ledger) -> Check:
        evidence = self._folder / "evidence.json"
        export = complete(
            [*_TRACERIG, "export", self._trace, "--format=evidence", f"--output={evidence}"],
            timeout=_SLACK_SECONDS * self._scale,
        )
        if export.returncode != 0:
            return Check(name="trace", verdict="fail", detail=f"there is no trace: {export.complaint}")
        ran = f"ran-{self._who.tool_marker}" if self._agent.tool else None
        subject = Subject(
            ledger=ledger,
            evidence=msgspec.json.decode(evidence.read_bytes(), type=Evidence),
            expect=Expect(
                tls=True,
                prints_reply=False,
                tool_result=ran,
                other_peers=self._agent.own_server,
                side_calls=self._agent.side_calls,
            ),
            key=self._who.key,
            marker=self._who.marker,
            exit_code=done.returncode,
            files={self._trace.name: self._trace, evidence.name: evidence, "stdout": done.stdout},
        )
        checks = {check.name: check for check in judge(subject, _LEVELS)}
        for check in checks.values():
            if check.verdict != "pass":
                return msgspec.structs.replace(check, name="trace", detail=f"{check.name}: {check.detail}")
        detail = f"the ledger's {len(ledger.calls)} call(s) hold at {', '.join(checks)}"
        return Check(name="trace", verdict="pass", detail=detail)

    def _argv(self) -> list[str]:
        task = self._folder / "task.json"
        duration = round(self._settings.timeout_seconds * self._scale * 1000)
        fields = {"version": 1, "taskId": self._who.marker, "prompt": self._prompt, "maxDurationMs": duration}
        task.write_text(json.dumps(fields))
        flags = {
            "agent-command": self._artifact.path,
            "task": task,
            "system-prompt": self._persona,
            "team-instructions": self._team,
            "output": self._output,
            "trace": self._trace,
        }
        return [
            *_TRACERIG,
            "run",
            *(f"--{name}={value}" for name, value in flags.items()),
            *self._agent.flags,
        ]

    def _text(self) -> bytes:
        return self._masked(self._output.read_bytes()) if self._output.exists() else b""

    def _masked(self, output: bytes) -> bytes:
        return output.replace(self._who.key.encode(), b"***")


def _record(stdout: bytes) -> object:
    """The result, if standard output is exactly one line of JSON."""
    with contextlib.suppress(ValueError):
        if stdout.count(b"\n") == 1:
            return json.loads(stdout)
    return None
