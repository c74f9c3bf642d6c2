"""List the cases. Those marked * run only when they are named."""

import argparse
import json

import msgspec

from tracerig.suite.catalog import all_cases
from tracerig.tracers.listing import shipped_tracers


def configure(parser: argparse.ArgumentParser) -> None:
    parser.add_argument("--json", action="store_true", help="print JSON")
    parser.add_argument("--tracers", action="store_true", help="list the shipped tracers instead")


def run(args: argparse.Namespace) -> int:
    return _tracers(args.json) if args.tracers else _cases(args.json)


def _tracers(as_json: bool) -> int:
    tracers = shipped_tracers()
    if as_json:
        print(json.dumps({"version": 1, "tracers": msgspec.to_builtins(tracers)}, indent=2))
        return 0
    width = max(len(each.name) for each in tracers) + 2
    for each in tracers:
        print(f"{each.name:<{width}}{each.description}")
        print(f"{'':<{width}}{each.version}; needs {', '.join(each.needs) or 'nothing'}")
    return 0


def _cases(as_json: bool) -> int:
    cases = all_cases()
    if as_json:
        listed = [
            {"name": case.name, "description": case.description, "default": case.default} for case in cases
        ]
        print(json.dumps({"version": 1, "cases": listed}, indent=2))
        return 0
    width = max(len(case.name) for case in cases) + 2
    for case in cases:
        print(f"{case.name + ('' if case.default else ' *'):<{width}}  {case.description}")
    return 0
