"""Write a trace as OTLP JSON, as evidence or as a recording to replay, or send it to an OTLP collector.

With no -o, OTLP goes to --endpoint or OTEL_EXPORTER_OTLP_ENDPOINT if one is set, and otherwise to
standard output.
"""

import argparse
import os
from pathlib import Path

from tracerig.cli._ending import note
from tracerig.errors import InputError
from tracerig.model.tape import written
from tracerig.present import evidence, otlp
from tracerig.present.files import write_json
from tracerig.recorder import Trace, open_trace
from tracerig.recorder.taping import tape_of

_ENDPOINT_VARIABLES = ("OTEL_EXPORTER_OTLP_ENDPOINT", "OTEL_EXPORTER_OTLP_TRACES_ENDPOINT")


def configure(parser: argparse.ArgumentParser) -> None:
    parser.add_argument("file", metavar="FILE", type=Path, help="a trace")
    where = parser.add_mutually_exclusive_group()
    where.add_argument("-o", "--output", metavar="OUT", type=Path, help="a file, or - for standard output")
    where.add_argument("--endpoint", metavar="URL", help="a collector that takes OTLP over HTTP")
    parser.add_argument(
        "--format", choices=("otlp", "evidence", "recording"), default="otlp", help="default: otlp"
    )
    parser.add_argument(
        "--content", action="store_true", help="put messages, tool calls and command arguments in the OTLP"
    )


def run(args: argparse.Namespace) -> int:
    if args.format != "otlp" and args.endpoint is not None:
        raise InputError(f"a collector takes OTLP, not {args.format}.", "Leave out --format or --endpoint.")
    configured = args.output is None and any(map(os.environ.get, _ENDPOINT_VARIABLES))
    with open_trace(args.file) as trace:
        if args.format == "evidence":
            write_json(args.output, evidence.as_json(trace, content=args.content))
        elif args.format == "recording":
            write_json(args.output, written(tape_of(trace, to_save=True)))
        elif args.endpoint is not None or configured:
            _send(trace, args.endpoint, args.content)
        else:
            write_json(args.output, otlp.as_json(trace, content=args.content))
        if trace.health != "clean":
            note(f"the trace is degraded; tracerig show {args.file} says why")
    return 0


def _send(trace: Trace, endpoint: str | None, content: bool) -> None:
    from tracerig.present.collector import find_collector, send, shown  # slow to load

    collector = find_collector(endpoint)
    sent = send(trace, collector, content=content, warn=lambda text: note(f"the collector warns: {text}"))
    note(f"sent {sent} spans to {shown(collector)}")
