"""Run cases under a tracer, and judge its evidence against the provider's ledger.

Exits 0 when nothing failed and something passed, 1 otherwise, and 2 on bad input or a fault of its own.
"""

import argparse
import signal
from pathlib import Path

from tracerig.checks import SABOTAGE
from tracerig.errors import InputError
from tracerig.model.result import LEVELS
from tracerig.process import TIME_SCALE, interrupted_once, read_time_scale
from tracerig.report.terminal import console, render
from tracerig.report.text import tally
from tracerig.suite import Options, check, find_cases, recheck
from tracerig.suite.options import new_seed
from tracerig.suite.runner import applying
from tracerig.tracers import DEFAULT_TRACER, tracer_names


def configure(parser: argparse.ArgumentParser) -> None:
    add = parser.add_argument
    add(
        "cases",
        nargs="*",
        metavar="CASE",
        help="a name from `tracerig list`, or a path (default: the default cases that apply)",
    )
    add(
        "--tracer",
        default=DEFAULT_TRACER,
        metavar="NAME|FILE",
        help=f"{', '.join(tracer_names())}, or a tracer's file; add @VERSION, @latest or @PATH to it",
    )
    add("--known-failures", type=Path, metavar="FILE", help="a file that `tracerig accept` wrote")
    add(
        "--run",
        action="append",
        default=[],
        metavar="NAME",
        help="perform only this run of each case; repeatable",
    )
    add("--bin-dir", type=Path, metavar="DIR", help="where the tracer's compiled binaries are")
    add(
        "--out",
        type=Path,
        default=Path("results"),
        metavar="DIR",
        help="for reports and evidence (default: results)",
    )
    add("--jobs", type=int, default=1, metavar="N", help="cases to run at a time (default: 1)")
    add("--strict", action="store_true", help="count a skipped case as a failure")
    add("--seed", type=int, metavar="N", help="draws markers, key, replies and usage (default: random)")
    add(
        "--time-scale",
        metavar="FACTOR",
        help=f"multiply every time limit, for a slow machine (default: ${TIME_SCALE}, or 1)",
    )
    add(
        "--level",
        action="append",
        choices=LEVELS,
        default=[],
        metavar="L",
        help=f"judge only this one of {', '.join(LEVELS)}; repeatable",
    )
    add("--sabotage", metavar="KIND", help=f"damage the evidence first: {', '.join(SABOTAGE)}")
    add("--recheck", type=Path, metavar="DIR", help="judge the runs saved in DIR again, and run nothing")
    add = parser.add_argument_group("real providers").add_argument
    add("--live", action="store_true", help="relay the calls to a real provider, at your cost")
    add("--upstream-base-url", metavar="URL", help="that provider's HTTPS address")
    add("--upstream-api-key-env", metavar="NAME", help="the variable that holds its key")
    add("--model", metavar="NAME", help="the model to ask it for")


def run(args: argparse.Namespace) -> int:
    if args.recheck and (args.live or args.seed is not None or args.tracer != DEFAULT_TRACER or args.run):
        raise InputError(
            "a saved run has its own tracer, seed and provider.",
            "Drop --tracer, --seed and --live, and any --run.",
        )
    out, log = console(), console(stderr=True)
    cases = [] if args.recheck else find_cases(args.cases)
    if not (args.cases or args.recheck):
        cases = applying(cases, args.tracer, args.bin_dir)
    for_live_runs = args.model or args.upstream_base_url or args.upstream_api_key_env
    if for_live_runs and not (args.live or any(case.live for case in cases)):
        raise InputError("--model and the --upstream flags are for live runs.", "Add --live, or drop them.")
    width = max((len(case.name) for case in cases), default=20)
    options = Options(
        out=args.out,
        tracer=args.tracer,
        bin_dir=args.bin_dir,
        jobs=args.jobs,
        strict=args.strict,
        seed=new_seed() if args.seed is None else args.seed,
        seed_per_case=args.seed is None and len(cases) > 1,
        time_scale=read_time_scale(args.time_scale),
        levels=tuple(args.level),
        runs=tuple(args.run),
        known_failures=args.known_failures,
        sabotage=args.sabotage,
        live=args.live,
        upstream_base_url=args.upstream_base_url,
        upstream_api_key_env=args.upstream_api_key_env,
        model=args.model,
        on_progress=lambda step: log.print(step, style="dim"),
        on_result=lambda result: out.print(render(result, width)),
    )
    seed = "Each case's seed is in results.json. " if options.seed_per_case else f"Seed {options.seed}. "
    with interrupted_once():
        results = recheck(args.recheck, options, args.cases) if args.recheck else check(cases, options)
        out.print(f"{tally(results)}. {'' if args.recheck else seed}Reports and evidence: {args.out}")
    return 128 + signal.SIGINT if results.interrupted else results.exit_code
