"""What tracing costs the traced program."""

import os
import tempfile
import time
from collections.abc import Iterator
from functools import partial
from pathlib import Path

from msgspec.structs import replace

from bench.figure import Figure, ratio
from bench.rig import (
    FILTERED,
    LIBRARY,
    OURS,
    PROXY,
    READS,
    STRACE,
    TAP,
    TRACERIG,
    UNTRACED,
    Rig,
    Sample,
    client_case,
    seconds_of,
)
from tracerig.errors import TracerigError
from tracerig.model.ledger import read_ledger
from tracerig.model.script import Script
from tracerig.process import Network
from tracerig.suite import find_cases
from tracerig.tracers import Stage, load_tracer

_EVENTS = 10_000
BURST = client_case("burst", Script(deltas=_EVENTS, http="1.1"))


def claude(rig: Rig) -> Iterator[Figure]:
    (case,) = find_cases(["claude-code"])
    run = next(run for run in case.runs if run.tls)
    paced = replace(run, probe=None, provider=replace(run.provider, deltas=240, delay_seconds=0.02))
    samples = rig.compare(replace(case, runs=(paced,)), lambda sample: sample.seconds, TAP)
    yield Figure(
        work="a Claude Code turn with a tool call and 5 s of paced streaming, whole command",
        samples=samples,
        value=ratio(samples, OURS, UNTRACED),
        meaning="x untraced",
        at_most=1.03,
    )


def sdk(rig: Rig) -> Iterator[Figure]:
    """The one client that every contender can trace."""
    (case,) = find_cases(["sdk-stream"])
    run = next(run for run in case.runs if run.name == "openai-chat")
    for work, deltas, delay in (
        ("5 s of paced streaming", 240, 0.02),
        ("a burst of 10,000 events", _EVENTS, 0),
    ):
        script = replace(run.provider, deltas=deltas, delay_seconds=delay)
        runs = (replace(run, probe=None, provider=script),)
        samples = rig.compare(replace(case, runs=runs), lambda sample: sample.seconds, TAP, LIBRARY)
        yield Figure(
            work=f"the OpenAI SDK with {work}, whole command",
            samples=samples,
            value=ratio(samples, OURS, UNTRACED),
            meaning="x untraced",
        )


def latency(rig: Rig) -> Iterator[Figure]:
    case = client_case("latency", Script(deltas=500, delay_seconds=0.002, timestamps=True, http="1.1"))
    samples = rig.compare(case, lambda sample: sample.timed("latency"))
    yield Figure(
        work="latency added to an SSE event, 500 of them 2 ms apart",
        samples=samples,
        unit="us",
        value=ratio(samples, OURS, PROXY, less=UNTRACED),
        meaning="x what mitmproxy adds",
        at_most=0.5,
    )


def burst(rig: Rig) -> Iterator[Figure]:
    both = rig.compare(BURST, lambda sample: (sample.timed("stream"), sample.seconds))
    samples, whole = ({name: [run[part] for run in runs] for name, runs in both.items()} for part in (0, 1))
    yield Figure(
        work="a burst of 10,000 SSE events over TLS",
        samples=samples,
        value=ratio(samples, OURS, PROXY),
        meaning="x mitmproxy's time",
        at_most=0.75,
    )
    # The client does not wait for tracerig to decode and store what it has read. The user does.
    yield Figure(
        work="the same, whole command: with tracerig's start and finish, without the proxy's",
        samples=whole,
        value=ratio(whole, OURS, PROXY),
        meaning="x mitmproxy's time",
        at_most=1,
    )


def runtimes(rig: Rig) -> Iterator[Figure]:
    """The burst again, in clients whose reads the engine takes in other ways."""
    for name, streaming in (("node-fetch", None), ("go-net-http", "library-h1"), ("rustls-reqwest", "h1")):
        (case,) = find_cases([name])
        run = next(run for run in case.runs if streaming in (None, run.name))
        run = replace(run, probe=None, provider=replace(run.provider, deltas=_EVENTS))
        samples = rig.compare(replace(case, runs=(run,)), _seconds_of_burst)
        yield Figure(
            work=f"a burst of 10,000 SSE events in {case.name}, whole command",
            samples=samples,
            value=ratio(samples, OURS, PROXY),
            meaning="x mitmproxy's time",
            at_most=1,
        )


def _seconds_of_burst(sample: Sample) -> float:
    connections = read_ledger(sample.folder / "ledger.jsonl").connections
    if sum(each.inbound.data.count(b"data: ") for each in connections) < _EVENTS:
        raise TracerigError(f"the client in {sample.folder} was sent no burst.", "Choose a run that streams.")
    return sample.seconds


def files(rig: Rig) -> Iterator[Figure]:
    folder = rig.scratch / "files"
    folder.mkdir()
    for number in range(20_000):
        (folder / str(number)).write_bytes(os.urandom(5750))
    os.sync()
    case = client_case("files", Script(http="1.1"), "--files", str(folder))
    samples = rig.compare(case, lambda sample: sample.timed("files"), FILTERED, READS, STRACE)
    yield Figure(
        work="reading 20,000 files (115 MB), the median of five passes",
        samples=samples,
        value=ratio(samples, OURS, UNTRACED),
        meaning="x untraced",
        at_most=1.06,
    )
    yield Figure(
        work="the same",
        samples={},
        value=ratio(samples, OURS, FILTERED),
        meaning="x under a seccomp filter that allows everything",
    )
    yield Figure(
        work="the same with --files all",
        samples={},
        value=ratio(samples, READS, STRACE),
        meaning="x under strace -f --seccomp-bpf",
        at_most=1,
    )


def startup(rig: Rig) -> Iterator[Figure]:
    def until_listening(name: str) -> float:
        proxy = load_tracer(name)
        proxy.prepare(print)
        nowhere = {
            "base_url": "https://127.0.0.1:1",
            "second_url": "https://127.0.0.1:1",
            "proxy_url": "http://127.0.0.1:1",
            "ca_file": os.devnull,
        }
        with tempfile.TemporaryDirectory() as folder, Network() as network:
            # One scratch folder for every start, so that mitmproxy makes its CA only while warming up.
            stage = Stage(
                case="startup",
                run="main",
                folder=Path(folder),
                scratch=home,
                network=network,
                placeholders=nowhere,
            )
            began = time.perf_counter()
            with proxy.session(stage):
                return time.perf_counter() - began

    home = rig.scratch / "startup"
    home.mkdir()
    trace = [*TRACERIG, "trace", "-o", str(home / "t.db"), "--", "true"]
    # A proxy runs in a clean environment, and so caches its bytecode while warming up.
    environment = {name: value for name, value in os.environ.items() if name != "PYTHONDONTWRITEBYTECODE"}
    proxies = {name: partial(until_listening, name) for name in (PROXY, TAP)}
    samples = rig.interleave({OURS: lambda: seconds_of(trace, environment)} | proxies)
    yield Figure(
        work="start-up: all of `tracerig trace -- true`, and each proxy until it listens",
        samples=samples,
        value=ratio(samples, OURS, PROXY),
        meaning="x mitmdump's",
        at_most=0.3,
    )
