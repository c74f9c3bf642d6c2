"""Merge the results of several jobs or tracers into one results.json, junit.xml, report.html and summary.md.

Where a case ran twice under one tracer, the later run stands, unless it passed only some of the levels.
Exits 0 once the reports are written, whatever their verdicts.
"""

import argparse
from pathlib import Path

import msgspec

from tracerig.report import merge, missing, read_results, write_reports
from tracerig.report.text import tally
from tracerig.tracers import DEFAULT_TRACER


def configure(parser: argparse.ArgumentParser) -> None:
    parser.add_argument("folders", nargs="+", type=Path, metavar="DIR", help="the --out folder of a check")
    parser.add_argument("--out", required=True, type=Path, metavar="DIR", help="where to write the reports")
    parser.add_argument(
        "--expect",
        nargs="+",
        action="extend",
        default=[],
        metavar="CASE",
        help="report each of these cases that has no result as an error",
    )


def run(args: argparse.Namespace) -> int:
    results = merge([read_results(folder) for folder in args.folders])
    found = {result.case for result in results.results}
    absent = [missing(case, DEFAULT_TRACER) for case in dict.fromkeys(args.expect) if case not in found]
    results = msgspec.structs.replace(results, results=(*results.results, *absent))
    write_reports(results, args.out)
    print(f"{tally(results)}. Report: {args.out / 'report.html'}")
    return 0
