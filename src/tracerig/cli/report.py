"""Merge the results of several jobs or tracers into one results.json, junit.xml, report.html and summary.md.

Where a case ran twice under one tracer, the later run stands, unless it passed only some of the levels.
Exits 0 once the reports are written, whatever their verdicts.
"""

import argparse
from pathlib import Path

from tracerig.report import merge, read_results, write_reports
from tracerig.report.text import tally


def configure(parser: argparse.ArgumentParser) -> None:
    parser.add_argument("folders", nargs="+", type=Path, metavar="DIR", help="the --out folder of a check")
    parser.add_argument("--out", required=True, type=Path, metavar="DIR", help="where to write the reports")


def run(args: argparse.Namespace) -> int:
    results = merge([read_results(folder) for folder in args.folders])
    write_reports(results, args.out)
    print(f"{tally(results)}. Report: {args.out / 'report.html'}")
    return 0
