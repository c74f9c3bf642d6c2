"""Say on one screen what one run or several cost, where the time went, what failed, and what they touched."""

import argparse
import json
import shutil
import sys
from pathlib import Path

import msgspec
from rich.cells import cell_len, set_cell_size

from tracerig.present.digest import digest
from tracerig.present.files import write_text
from tracerig.present.outline import WIDTH
from tracerig.present.summary import Tally
from tracerig.present.text import harmless
from tracerig.recorder import open_trace


def configure(parser: argparse.ArgumentParser) -> None:
    parser.add_argument("files", metavar="FILE", type=Path, nargs="+", help="a trace")
    parser.add_argument("--json", action="store_true", help="print all of it as JSON")
    parser.add_argument("--full", action="store_true", help="do not shorten lists and lines")
    parser.add_argument("--prices", metavar="FILE", type=Path, help="your own prices (or TRACERIG_PRICES)")


def run(args: argparse.Namespace) -> int:
    tally = Tally()
    for file in args.files:
        with open_trace(file, prices=args.prices) as trace:
            tally.add(trace)
    if args.json:
        write_text([json.dumps(msgspec.to_builtins(tally.summary()), indent=2), "\n"])
        return 0
    width = shutil.get_terminal_size().columns if sys.stdout and sys.stdout.isatty() else WIDTH
    lines = map(harmless, digest(tally.summary(), full=args.full))
    fitted = (x if args.full or cell_len(x) <= width else f"{set_cell_size(x, width - 3)}..." for x in lines)
    write_text(f"{line}\n" for line in fitted)
    return 0
