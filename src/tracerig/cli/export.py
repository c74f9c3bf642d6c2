"""Write a trace as OTLP JSON or as evidence, or send it to an OTLP collector.

With no -o, OTLP goes to --endpoint or OTEL_EXPORTER_OTLP_ENDPOINT if one is set, and otherwise to
standard output.
"""

import argparse
import os
import sys
from pathlib import Path

from tracerig.errors import InputError
from tracerig.present import evidence, otlp
from tracerig.present.files import write_json
from tracerig.recorder import Trace, open_trace

_ENDPOINT_VARIABLES = ("OTEL_EXPORTER_OTLP_ENDPOINT", "OTEL_EXPORTER_OTLP_TRACES_ENDPOINT")


def configure(parser: argparse.ArgumentParser) -> None:
    parser.add_argument("file", metavar="FILE", type=Path, help="a trace")
    where = parser.add_mutually_exclusive_group()
    where.add_argument("-o", "--output", metavar="OUT", type=Path, help="a file, or - for standard output")
    where.add_argument("--endpoint", metavar="URL", help="a collector that takes OTLP over HTTP")
    parser.add_argument("--format", choices=("otlp", "evidence"), default="otlp", help="default: otlp")
    parser.add_argument(
        "--content", action="store_true", help="put messages, tool calls and command arguments in the OTLP"
    )


def run(args: argparse.Namespace) -> int:
    if args.format == "evidence" and args.endpoint is not None:
        raise InputError("a collector takes OTLP, not evidence.", "Leave out --format or --endpoint.")
    configured = args.output is None and any(map(os.environ.get, _ENDPOINT_VARIABLES))
    with open_trace(args.file) as trace:
        if args.format == "evidence":
            write_json(args.output, evidence.as_json(trace, content=args.content))
        elif args.endpoint is not None or configured:
            _send(trace, args.endpoint, args.content)
        else:
            write_json(args.output, otlp.as_json(trace, content=args.content))
        if trace.health != "clean":
            _say(f"the trace is degraded; tracerig show {args.file} says why")
    return 0


def _send(trace: Trace, endpoint: str | None, content: bool) -> None:
    from tracerig.present.collector import find_collector, send, shown  # slow to load

    collector = find_collector(endpoint)
    sent = send(trace, collector, content=content, warn=lambda text: _say(f"the collector warns: {text}"))
    _say(f"sent {sent} spans to {shown(collector)}")


def _say(line: str) -> None:
    print(f"tracerig: {line}", file=sys.stderr)
