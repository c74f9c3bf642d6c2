"""Write a trace as one self-contained HTML page: the action tree, a timeline, and every call in full."""

import argparse
import sys
from pathlib import Path

from tracerig.errors import InputError
from tracerig.present.files import write_output
from tracerig.present.view import is_page, render
from tracerig.recorder import open_trace


def configure(parser: argparse.ArgumentParser) -> None:
    parser.add_argument("file", metavar="FILE", type=Path, help="a trace")
    parser.add_argument(
        "-o",
        "--output",
        metavar="OUT",
        type=Path,
        help="default: FILE with the suffix .html; - is standard output",
    )
    parser.add_argument("--prices", metavar="FILE", type=Path, help="your own prices (or TRACERIG_PRICES)")


def run(args: argparse.Namespace) -> int:
    with open_trace(args.file, prices=args.prices) as trace:
        output = args.output or args.file.with_suffix(".html")
        if not args.output and output.is_file() and not is_page(output):
            raise InputError(f"{output} exists and is not a page of a trace.", "Name the page with -o.")
        write_output(output, render(trace))
    if str(output) != "-":
        print(f"tracerig: wrote {output}", file=sys.stderr)
    return 0
