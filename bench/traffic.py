"""What traffic that is not a model's costs. CPU time is the whole command's, with the tracer's start."""

import contextlib
import functools
import json
import os
import random
import resource
import shlex
import subprocess
import sys
from collections.abc import Callable, Iterator, Sequence
from pathlib import Path

import trustme

from bench.figure import Figure, ratio
from bench.rig import HERE, OURS, TRACERIG, UNTRACED, Rig
from tracerig import Provider, open_trace
from tracerig.errors import TracerigError
from tracerig.model.script import Script
from tracerig.process import Tree

_PYTHON = (sys.executable, "-I", "-S")
_MB = 1_000_000
_BULK = {
    "rows": "JSON rows sent on a plain socket",
    "http": "a download over HTTP",
    "https": "one over HTTPS",
}
_ROW = '{"id": %d, "email": "u%x@example.test", "url": "https://example.test/o?n=%d", "total": %.2f}\n'
Client = Callable[[str, int], list[str]]


def kept(rig: Rig) -> Iterator[Figure]:
    with _server(rig) as client:
        for work, words in _BULK.items():
            samples = _compare(rig, client(work, 200 * _MB), "all", 200 * _MB)
            yield Figure(
                work=f"200 MB with all rows kept: {words}",
                samples=samples,
                unit="s",
                value=200 / sorted(samples[OURS])[rig.rounds // 2],
                meaning="MB a CPU-second",
                at_least=100,
            )


def counted(rig: Rig) -> Iterator[Figure]:
    works = [(work, 3000 * _MB, f"3 GB: {words}", 1.5) for work, words in _BULK.items()]
    with _server(rig) as client:
        for work, count, words, limit in (*works, ("trips", 20_000, "20,000 small round trips", 2)):
            samples = _compare(rig, client(work, count), "model", count)
            yield Figure(
                work=f"--keep model, {words}",
                samples=samples,
                unit="s",
                value=ratio(samples, OURS, UNTRACED),
                meaning="x untraced CPU",
                at_most=limit,
            )


def beside(rig: Rig) -> Iterator[Figure]:
    with _server(rig) as client, Provider(Script(deltas=20, delay_seconds=0.003, http="1.1")) as provider:
        call = [*_PYTHON, str(HERE / "client.py"), provider.tls_base_url, str(provider.ca_file), "beside"]
        # The transfer has no end, and is stopped once the call is done.
        bulk = shlex.join(client("rows", 10**12))
        script = f"exec 3< <(exec {bulk}); read -u 3; API_KEY=dummy {shlex.join(call)}; kill $!"

        def seconds(prefix: Sequence[str]) -> float:
            done = subprocess.run([*prefix, "bash", "-c", script], capture_output=True, check=True)
            return float(json.loads(done.stdout.splitlines()[-1])["call"])

        traced = [*TRACERIG, "trace", "-o", str(rig.scratch / "bulk.db"), "--expect-calls=1", "--"]
        samples = rig.interleave({UNTRACED: lambda: seconds([]), OURS: lambda: seconds(traced)})
    yield Figure(
        work="a model call while a sibling sends as fast as it can, with all rows kept",
        samples=samples,
        value=ratio(samples, OURS, UNTRACED),
        meaning="x untraced",
        at_most=1.2,
    )


def _compare(rig: Rig, command: list[str], keep: str, least_bytes: int) -> dict[str, list[float]]:
    path = rig.scratch / "bulk.db"

    def traced() -> float:
        spent = _cpu([*TRACERIG, "trace", "-o", str(path), "--keep", keep, "--", *command])
        with open_trace(path) as trace:
            seen = sum(stream.other_bytes for stream in trace.streams.values())
            if trace.health != "clean" or seen < 0.99 * least_bytes:
                raise TracerigError(
                    f"the trace of `{shlex.join(command)}` is {trace.health}, with {seen:,} bytes."
                )
        path.unlink()
        return spent

    return rig.interleave({UNTRACED: functools.partial(_cpu, command), OURS: traced})


def _cpu(command: list[str]) -> float:
    environment = {name: value for name, value in os.environ.items() if name != "PYTHONDONTWRITEBYTECODE"}
    before = sum(resource.getrusage(resource.RUSAGE_CHILDREN)[:2])
    subprocess.run(command, env=environment, capture_output=True, check=True)
    return float(sum(resource.getrusage(resource.RUSAGE_CHILDREN)[:2]) - before)


@contextlib.contextmanager
def _server(rig: Rig) -> Iterator[Client]:
    folder = rig.scratch / "bulk"
    if not folder.exists():
        _prepare(folder)
    program = [*_PYTHON, str(HERE / "bulk.py")]
    with Tree([*program, "serve", folder], stdout=subprocess.PIPE) as server:
        assert server.stdout
        port = server.stdout.readline().decode().strip()
        yield lambda work, count: [*program, work, str(folder), port, str(count)]


def _prepare(folder: Path) -> None:
    folder.mkdir()
    authority, draw = trustme.CA(), random.Random(0)
    authority.cert_pem.write_to_path(str(folder / "ca.pem"))
    authority.issue_cert("127.0.0.1").private_key_and_cert_chain_pem.write_to_path(str(folder / "cert.pem"))
    rows = (_ROW % (n, draw.getrandbits(40), draw.getrandbits(20), 999 * draw.random()) for n in range(10**6))
    (folder / "rows").write_text("".join(rows))
