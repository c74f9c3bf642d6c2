"""List the cases. Those marked * run only when they are named."""

import argparse
import json

from tracerig.suite.catalog import all_cases


def configure(parser: argparse.ArgumentParser) -> None:
    parser.add_argument("--json", action="store_true", help="print JSON")


def run(args: argparse.Namespace) -> int:
    cases = all_cases()
    if args.json:
        listed = [
            {"name": case.name, "description": case.description, "default": case.default} for case in cases
        ]
        print(json.dumps({"version": 1, "cases": listed}, indent=2))
        return 0
    width = max(len(case.name) for case in cases) + 2
    for case in cases:
        print(f"{case.name + ('' if case.default else ' *'):<{width}}  {case.description}")
    return 0
