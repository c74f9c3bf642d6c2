"""Say where two runs differ: in prompts, tool calls, results, files, hosts, tokens and cost.

Times and ids are no differences. It exits 0 if the runs did the same, and 1 if not.
"""

import argparse
import json
from pathlib import Path

import msgspec

from tracerig.cli._ending import note
from tracerig.cli._ignoring import add_ignoring
from tracerig.present.diff import compare
from tracerig.present.files import write_text
from tracerig.present.text import harmless, plural
from tracerig.recorder import open_trace


def configure(parser: argparse.ArgumentParser) -> None:
    parser.add_argument("a", metavar="A", type=Path, help="the earlier trace")
    parser.add_argument("b", metavar="B", type=Path, help="the later trace")
    parser.add_argument("--json", action="store_true", help="print the differences as JSON")
    add_ignoring(parser)
    parser.add_argument("--prices", metavar="FILE", type=Path, help="your own prices (or TRACERIG_PRICES)")


def run(args: argparse.Namespace) -> int:
    with open_trace(args.a, prices=args.prices) as a, open_trace(args.b, prices=args.prices) as b:
        found = compare(a, b, ignore=args.ignore, ignore_fields=args.ignore_field)
        for trace in (a, b):
            if trace.health != "clean" or trace.state != "finished":
                note(f"{trace.path} may lack part of its run; tracerig show {trace.path} says why")
    if args.json:
        document = {"version": 1, "same": not found, "differences": msgspec.to_builtins(found)}
        write_text([json.dumps(document, indent=2), "\n"])
    else:
        last = plural(len(found), "difference") if found else "The runs did the same."
        write_text(f"{harmless(line)}\n" for line in (*(each.text for each in found), last))
    return int(bool(found))
