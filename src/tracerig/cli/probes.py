"""Print the TLS probe points of a program and of the libraries that it loads, without running it.

Scripts and npm launchers are followed to the real executable. Exits 1 when there is no plan.
"""

import argparse
import json
import sys
from typing import get_args

import msgspec

from tracerig.recorder.probes.plan import Library, Plan, PlanSource
from tracerig.recorder.probes.survey import Survey, survey


def configure(parser: argparse.ArgumentParser) -> None:
    parser.add_argument("binary", metavar="BINARY", help="a path, or a name on PATH")
    parser.add_argument(
        "--provider", choices=("auto", *get_args(Library)), default="auto", help="only this TLS library"
    )
    parser.add_argument(
        "--source", choices=("auto", *get_args(PlanSource)), default="auto", help="only this kind of file"
    )
    parser.add_argument("--json", action="store_true", help="print JSON")


def run(args: argparse.Namespace) -> int:
    found = survey(args.binary)
    plans = [
        _settled(plan)
        for plan in found.plans
        if args.provider in ("auto", plan.library) and args.source in ("auto", plan.source)
    ]
    if args.json:
        document = {"version": 1, "executable": str(found.chain[-1]), "plans": msgspec.to_builtins(plans)}
        print(json.dumps(document, indent=2))
    else:
        print("\n  runs ".join(map(str, found.chain)))
        for plan in plans:
            _print_plan(plan)
    sys.stdout.flush()
    if found.missing_libraries:
        missing = ", ".join(found.missing_libraries)
        print(f"tracerig: cannot find {missing}; add the folder to LD_LIBRARY_PATH.", file=sys.stderr)
    if not plans:
        print(f"tracerig: {_why_none(found, args)}", file=sys.stderr)
    return 0 if plans else 1


def _settled(plan: Plan) -> Plan:
    """Once a run has settled both directions, leave out the candidates for cipher suites not yet seen."""
    points = tuple(point for point in plan.points if point.direction != "unknown")
    is_settled = {"outbound", "inbound"} <= {point.direction for point in points}
    return msgspec.structs.replace(plan, points=points) if is_settled else plan


def _print_plan(plan: Plan) -> None:
    print(f"\n{plan.library}, by {plan.resolver}, in the {plan.source.replace('-', ' ')} {plan.path}")
    for point in plan.points:
        is_unfollowed = (point.direction, point.convention) == ("control", "candidate")
        note = "  (not followed: a call degrades the trace)" if is_unfollowed else ""
        print(f"  {point.offset:#11x}  {point.direction:<8}  {point.symbol}{note}")
    if plan.library == "rustls" and any(point.direction == "unknown" for point in plan.points):
        print("  These are candidates. The first traced run that uses this library settles them.")


def _why_none(found: Survey, args: argparse.Namespace) -> str:
    if found.plans:
        others = ", ".join(dict.fromkeys(f"{plan.library} ({plan.source})" for plan in found.plans))
        return (
            f"no plan matches --provider {args.provider} --source {args.source}.\n"
            f"{found.chain[-1]} has: {others}."
        )
    return (
        f"no TLS probe points in {found.chain[-1]} or in the libraries that it needs "
        f"({len(found.libraries)} searched).\n"
        "If it starts another program or loads its TLS library later, name that file; "
        "`tracerig trace` follows both by itself."
    )
