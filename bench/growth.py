"""How time and memory grow with ten times the traffic. These runs are long, so each is made once."""

import contextlib
import threading
from collections.abc import Iterator
from pathlib import Path

import psutil

from bench.figure import Figure, ratio
from bench.rig import OURS, TRACERIG, Rig, client_case, seconds_of
from tracerig.model.case import Case
from tracerig.model.script import Script

_HALF_MEGABYTE = 500_000
_LIMITS = {"trace": 12, "trace, peak memory": 1.5, "check": 10, "show": 10, "export": 10}


def volume(rig: Rig) -> Iterator[Figure]:
    script = Script(reply_bytes=_HALF_MEGABYTE, deltas=64, http="1.1")
    flags = ["--pad", str(_HALF_MEGABYTE), "--calls"]
    yield from _grow(
        rig, {f"{size} MB": client_case("volume", script, *flags, str(size)) for size in (20, 200)}
    )


def calls(rig: Rig) -> Iterator[Figure]:
    script = Script(http="1.1")
    yield from _grow(
        rig, {f"{n:,} calls": client_case("calls", script, "--calls", str(n)) for n in (500, 5000)}
    )


def _grow(rig: Rig, cases: dict[str, Case]) -> Iterator[Figure]:
    measured = {size: _measure(rig, case) for size, case in cases.items()}
    small, large = cases
    for step, limit in _LIMITS.items():
        samples = {size: [steps[step]] for size, steps in measured.items()}
        yield Figure(
            work=f"{step}, {small} to {large}",
            samples=samples,
            unit="MB" if "memory" in step else "s",
            value=ratio(samples, large, small),
            meaning="x",
            at_most=limit,
        )


def _measure(rig: Rig, case: Case) -> dict[str, float]:
    with _peaks(f"--name {case.name} ") as peaks:
        sample = rig.run(case, OURS)
    trace, out = sample.folder / "tracer/trace.db", rig.scratch / "grown"
    return {
        "trace": sample.seconds,
        "trace, peak memory": max(peaks),
        "check": seconds_of([*TRACERIG, "check", "--recheck", sample.folder.parent, "--out", out]),
        "show": seconds_of([*TRACERIG, "show", "--json", trace]),
        "export": seconds_of([*TRACERIG, "export", "--content", trace]),
    }


@contextlib.contextmanager
def _peaks(words: str) -> Iterator[list[float]]:
    """The kernel's high-water mark of resident memory, read every 20 ms, of our descendant with `words`."""
    peaks: list[float] = []
    done = threading.Event()

    def watch() -> None:
        pid = None
        while not done.wait(0.02):
            with contextlib.suppress(OSError, psutil.Error):
                below = psutil.Process().children(recursive=True) if pid is None else []
                pid = next((each.pid for each in below if words in " ".join(each.cmdline())), pid)
                for line in Path(f"/proc/{pid}/status").read_text().splitlines():
                    if line.startswith("VmHWM:"):
                        peaks.append(int(line.split()[1]) * 1024)

    watcher = threading.Thread(target=watch)
    watcher.start()
    try:
        yield peaks
    finally:
        done.set()
        watcher.join()
