"""The speed of the parts: the decoder, the probe finder and the suite."""

import json
import os
import statistics
import subprocess
import sys
import tempfile
import time
from collections.abc import Callable, Iterator

import h11
import httpx2
import openai

from bench.figure import Figure, ratio
from bench.overhead import BURST
from bench.rig import OURS, TRACERIG, UNTRACED, Rig, seconds_of
from tracerig.errors import TracerigError
from tracerig.model.ledger import read_ledger
from tracerig.recorder.decode import CallEnded, Decoder
from tracerig.report import read_results
from tracerig.toolchains import build, recipes

_READ = 16384
_TIME_PLANS = """
import sys, time
from tracerig.recorder.probes import plans_for
began = time.perf_counter()
assert plans_for(sys.argv[1])
print(time.perf_counter() - began)
"""


def decode(rig: Rig) -> Iterator[Figure]:
    ledger = read_ledger(rig.run(BURST, UNTRACED).folder / "ledger.jsonl")
    (connection,), (call,) = ledger.connections, ledger.calls
    # The SDK is spared the HTTP framing, which the decoder has to take off.
    wire, body = _reads(connection.inbound.data), _reads(_body_of(connection.inbound.data))

    def ours() -> str:
        decoder = Decoder()
        decoder.feed("outbound", connection.outbound.data, 0)
        events = [event for piece in wire for event in decoder.feed("inbound", piece, 0)]
        return "".join(event.reply.text for event in events if isinstance(event, CallEnded))

    replay = httpx2.MockTransport(lambda _: httpx2.Response(200, content=iter(body)))
    client = openai.OpenAI(
        api_key="none", base_url="http://127.0.0.1:1", http_client=httpx2.Client(transport=replay)
    )

    def sdk() -> str:
        chunks = client.chat.completions.create(model=call.model, messages=[], stream=True)
        return "".join(chunk.choices[0].delta.content or "" for chunk in chunks)

    def timed(read: Callable[[], str]) -> float:
        began = time.perf_counter()
        if read() != call.reply.text:
            raise TracerigError(f"{read.__name__} misread the stream.")
        return time.perf_counter() - began

    samples = rig.interleave({OURS: lambda: timed(ours), "openai SDK": lambda: timed(sdk)})
    yield Figure(
        work="decoding a recorded stream of 10,000 events",
        samples=samples,
        value=ratio(samples, "openai SDK", OURS),
        meaning="x the SDK's rate",
        at_least=3,
    )


def _reads(data: bytes) -> list[bytes]:
    return [data[start : start + _READ] for start in range(0, len(data), _READ)]


def _body_of(response: bytes) -> bytes:
    client = h11.Connection(h11.CLIENT)
    client.send(h11.Request(method="GET", target="/", headers=[("Host", "recorded")]))
    client.receive_data(response)
    events = iter(client.next_event, h11.EndOfMessage())
    return b"".join(event.data for event in events if isinstance(event, h11.Data))


def probes(rig: Rig) -> Iterator[Figure]:
    for vendor in ("claude", "codex"):
        launcher = build(recipes()[vendor], progress=print).path
        found = subprocess.check_output([*TRACERIG, "probes", "--json", launcher])
        binary = max((plan["path"] for plan in json.loads(found)["plans"]), key=os.path.getsize)
        cold, cached = zip(*(_cold_then_cached(binary) for _ in range(rig.rounds)), strict=True)
        work = f"the probe plan for {vendor}, {os.path.getsize(binary) / 1e6:.0f} MB"
        yield Figure(
            work=f"{work}, cold", samples={OURS: cold}, value=statistics.median(cold), meaning="s", at_most=2
        )
        yield Figure(
            work=f"{work}, cached",
            samples={OURS: cached},
            value=statistics.median(cached) * 1e3,
            meaning="ms",
            at_most=20,
        )


def _cold_then_cached(binary: str) -> list[float]:
    with tempfile.TemporaryDirectory() as cache:
        argv, env = [sys.executable, "-c", _TIME_PLANS, binary], os.environ | {"TRACERIG_CACHE": cache}
        return [float(subprocess.check_output(argv, env=env)) for _ in range(2)]


def suite(rig: Rig) -> Iterator[Figure]:
    out = rig.scratch / "suite"

    def added() -> float:
        whole = seconds_of([*TRACERIG, "check", "node-fetch", "--out", out])
        return whole - sum(
            run.workload_seconds for result in read_results(out).results for run in result.runs
        )

    samples = rig.interleave({OURS: added})
    yield Figure(
        work="what the suite adds to a warm case: all of `tracerig check node-fetch`, less the workload",
        samples=samples,
        value=statistics.median(samples[OURS]),
        meaning="s",
        at_most=1,
    )


def jobs(rig: Rig) -> Iterator[Figure]:
    cases = [
        "go-net-http",
        "gnutls-nss-llm",
        "hard-keep-alive",
        "hard-grandchild",
        "hard-dlopen",
        "node-fetch",
    ]
    cores = min(len(os.sched_getaffinity(0)), len(cases))

    def with_jobs(count: int) -> Callable[[], float]:
        return lambda: seconds_of(
            [*TRACERIG, "check", *cases, f"--jobs={count}", "--out", rig.scratch / "jobs"]
        )

    samples = rig.interleave({"--jobs 1": with_jobs(1), f"--jobs {cores}": with_jobs(cores)})
    yield Figure(
        work=f"{len(cases)} cases on {cores} cores",
        samples=samples,
        unit="s",
        value=ratio(samples, "--jobs 1", f"--jobs {cores}"),
        meaning="x as fast",
    )


def column(rig: Rig) -> Iterator[Figure]:
    """Once only, since it takes minutes. The cases before it fill the cache."""
    check = [*TRACERIG, "check", "--tracer=otel", f"--out={rig.scratch}/column"]
    seconds_of([*check, "sdk-whole", "openai-python", "agentscope-openai"])
    seconds = seconds_of([*check, "--jobs=2"])
    yield Figure(
        work="a library's whole column, two cases at a time",
        samples={"otel": [seconds]},
        unit="s",
        value=seconds / 60,
        meaning="minutes",
        at_most=5,
    )
