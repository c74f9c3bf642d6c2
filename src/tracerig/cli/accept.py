"""Write the failures of a check down as known, so that only a change fails the next one.

A file named known-failures.toml beside a tracer's file is read with it. Give any other to
`tracerig check --known-failures`.
"""

import argparse
from pathlib import Path

from tracerig.model import known
from tracerig.report import read_results
from tracerig.suite.known import accept


def configure(parser: argparse.ArgumentParser) -> None:
    add = parser.add_argument
    add(
        "folder",
        nargs="?",
        type=Path,
        default=Path("results"),
        metavar="DIR",
        help="the --out folder of a check (default: results)",
    )
    add(
        "-o",
        "--output",
        type=Path,
        default=Path(known.FILE),
        metavar="FILE",
        help=f"the file to write or bring up to date, or its folder (default: {known.FILE})",
    )


def run(args: argparse.Namespace) -> int:
    file = args.output / known.FILE if args.output.is_dir() else args.output
    cases = accept(read_results(args.folder), file)
    print(f"{file} has known failures for {len(cases)} case(s).")
    return 0
