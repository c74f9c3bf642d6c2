"""Run a command under the built-in tracer, and record what it and its descendants say to their models.

The command keeps its input, output and exit status. The count of calls and the health of the trace go
to standard error.
"""

import argparse
import atexit
import functools
import gc
import os
from collections.abc import Callable
from pathlib import Path

from tracerig.cli._ending import end_as, say
from tracerig.cli._values import count
from tracerig.errors import InputError
from tracerig.present.text import count_of, tally_of
from tracerig.recorder import Trace, open_trace
from tracerig.recorder.capture import LaunchError
from tracerig.recorder.run import CHANGED, record
from tracerig.tracefile.prices import Prices

_EXPECTATION_NOT_MET = 125
_DIAGNOSTICS_SHOWN = 5
# Less other traffic than this is not worth a word.
_NOTABLE_BYTES = 1_000_000


def configure(parser: argparse.ArgumentParser) -> None:
    parser.usage = "%(prog)s -o FILE [OPTIONS] -- COMMAND [ARGS...]"
    parser.add_argument("-o", "--output", metavar="FILE", type=Path, required=True, help="the trace to write")
    parser.add_argument("--name", help="a name for the trace (default: the command's)")
    parser.add_argument(
        "--expect-calls",
        metavar="N",
        type=count,
        help=f"exit {_EXPECTATION_NOT_MET} if there were fewer LLM calls, or the trace is degraded",
    )
    parser.add_argument(
        "--keep",
        choices=("all", "model"),
        default="all",
        help="keep the bytes of all traffic, or only of LLM and MCP exchanges (default: all)",
    )
    parser.add_argument(
        "--files",
        choices=("none", "changes", "all"),
        default="changes",
        help="record no files, the changes to them, or those and every read (default: changes)",
    )
    parser.add_argument(
        "--leave-running",
        action="store_true",
        help="return when the command does, and go on serving what it left running",
    )
    parser.add_argument("command", nargs=argparse.REMAINDER, help="the command and its arguments")


def run(args: argparse.Namespace) -> int:
    command = args.command[1:] if args.command[:1] == ["--"] else args.command
    if not command:
        raise InputError("there is no command to trace.", "Put it last: tracerig trace -o FILE -- COMMAND")
    Prices(None)  # a wrong file of prices would otherwise be found only after the run
    # Python's last collections would be a sixth of a short run, and free nothing that matters.
    atexit.register(gc.freeze)
    order = command, args.output, args.name, _environment_at_start()
    recording = functools.partial(
        record, *order, model_only=args.keep == "model", files=args.files, warn=_warner()
    )
    try:
        if args.leave_running:
            from tracerig.recorder.serving import in_background

            ending = in_background(lambda stand_in: recording(stand_in=stand_in))
        else:
            ending = recording()
    except LaunchError as error:
        say(f"{error.cause} {error.next_step}")
        return error.returncode
    if ending.write_failure:
        say(f"writing {args.output} stopped early: {ending.write_failure}")
    calls, clean = _summarise(args.output)
    if ending.serving:
        say(f"process {ending.serving} records what the command left running; SIGTERM to it ends both")
    if args.expect_calls is not None and (calls < args.expect_calls or not clean):
        problem = f"there were {calls}" if calls < args.expect_calls else "the trace is degraded"
        say(f"--expect-calls {args.expect_calls} is not met: {problem}")
        return _EXPECTATION_NOT_MET
    return end_as(ending.returncode)


def _environment_at_start() -> dict[str, str]:
    """Not os.environ, to which Python adds LC_CTYPE in the C locale."""
    entries = os.fsdecode(Path("/proc/self/environ").read_bytes()).split("\0")
    return dict(entry.split("=", 1) for entry in entries if "=" in entry)


def _warner() -> Callable[[str], None]:
    """A program that is run a hundred times is named once."""
    said = set()

    def warn(message: str) -> None:
        program, _, rest = message.partition(" (pid ")
        if (gist := (program, rest.partition(":")[2])) not in said:
            said.add(gist)
            say(f"{CHANGED}: {message}")

    return warn


def _undecoded(trace: Trace) -> str:
    more = sum(diagnostic.count for diagnostic in trace.diagnostics if diagnostic.code == "unknown-api")
    return f", and perhaps {more} more in an API that is not decoded" if more else ""


def _other_traffic(trace: Trace) -> str:
    model = sum(stream.model_bytes for stream in trace.streams.values())
    other = sum(stream.other_bytes for stream in trace.streams.values())
    if "rows" not in trace.run.captured:
        return f"; {other:,} bytes of other traffic left out" if other else ""
    most = other > max(model, _NOTABLE_BYTES)
    return f"; {other / 1e6:,.0f} MB of it is other traffic, which --keep model leaves out" if most else ""


def _summarise(path: Path) -> tuple[int, bool]:
    """Print what the file holds. Returns its count of calls, prewarms aside, and whether it is clean."""
    try:
        with open_trace(path) as trace:
            tally = tally_of(trace)
            counts = count_of(tally) + _undecoded(trace)
            say(f"{counts}, health {trace.health}, in {path}{_other_traffic(trace)}")
            clean = trace.health == "clean"
            unsaid = (diagnostic for diagnostic in trace.diagnostics if diagnostic.code != CHANGED)
            faults = sorted(unsaid, key=lambda diagnostic: not diagnostic.degrades)
    except InputError as error:  # the command overwrote it, say; its exit status still counts
        say(error.cause)
        return 0, False
    for diagnostic in faults[:_DIAGNOSTICS_SHOWN]:
        say(str(diagnostic))
    if len(faults) > _DIAGNOSTICS_SHOWN:
        say(f"and {len(faults) - _DIAGNOSTICS_SHOWN} more: see tracerig show {path}")
    return tally.total() - tally["prewarm"], clean
