"""How time and memory grow with ten times the traffic. These runs are long, so each is made once."""

import contextlib
import threading
from collections.abc import Iterator
from pathlib import Path

import psutil

from bench.figure import Figure, ratio
from bench.rig import OTHER, OURS, TRACERIG, Rig, client_case, seconds_of
from tracerig.model.case import Case
from tracerig.model.ledger import read_ledger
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


def conversation(rig: Rig) -> Iterator[Figure]:
    """An agent sends all that was said with every call."""
    spent, seconds = {}, {}
    for contender, turns in ((OURS, 30), *((each, 300) for each in rig.contenders if each in (OTHER, OURS))):
        case = client_case("conversation", Script(http="1.1"), "--grow", "1000000", "--calls", str(turns))
        with _usage(case) as spent[contender]:
            sample = rig.run(case, contender)
        if contender == OURS:
            seconds[f"{turns} turns"], folder = [sample.seconds], sample.folder
    work, trace, page = "300 turns that grow to 1 MB", folder / "tracer/trace.db", rig.scratch / "page.html"
    seconds_of([*TRACERIG, "view", trace, "-o", page])
    sent = sum(len(each.outbound.data) for each in read_ledger(folder / "ledger.jsonl").connections)
    sizes = {"requests": [sent], "trace": [trace.stat().st_size], "page": [page.stat().st_size]}
    on_disk, growth = ratio(sizes, "trace", "requests"), ratio(seconds, "300 turns", "30 turns")
    yield Figure(work=work, samples=sizes, unit="MB", value=on_disk, meaning="x the requests", at_most=0.1)
    yield Figure(work="their page", samples={}, value=page.stat().st_size / 1e6, meaning="MB", at_most=10)
    yield Figure(work="30 turns to 300", samples=seconds, unit="s", value=growth, meaning="x", at_most=12)
    for what, unit in (("CPU", "s"), ("peak memory", "MB")) if OTHER in spent else ():
        samples = {name: [each[what]] for name, each in spent.items()}
        value = ratio(samples, OURS, OTHER)
        yield Figure(
            work=f"the tracer's {what}", samples=samples, unit=unit, value=value, meaning="x", at_most=1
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
    with _usage(case) as usage:
        sample = rig.run(case, OURS)
    trace, out = sample.folder / "tracer/trace.db", rig.scratch / "grown"
    return {
        "trace": sample.seconds,
        "trace, peak memory": usage["peak memory"],
        "check": seconds_of([*TRACERIG, "check", "--recheck", sample.folder.parent, "--out", out]),
        "show": seconds_of([*TRACERIG, "show", "--json", trace]),
        "export": seconds_of([*TRACERIG, "export", "--content", trace]),
    }


@contextlib.contextmanager
def _usage(case: Case) -> Iterator[dict[str, float]]:
    """The tracer's own CPU time and the kernel's high-water mark of its memory, read every 20 ms."""
    words = f"--name {case.name} "
    usage: dict[str, float] = {}
    done = threading.Event()

    def watch() -> None:
        pid = None
        while not done.wait(0.02):
            with contextlib.suppress(OSError, psutil.Error):
                below = psutil.Process().children(recursive=True) if pid is None else []
                pid = next((each.pid for each in below if words in " ".join(each.cmdline())), pid)
                for line in Path(f"/proc/{pid}/status").read_text().splitlines():
                    if line.startswith("VmHWM:"):
                        usage["peak memory"] = int(line.split()[1]) * 1024
                        usage["CPU"] = sum(psutil.Process(pid).cpu_times()[:2])

    watcher = threading.Thread(target=watch)
    watcher.start()
    try:
        yield usage
    finally:
        done.set()
        watcher.join()
