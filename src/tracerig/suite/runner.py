"""Running cases, several at a time, from their builds to the reports."""

import functools
import threading
import time
from collections.abc import Mapping, Sequence
from concurrent.futures import Future, ThreadPoolExecutor
from pathlib import Path

import msgspec

from tracerig.checks import SABOTAGE
from tracerig.errors import InputError, MissingPrerequisite, TracerigError, suggest
from tracerig.model.case import Case, Run
from tracerig.model.known import read_known_failures
from tracerig.model.result import LEVELS, Result, Results
from tracerig.process import Crew, Network, OutOfTime, raise_if_aborted
from tracerig.report import now
from tracerig.suite import live, saved
from tracerig.suite.builds import build_case, recipes_of
from tracerig.suite.draw import draw
from tracerig.suite.drivers import Context, Driver
from tracerig.suite.jobs import run_jobs
from tracerig.suite.options import Options, new_seed
from tracerig.suite.record import Setup, record
from tracerig.suite.saved import Problem, SavedCase, SavedRun
from tracerig.suite.verdict import DRIVES_AGENTS, judge_case
from tracerig.toolchains import Artifact, status
from tracerig.tracers import DEFAULT_TRACER, Tracer, load_tracer

# A day, the longest limit that a case may set, is then still a timeout that poll(2) takes.
_SMALLEST_SCALE, _LARGEST_SCALE = 0.01, 20


def check(cases: Sequence[Case], options: Options) -> Results:
    """Run and judge `cases`, and write the reports. After Ctrl-C, those of what had finished."""
    _validate(options)
    for case in cases:
        recipes_of(case)
    tracer = load_tracer(options.tracer, options.bin_dir, cases, options.time_scale, options.known_failures)
    there = {run.name for case in cases for run in case.runs}
    if unknown := sorted(set(options.runs) - there):
        raise InputError(f"none of these cases has a run '{unknown[0]}'.", suggest(unknown[0], there))
    cases = [case for case in cases if not options.runs or any(run.name in options.runs for run in case.runs)]
    crew = Crew()
    with ThreadPoolExecutor(1, initializer=crew.join) as aside:
        runner = _Runner(tracer, options, aside)
        return run_jobs([functools.partial(runner.run, case) for case in cases], options, crew)


def applying(cases: Sequence[Case], tracer: str, bin_dir: Path | None = None) -> list[Case]:
    """Those of `cases` that can judge this tracer."""
    if tracer == DEFAULT_TRACER:
        return list(cases)
    loaded = load_tracer(tracer, bin_dir, cases)
    return [
        case
        for case in cases
        if set(loaded.levels(case.name)) & set(case.levels)
        and any(loaded.applies_to(case.name, run.tags) for run in case.runs)
    ]


def recheck(folder: Path, options: Options, names: Sequence[str] = ()) -> Results:
    """Judge again the cases that an earlier `check` saved in `folder`, or those of them in `names`."""
    _validate(options)
    found = saved.load_all(folder)
    there = {case.case for _, case in found}
    if absent := sorted(set(names) - there):
        raise InputError(f"{folder} holds no run of '{absent[0]}'.", suggest(absent[0], there))
    chosen = [(place, case) for place, case in found if case.case in (names or there)]
    if options.known_failures:
        known = read_known_failures(options.known_failures)
        chosen = [
            (at, msgspec.structs.replace(case, known_failure=known.get(case.case))) for at, case in chosen
        ]
    jobs = [functools.partial(judge_case, place, case, options) for place, case in chosen]
    return run_jobs(jobs, options, Crew())


def _validate(options: Options) -> None:
    if options.sabotage is not None and options.sabotage not in SABOTAGE:
        raise InputError(f"there is no sabotage '{options.sabotage}'.", suggest(options.sabotage, SABOTAGE))
    if unknown := sorted(set(options.levels) - set(LEVELS)):
        raise InputError(f"there is no level '{unknown[0]}'.", suggest(unknown[0], LEVELS))
    if options.jobs < 1:
        raise InputError(f"cannot run {options.jobs} jobs at a time.", "Give --jobs 1 or more.")
    if not _SMALLEST_SCALE <= options.time_scale <= _LARGEST_SCALE:
        raise InputError(
            f"cannot multiply the time limits by {options.time_scale:g}.",
            f"Give a --time-scale from {_SMALLEST_SCALE} to {_LARGEST_SCALE}.",
        )


def _through_relay(run: Run) -> Run:
    """The provider sees the tracer's socket, which says nothing of the workload."""
    return msgspec.structs.replace(run, expect=msgspec.structs.replace(run.expect, caller=None, relayed=True))


def _versions(artifacts: Mapping[str, Artifact]) -> dict[str, str]:
    return {name: artifact.version for name, artifact in artifacts.items()}


class _Runner:
    def __init__(self, tracer: Tracer, options: Options, aside: ThreadPoolExecutor) -> None:
        self._tracer, self._options, self._aside = tracer, options, aside
        self._lock = threading.Lock()
        self._prepared: Future[str] | None = None

    def run(self, case: Case) -> Result:
        began = time.monotonic()
        options = self._options
        folder = options.out.absolute() / self._tracer.name / case.name
        seed = new_seed() if options.seed_per_case else options.seed
        runs = tuple(run for run in case.runs if self._tracer.applies_to(case.name, run.tags))
        chosen = tuple(run for run in runs if run.name in (options.runs or [run.name]))
        some_runs, runs = chosen != runs, chosen
        offered = self._tracer.levels(case.name) if runs or not case.runs else ()
        case = msgspec.structs.replace(case, runs=runs or case.runs)
        entry = SavedCase(
            version=1,
            case=case.name,
            description=case.description,
            tracer=self._tracer.name,
            seed=seed,
            started=now(),
            asked=case.levels,
            offered=offered,
            known_failure=self._tracer.known_failure(case.name),
            focus=case.focus,
            about=self._tracer.about,
            some_runs=some_runs,
            repeat=self._repeat(case, seed),
        )
        saved.start_folder(folder, saved.without_seed(entry))
        try:
            ended = self._perform(case, entry, folder)
            # What an interrupt killed has not failed.
            raise_if_aborted()
            entry = msgspec.structs.replace(ended, seconds=round(time.monotonic() - began, 3))
        finally:
            saved.save(folder, entry)
        return judge_case(folder, entry, options)

    def _perform(self, case: Case, entry: SavedCase, folder: Path) -> SavedCase:
        try:
            return (self._record if case.runs else self._drive)(case, entry, folder)
        except OutOfTime as error:
            problem = Problem("error", error.explained(), unproven=True)
        except (TracerigError, OSError) as error:
            problem = Problem("skipped" if isinstance(error, MissingPrerequisite) else "error", str(error))
        return msgspec.structs.replace(entry, problem=problem)

    def _record(self, case: Case, entry: SavedCase, folder: Path) -> SavedCase:
        options = self._options
        levels = set(entry.asked) & set(entry.offered)
        if not levels:
            problem = Problem("unsupported", "the tracer offers none of this case's levels")
            return msgspec.structs.replace(entry, problem=problem)
        upstream = live.upstream_for(case, options)
        prepared = self._prepare()

        def perform(run: Run) -> SavedRun:
            if prepared.done():
                prepared.result()  # no run is begun for a tracer that is known to be missing
            if upstream and not live.possible(run):
                problem = Problem("unsupported", "a real provider cannot be made to play this run's part")
                return SavedRun(name=run.name, coverage=run.coverage, problem=problem)
            if run.provider.second_server and self._tracer.misses_second_server:
                problem = Problem("unsupported", "the tracer's `replace` has `base_url` and no `second_url`")
                return SavedRun(name=run.name, coverage=run.coverage, problem=problem)
            if upstream:
                run = live.adapt(run, options)
            if self._tracer.relays:
                run = _through_relay(run)
            setup = Setup(
                case=case,
                run=run,
                drawn=draw(entry.seed, case.name, run.name),
                session=self._tracer.session,
                prepared=prepared,
                artifacts=artifacts,
                with_bystander="isolation" in levels,
                upstream=upstream,
                time_scale=options.time_scale,
            )
            return record(setup, folder / run.name)

        try:
            if any(status(self._tracer.adapt(recipe)).state != "ready" for recipe in recipes_of(case)):
                prepared.result()  # nor is anything built for one
            artifacts = build_case(case, options.on_progress, self._tracer.adapt)
            runs = tuple(map(perform, case.runs))
        finally:
            tracer_version = prepared.result()
        tracer_version = next((each.added for each in artifacts.values() if each.added), tracer_version)
        return msgspec.structs.replace(
            entry, problem=None, tracer_version=tracer_version, versions=_versions(artifacts), runs=runs
        )

    def _drive(self, case: Case, entry: SavedCase, folder: Path) -> SavedCase:
        options = self._options
        if options.tracer != DEFAULT_TRACER or options.live or options.levels or options.sabotage:
            return msgspec.structs.replace(entry, problem=DRIVES_AGENTS)
        artifacts = build_case(case, options.on_progress)
        with Network() as network:
            context = Context(
                folder=folder,
                artifacts=artifacts,
                seed=entry.seed,
                time_scale=options.time_scale,
                progress=options.on_progress,
                network=network,
                require_tracer=lambda: self._prepare().result(),
            )
            checks = tuple(Driver(case).drive(context))
        return msgspec.structs.replace(
            entry,
            problem=None,
            versions=_versions(artifacts),
            checks=checks,
            unisolated=network.reason or None,
        )

    def _prepare(self) -> Future[str]:
        """The tracer's version, once it is ready. That is tried once for all the cases."""
        with self._lock:
            if self._prepared is None:
                self._prepared = self._aside.submit(self._tracer.prepare, self._options.on_progress)
            return self._prepared

    def _repeat(self, case: Case, seed: int) -> tuple[str, ...]:
        options = self._options
        flags = {
            "tracer": None if options.tracer == DEFAULT_TRACER else options.tracer,
            "bin-dir": options.bin_dir,
            "upstream-base-url": options.upstream_base_url,
            "upstream-api-key-env": options.upstream_api_key_env,
            "model": options.model,
            "time-scale": None if options.time_scale == 1 else f"{options.time_scale:g}",
            "known-failures": options.known_failures,
            "seed": seed,
        }
        given = [f"--{name}={value}" for name, value in flags.items() if value is not None]
        given += [f"--run={run.name}" for run in case.runs if options.runs]
        return ("tracerig", "check", case.reference, *given, *(["--live"] if options.live else []))
