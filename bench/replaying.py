"""What a replay takes."""

import os
import statistics
from collections.abc import Iterator

from bench.figure import Figure
from bench.rig import OURS, TRACERIG, UNTRACED, Rig, client_case, seconds_of
from tracerig import open_trace
from tracerig.model.script import Script

_CALLS = 300


def replay(rig: Rig) -> Iterator[Figure]:
    yield _figure(rig, f"replaying {_CALLS} short calls")
    yield _figure(rig, f"replaying {_CALLS} turns that grow to 1 MB", "--grow", "1000000")


def _figure(rig: Rig, work: str, *flags: str) -> Figure:
    case = client_case("replay", Script(http="1.1"), "--calls", str(_CALLS), *flags)
    file = rig.run(case, OURS).folder / "tracer/trace.db"
    with open_trace(file) as trace:
        words = list(trace.run.command)
    # The client takes its CA as an argument, and the replay names its own in a variable.
    script = 'exec "$1" "$2" "$3" "$4" "$5" "$SSL_CERT_FILE" "${@:7}"'
    argv = [*TRACERIG, "replay", str(file), "--strict", "--", "bash", "-c", script, "client", *words]
    samples = rig.interleave(
        {
            UNTRACED: lambda: rig.run(case, UNTRACED).seconds,
            "replay": lambda: seconds_of(argv, {**os.environ, "API_KEY": "dummy"}),
        }
    )
    added = statistics.median(samples["replay"]) - statistics.median(samples[UNTRACED])
    return Figure(
        work=f"{work}, whole command, beside the client with the local provider",
        samples=samples,
        value=added * 1000 / _CALLS,
        meaning="ms more a call",
        at_most=5,
    )
