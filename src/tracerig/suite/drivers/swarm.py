"""The swarm, through its command line: with the stub, or with a vendor's CLI offline and traced."""

import contextlib
import functools
import os
import select
import shlex
import shutil
import subprocess
import tempfile
from collections.abc import Callable, Iterable, Iterator, Mapping
from pathlib import Path

import msgspec
import psutil
from msgspec import Struct

from tracerig.agents.agent import Agent
from tracerig.agents.swarm import Swarm, TimedOut
from tracerig.agents.vendors import Endpoint, find_vendor
from tracerig.checks import Subject, judge
from tracerig.errors import TracerigError
from tracerig.model.evidence import Evidence
from tracerig.model.expect import Expect
from tracerig.model.ledger import Call, Connection, Ledger
from tracerig.model.result import DEFAULT_LEVELS, Check
from tracerig.model.script import Script
from tracerig.paths import cache_dir
from tracerig.process import OutOfTime, Tree, clean_environment, python_module, tail
from tracerig.provider import Provider
from tracerig.suite.draw import draw
from tracerig.suite.drivers import Context

_STUB = "swarm-stub"
_ID = "agent"
_COMMAND_SECONDS = 180.0
_TURN_SECONDS, _REAP_SECONDS = 150, 10
# How `tracerig swarm` exits when a turn, or an inbox, took too long.
_TOO_SLOW = (b"124", b"%d" % os.EX_TEMPFAIL)
# There is no bystander.
_LEVELS = [level for level in DEFAULT_LEVELS if level != "isolation"]
Step = Callable[[], str]


class Settings(Struct, frozen=True, forbid_unknown_fields=True):
    # Without one, the stub.
    vendor: str | None = None
    # For the child. A vendor's must let its shell tool run /usr/bin/printf.
    args: tuple[str, ...] = ()


def builds(settings: Settings) -> list[str]:
    return [find_vendor(settings.vendor).name if settings.vendor else _STUB]


def drive(settings: Settings, context: Context) -> Iterable[Check]:
    scenario = _with_vendor if settings.vendor else _with_stub
    with (
        tempfile.TemporaryDirectory(prefix="tracerig-") as scratch,
        scenario(settings, context, Path(scratch)) as steps,
    ):
        return list(_perform(steps))


class _Unmet(Exception):
    pass


def _expect(what: str, expected: object, seen: object) -> None:
    if seen != expected:
        raise _Unmet(f"expected {what} to be {expected!r}; saw {repr(seen)[:500]}")


def _perform(steps: Mapping[str, Step]) -> Iterator[Check]:
    failed = None
    for name, step in steps.items():
        try:
            if failed:
                raise _Unmet(f"not reached, because `{failed}` failed")
            yield Check(name=name, verdict="pass", detail=step())
        except _Unmet as unmet:
            failed = failed or name
            yield Check(name=name, verdict="fail", detail=str(unmet))


class _Terminal:
    """A shell that stays, as a person's does. Agents outlive each command, but not this tree."""

    def __init__(self, scratch: Path, env: Mapping[str, str], context: Context) -> None:
        self._scratch, self._keep, self._scale = scratch, context.folder, context.time_scale
        self.wait = ("--wait", "--timeout", f"{_TURN_SECONDS * self._scale:g}")
        self.work, self.swarm = scratch / "work", Swarm(scratch / "swarm")
        self.folder = self.swarm.root / "agents" / _ID
        self.work.mkdir()
        env = {**env, "TRACERIG_SWARM_ROOT": str(self.swarm.root), "TRACERIG_CACHE": str(cache_dir())}
        pipe = subprocess.PIPE
        self._shell = Tree(["sh"], env=env, cwd=self.work, network=context.network, stdin=pipe, stdout=pipe)

    def tracerig(self, *arguments: str) -> str:
        assert self._shell.stdin and self._shell.stdout  # noqa: PT018
        out, err = self._scratch / "stdout", self._scratch / "stderr"
        command = shlex.join([*python_module("tracerig"), *arguments])
        redirections = f"</dev/null >{shlex.quote(str(out))} 2>{shlex.quote(str(err))}"
        self._shell.stdin.write(f"{command} {redirections}; echo $?\n".encode())
        self._shell.stdin.flush()
        poll = select.poll()
        poll.register(self._shell.stdout, select.POLLIN)
        name, limit = f"`tracerig {' '.join(arguments[:2])}`", _COMMAND_SECONDS * self._scale
        if not poll.poll(limit * 1000):
            raise OutOfTime(f"{name} did not return within {limit:g} s.")
        status = self._shell.stdout.readline().strip()
        if status in _TOO_SLOW:
            raise OutOfTime(f"{name} ran out of time:", tail(err.read_bytes()))
        if status != b"0":
            ending = f"exited {status.decode()}" if status else "did not return"
            raise _Unmet(f"{name} {ending}: {tail(err.read_bytes())}")
        return out.read_text().removesuffix("\n")

    def said(self, kind: str) -> list[str]:
        return [
            event.text for event in self.swarm.events(_ID) if (event.source, event.type) == ("agent", kind)
        ]

    def expect_status(self, status: str, generation: int) -> None:
        info = self.swarm.info(_ID)
        _expect("the status and generation", (status, generation), (info.status, info.generation))

    def expect_nothing_left(self) -> None:
        shell = psutil.Process(self._shell.pid)
        keeper = shell.parent()
        assert keeper is not None
        others = [process for process in keeper.children(recursive=True) if process != shell]
        # A watcher's last act is to close its files, a moment before it is reaped.
        _, left = psutil.wait_procs(others, timeout=_REAP_SECONDS * self._scale)
        _expect("the processes left", [], [process.pid for process in left])
        _expect("the inbox's presence", False, (self.folder / "inbox").exists())

    def shut_down(self) -> str:
        self.tracerig("swarm", "send", _ID, "--shutdown")
        try:
            self.swarm.wait(_ID, timeout=_COMMAND_SECONDS * self._scale)
        except TimedOut as error:
            raise OutOfTime(error.cause) from error
        except TracerigError as error:
            raise _Unmet(error.cause) from error
        self.expect_status("done", 2)
        self.expect_nothing_left()
        _expect("the working directory's contents", [], [path.name for path in self.work.iterdir()])
        return "done, with no process left and nothing in the working directory"

    def stop(self) -> str:
        self.tracerig("swarm", "stop", _ID)
        self.expect_status("killed", 1)
        self.expect_nothing_left()
        return "killed, with no process and no inbox left"

    def files(self) -> list[Path]:
        return [path for path in self.folder.rglob("*") if path.is_file()]

    def close(self) -> None:
        self._shell.close()
        for path in self.files():
            if path.suffix != ".lock":
                shutil.copy(path, self._keep)


@contextlib.contextmanager
def _with_stub(settings: Settings, context: Context, scratch: Path) -> Iterator[dict[str, Step]]:
    asked: list[str] = []

    def echo(text: str, generation: int, *command: str) -> str:
        asked.append(text)
        _expect("the reply", f"echo: {text}", terminal.tracerig("swarm", *command))
        _expect("the logged replies", [f"echo: {each}" for each in asked], terminal.said("assistant_message"))
        terminal.expect_status("running", generation)
        return f"logged {f'echo: {text}'!r}, and each earlier echo once"

    def send(text: str, generation: int) -> str:
        return echo(text, generation, "send", _ID, text, *terminal.wait)

    def resume() -> str:
        terminal.tracerig("swarm", "resume", _ID)
        return send("after the resume", 2)

    env = clean_environment(scratch / "home")
    with contextlib.closing(_Terminal(scratch, env, context)) as terminal:
        spawn = ("spawn", "--name", _ID, "--exe", str(context.artifacts[_STUB].path), *terminal.wait)
        yield {
            "spawn": lambda: echo("first task", 1, *spawn, "first task", "--", *settings.args),
            "follow-up": lambda: send("a follow-up", 1),
            "lines": lambda: send('two\nlines, "quoted", Привет', 1),
            "stop": terminal.stop,
            "resume": resume,
            "shutdown": terminal.shut_down,
        }


@contextlib.contextmanager
def _with_vendor(settings: Settings, context: Context, scratch: Path) -> Iterator[dict[str, Step]]:
    context.require_tracer()
    vendor, network = find_vendor(settings.vendor or ""), context.network
    artifact, drawn = context.artifacts[vendor.name], draw(context.seed, "swarm", vendor.name)
    own = drawn.workload
    # Only the history holds the marker after the first turn, and the provider answers only from that.
    script = Script(
        seed=drawn.provider_seed,
        echo=own.marker,
        commands=(f"/usr/bin/printf 'ran-%s' {own.tool_marker}",),
    )
    with Provider(script, context.folder, network=network, time_scale=context.time_scale) as provider:
        endpoint = Endpoint(provider.tls_base_url, own.key, provider.ca_file)
        agent = Agent.offline(
            vendor,
            artifact.path,
            endpoint,
            home=scratch / "home",
            network=network,
            bin_dirs=artifact.bin_dirs,
        )
        program = ("--agent", vendor.name, "--exe", str(artifact.path))
        passed = ("--", *vendor.offline(endpoint).args, *settings.args)
        with contextlib.closing(_Terminal(scratch, agent.env, context)) as terminal:
            talk = _Conversation(terminal, provider, own.key, own.marker, f"ran-{own.tool_marker}")
            yield {
                "spawn": lambda: talk.spawn(program, passed),
                "follow-up": lambda: talk.send(1),
                "stop": terminal.stop,
                "resume": talk.resume,
                "shutdown": terminal.shut_down,
                "history": talk.history,
                "trace": talk.traces,
            }


class _Conversation:
    """Three turns, each with a tag by which the ledger's calls are told apart."""

    _TAGS = ("swarm-turn-one", "swarm-turn-two", "swarm-turn-three")

    def __init__(self, terminal: _Terminal, provider: Provider, key: str, marker: str, result: str) -> None:
        self._terminal, self._provider = terminal, provider
        self._key, self._marker, self._result = key, marker, result

    def spawn(self, program: tuple[str, ...], passed: tuple[str, ...]) -> str:
        task = f"{self._TAGS[0]}: remember {self._marker}, and say it."
        command = ("spawn", "--name", _ID, "--trace", *program, *self._terminal.wait, task, *passed)
        _expect("the reply", self._marker, self._terminal.tracerig("swarm", *command))
        results = self._terminal.said("tool_result")
        _expect(
            f"whether {results} holds the tool's result", True, any(self._result in each for each in results)
        )
        return "the log has the tool's result and the marker"

    def send(self, turn: int) -> str:
        text = f"{self._TAGS[turn]}:\nwhat were you to remember?"
        _expect(
            "the reply",
            self._marker,
            self._terminal.tracerig("swarm", "send", _ID, text, *self._terminal.wait),
        )
        return "it recalled the marker"

    def resume(self) -> str:
        self._terminal.tracerig("swarm", "resume", _ID)
        return self.send(2)

    def history(self) -> str:
        for turn, ledger in enumerate(self._ledgers):
            _expect(f"whether turn {turn + 1} made a call", True, bool(ledger.calls))
            messages = ledger.calls[-1].messages
            asked = [sum(each.role == "user" and tag in each.text for each in messages) for tag in self._TAGS]
            once = [int(index <= turn) for index in range(len(self._TAGS))]
            _expect(f"the count of each prompt in turn {turn + 1}", once, asked)
            answers = sum(each.role != "user" and each.text.strip() == self._marker for each in messages)
            _expect(f"the earlier answers in turn {turn + 1}", turn, answers)
        return "each request holds every earlier prompt and answer once"

    def traces(self) -> str:
        terminal = self._terminal
        traces = terminal.swarm.info(_ID).traces
        _expect("the count of traces", len(self._TAGS), len(traces))
        files = {path.name: path for path in terminal.files()}
        for turn, (trace, ledger) in enumerate(zip(traces, self._ledgers, strict=True)):
            exported = terminal.work.parent / "evidence.json"
            terminal.tracerig("export", trace, "--format", "evidence", "-o", str(exported))
            subject = Subject(
                ledger=ledger,
                evidence=msgspec.json.decode(exported.read_bytes(), type=Evidence),
                expect=Expect(tls=True, tool_result=self._result),
                key=self._key,
                marker=self._marker,
                stdout=terminal.said("assistant_message")[-1].encode(),
                files=files,
            )
            for check in judge(subject, _LEVELS):
                if check.verdict != "pass":
                    raise _Unmet(f"turn {turn + 1}, {check.name}: {check.detail}")
        calls = sum(len(ledger.calls) for ledger in self._ledgers)
        return f"{len(traces)} traces match the ledger's {calls} calls on {', '.join(_LEVELS)}"

    @functools.cached_property
    def _ledgers(self) -> list[Ledger]:
        """One for each turn. A connection with no call goes with the next that has one."""
        turns: list[list[Connection]] = [[] for _ in self._TAGS]
        turn = len(turns) - 1
        for connection in reversed(self._provider.ledger().connections):
            turn = max(map(self._turn_of, Ledger((connection,)).calls), default=turn)
            turns[turn].insert(0, connection)
        return [Ledger(tuple(connections)) for connections in turns]

    def _turn_of(self, call: Call) -> int:
        said = "".join(message.text for message in call.messages)
        return max((turn for turn, tag in enumerate(self._TAGS) if tag in said), default=0)
