"""Running one piece of work under each contender in turn, through the suite, so that each run is judged."""

import json
import subprocess
import sys
import time
from collections.abc import Callable, Mapping, Sequence
from importlib.resources import files
from pathlib import Path
from typing import TypeVar

from msgspec import Struct
from msgspec.structs import replace

from tracerig.errors import TracerigError
from tracerig.model.case import Case, Run
from tracerig.model.result import Level
from tracerig.model.script import Script
from tracerig.suite import Options, check

HERE = Path(__file__).resolve().parent
TRACERIG = (sys.executable, "-m", "tracerig")
UNTRACED, FILTERED, OURS, PROXY, ACTRAIL = "untraced", "filtered", "tracerig", "mitmproxy", "actrail"
OTHER, READS, STRACE = "other-release", "files-all", "strace"
# These two can trace only the clients that they know.
TAP, LIBRARY = "claude-tap", "otel"
_BASELINES = (UNTRACED, FILTERED, STRACE)
_TRACERS = {OURS: "builtin", **{name: str(HERE / name) for name in _BASELINES}}
_ALL_FILES = '"${case}", "--files", "all", "--"'
T = TypeVar("T")


class Sample(Struct, frozen=True):
    # The whole command, under a tracer that wraps it.
    seconds: float
    # Where the run's ledger, logs and trace are, until the next run of the same work.
    folder: Path

    def timed(self, name: str) -> float:
        """A figure that the client measured itself."""
        return float(json.loads((self.folder / "stdout.log").read_bytes().splitlines()[-1])[name])


class Rig:
    def __init__(self, scratch: Path, rounds: int, bin_dir: Path | None, release: Path | None = None) -> None:
        self.scratch, self.rounds, self._bin_dir = scratch, rounds, bin_dir
        self.contenders = [UNTRACED, OURS, PROXY, *([ACTRAIL] if bin_dir else [])]
        self.tracers = _TRACERS | {READS: _builtin_as(READS, scratch, '"${case}", "--"', _ALL_FILES)}
        if release:
            self.contenders.append(OTHER)
            self.tracers[OTHER] = _builtin_as(
                OTHER, scratch, '"${tracerig}"', json.dumps(str(release.absolute()))
            )
        self.versions: dict[str, str] = {}
        # A contender whose evidence did not hold in some run, and why.
        self.failures: dict[str, str] = {}

    def interleave(self, measures: Mapping[str, Callable[[], T]]) -> dict[str, list[T]]:
        """Each measure once to warm up, then once a round, in an order that rotates."""
        names = list(measures)
        samples: dict[str, list[T]] = {name: [] for name in names}
        for turn in range(self.rounds + 1):
            shift = turn % len(names)
            for name in names[shift:] + names[:shift]:
                samples[name].append(measures[name]())
        return {name: values[1:] for name, values in samples.items()}

    def compare(self, case: Case, figure: Callable[[Sample], T], *more: str) -> dict[str, list[T]]:
        def measure(contender: str) -> Callable[[], T]:
            return lambda: figure(self.run(case, contender))

        return self.interleave({contender: measure(contender) for contender in (*self.contenders, *more)})

    def run(self, case: Case, contender: str) -> Sample:
        level: Level = "llm" if contender in (*_BASELINES, PROXY, TAP, LIBRARY) else "bytes"
        options = Options(
            out=self.scratch / contender,
            tracer=self.tracers.get(contender, contender),
            bin_dir=self._bin_dir if contender == ACTRAIL else None,
        )
        results = check([replace(case, levels=(level,))], options)
        if results.interrupted:
            raise KeyboardInterrupt
        (result,) = results.results
        # With no evidence a baseline always fails its level; its scenario must still have taken place.
        whole = result.verdict == "pass" or (contender in _BASELINES and "scenario" not in result.detail)
        if not result.runs or not result.runs[0].workload_seconds or not (whole or contender == ACTRAIL):
            raise TracerigError(f"{case.name} under {contender}: {result.verdict}.", result.detail)
        if not whole:
            self.failures[f"{contender} on {case.name}"] = result.detail
        self.versions[contender] = result.tracer_version
        (run,) = result.runs
        folder = options.out / result.tracer / case.name / run.name
        return Sample(run.workload_seconds, folder)


def _builtin_as(name: str, scratch: Path, old: str, new: str) -> str:
    """A tracer's file like the built-in one, with other words in its commands."""
    ours = files("tracerig.tracers").joinpath("builtin/tracer.toml").read_text("utf-8")
    file = scratch / f"{name}.toml"
    file.write_text(ours.replace(old, new).replace('"builtin"', f'"{name}"'), "utf-8")
    return str(file)


def client_case(name: str, script: Script, *flags: str) -> Case:
    client = ("${python}", "-I", "-S", str(HERE / "client.py"), "${base_url}", "${ca_file}", "${prompt}")
    run = Run(command=(*client, *flags), env={"API_KEY": "${api_key}"}, provider=script, timeout_seconds=900)
    return Case(name=name, file=HERE / f"{name}.toml", description=name, default=False, runs=(run,))


def seconds_of(argv: Sequence[str | Path], env: Mapping[str, str] | None = None) -> float:
    began = time.perf_counter()
    done = subprocess.run(
        argv, env=env, stdin=subprocess.DEVNULL, stdout=subprocess.DEVNULL, stderr=subprocess.PIPE
    )
    if done.returncode:
        raise TracerigError(f"`{' '.join(map(str, argv))}` exited {done.returncode}.", done.stderr.decode())
    return time.perf_counter() - began
