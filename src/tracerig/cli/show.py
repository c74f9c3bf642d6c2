"""Print a trace: its health, and the tree of its processes, HTTP requests and LLM calls."""

import argparse
import json
import sys
from collections.abc import Iterator
from pathlib import Path

import msgspec

from tracerig.present.files import write_output
from tracerig.present.outline import outline
from tracerig.present.text import harmless
from tracerig.recorder import Trace, open_trace


def configure(parser: argparse.ArgumentParser) -> None:
    parser.add_argument("file", metavar="FILE", type=Path, help="a trace, finished or still being written")
    parser.add_argument("--json", action="store_true", help="print the calls as JSON")
    parser.add_argument("--full", action="store_true", help="do not shorten prompts, replies and arguments")
    parser.add_argument("--prices", metavar="FILE", type=Path, help="your own prices (or TRACERIG_PRICES)")


def run(args: argparse.Namespace) -> int:
    with open_trace(args.file, prices=args.prices) as trace:
        lines = (f"{harmless(line)}\n" for line in outline(trace, full=args.full))
        pieces = _json(trace) if args.json else lines
        write_output(None, (piece.encode(sys.stdout.encoding, "backslashreplace") for piece in pieces))
    return 0


def _json(trace: Trace) -> Iterator[str]:
    """A call to a line, and in ASCII, so that no control character reaches a terminal."""
    head = {
        "version": 1,
        "name": trace.run.name,
        "command": trace.run.command,
        "returncode": trace.run.returncode,
        "state": trace.state,
        "health": trace.health,
        "captured": trace.run.captured,
        "lost_bytes": trace.lost_bytes,
        "other_bytes": sum(stream.other_bytes for stream in trace.streams.values()),
        "diagnostics": [str(diagnostic) for diagnostic in trace.diagnostics],
    }
    yield json.dumps(head).removesuffix("}") + ', "calls": ['
    for number, call in enumerate(trace.calls()):
        yield (",\n" if number else "\n") + json.dumps(msgspec.to_builtins(call))
    yield "\n]}\n"
