"""Prove that a release of a vendor's CLI keeps its headless contract over pipes.

Arguments after `--` go to the CLI. Exits 0 when every scenario passed, 1 otherwise, and 2 on bad input or
a fault of its own.
"""

import argparse
import sys
from pathlib import Path

import msgspec

from tracerig.agents.canary import SCENARIOS, Options, run_canary
from tracerig.agents.canary.options import LIVE_SWITCH
from tracerig.agents.turn import TURN_SECONDS
from tracerig.agents.vendors import vendor_names
from tracerig.process import interrupted_once


def main(argv: list[str]) -> int:
    # argparse would drop a second `--`, which is the CLI's.
    split = argv.index("--") if "--" in argv else len(argv)
    args = _parser().parse_args(argv[:split])
    options = Options(
        args.vendor,
        scenarios=tuple(args.scenario or SCENARIOS),
        live=args.live,
        version=args.version,
        launcher=args.launcher,
        args=tuple(argv[split + 1 :]),
        fault=args.fault,
        out=args.out,
        debug_log=args.debug_log,
        turn_seconds=args.timeout,
        on_progress=lambda step: print(step, file=sys.stderr),
        **({} if args.seed is None else {"seed": args.seed}),
    )
    with interrupted_once():
        report = run_canary(options)
    print(msgspec.json.encode(report).decode() if args.json else "\n".join(report.lines))
    for remark in filter(None, (*report.notes, report.detail)):
        print(f"tracerig: {remark}", file=sys.stderr)
    if report.verdict == "fail" and not report.detail:
        where = f"is in {args.debug_log}" if args.debug_log else "is kept by --debug-log FILE"
        print(f"tracerig: the CLI's own output {where}.", file=sys.stderr)
    return report.exit_code


def _parser() -> argparse.ArgumentParser:
    parser = argparse.ArgumentParser(
        prog="tracerig canary",
        usage="%(prog)s VENDOR [OPTIONS] [-- ARGS...]",
        description=__doc__,
        allow_abbrev=False,
    )
    add = parser.add_argument
    add("vendor", metavar="VENDOR", help=", ".join(vendor_names()))
    add(
        "--scenario",
        action="append",
        metavar="S",
        help=f"only this one of {', '.join(SCENARIOS)}; repeatable",
    )
    add("--version", metavar="V", help="a release, `latest` or a program (default: the pinned release)")
    add("--launcher", type=Path, metavar="FILE", help="assert that PATH resolves to this file, and run it")
    add("--live", action="store_true", help=f"use your signed-in CLI, at your cost; needs {LIVE_SWITCH}=1")
    add("--fault", type=int, metavar="STATUS", help="have the local provider refuse every call")
    add(
        "--timeout",
        type=float,
        default=TURN_SECONDS,
        metavar="SECONDS",
        help="for a turn (default: %(default)g)",
    )
    add("--seed", type=int, metavar="N", help="draws markers and keys (default: random)")
    add("--json", action="store_true", help="print JSON")
    add("--out", type=Path, default=Path("results"), metavar="DIR", help="for reports (default: results)")
    add("--debug-log", type=Path, metavar="FILE", help="keep the CLI's raw output, which may hold secrets")
    return parser
