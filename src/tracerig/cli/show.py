"""Print a trace: its health, and the tree of its LLM calls, tools, processes, files and connections."""

import argparse
import json
import time
from collections.abc import Iterator
from pathlib import Path

import msgspec

from tracerig.errors import InputError
from tracerig.present.files import write_text
from tracerig.present.follow import follow
from tracerig.present.outline import outline
from tracerig.present.text import harmless
from tracerig.recorder import Trace, open_trace

_START_SECONDS = 3


def configure(parser: argparse.ArgumentParser) -> None:
    parser.add_argument("file", metavar="FILE", type=Path, help="a trace, finished or still being written")
    form = parser.add_mutually_exclusive_group()
    form.add_argument("--json", action="store_true", help="print the calls as JSON")
    form.add_argument("-f", "--follow", action="store_true", help="print a running trace as it grows")
    parser.add_argument(
        "--full", action="store_true", help="do not shorten texts, nor fold housekeeping away"
    )
    parser.add_argument("--prices", metavar="FILE", type=Path, help="your own prices (or TRACERIG_PRICES)")


def run(args: argparse.Namespace) -> int:
    if args.follow:
        _await(args.file)
        for piece in follow(lambda: open_trace(args.file, prices=args.prices), full=args.full):
            write_text([piece])
        return 0
    with open_trace(args.file, prices=args.prices) as trace:
        lines = (f"{harmless(line)}\n" for line in outline(trace, full=args.full))
        write_text(_json(trace) if args.json else lines)
    return 0


def _await(file: Path) -> None:
    """The tracer may have been started only a moment ago."""
    deadline = time.monotonic() + _START_SECONDS
    while time.monotonic() < deadline:
        try:
            return open_trace(file).close()
        except InputError:
            if file.exists() and time.time() - file.stat().st_mtime > _START_SECONDS:
                return None
            time.sleep(0.05)
    return None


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
