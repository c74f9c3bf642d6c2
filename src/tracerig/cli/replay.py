"""Run a command against the replies in a trace or a saved recording, with no network and no key.

The command's tools really run. Each request that differs from the recorded one is named on standard error.
"""

import argparse
import signal
import subprocess
from pathlib import Path

from tracerig.api.replaying import DIFFERED, replay
from tracerig.cli._ending import end_as, say
from tracerig.cli._ignoring import add_ignoring
from tracerig.errors import InputError
from tracerig.present.text import plural


def main(argv: list[str]) -> int:
    parser = argparse.ArgumentParser(
        prog="tracerig replay",
        usage="%(prog)s FILE [OPTIONS] -- COMMAND [ARGS...]",
        description=__doc__,
        allow_abbrev=False,
    )
    add = parser.add_argument
    add("file", metavar="FILE", type=Path, help="a trace, or what `export --format recording` wrote")
    add(
        "--strict",
        action="store_true",
        help=f"refuse a request that differs, and exit {DIFFERED} after any difference",
    )
    add("-o", "--output", metavar="NEW", type=Path, help="trace this run too")
    add("--pace", action="store_true", help="take as long over each reply as the provider did")
    add_ignoring(parser)
    add("--keep-network", action="store_true", help="let tools reach this machine's other servers")
    split = argv.index("--") if "--" in argv else len(argv)
    args, stray = parser.parse_known_args(argv[:split])
    if not (command := argv[split + 1 :]):
        raise InputError("there is no command to replay.", "Put it last: tracerig replay FILE -- COMMAND")
    if stray:
        parser.error(f"unrecognized arguments: {' '.join(stray)}")
    done = replay(
        args.file,
        command,
        strict=args.strict,
        output=args.output,
        pace=args.pace,
        ignore=args.ignore,
        ignore_fields=args.ignore_field,
        keep_network=args.keep_network,
        warn=lambda warning: say(f"warning: {warning}"),
        wait=_wait,
    )
    for difference in done.differences:
        say(difference)
    say(f"{done.matched} of {plural(done.calls, 'call')} came as recorded in {args.file}")
    return end_as(done.returncode)


def _wait(command: subprocess.Popen[bytes]) -> int:
    """The terminal's own signals have reached the command too."""
    for number in (signal.SIGINT, signal.SIGQUIT):
        signal.signal(number, signal.SIG_IGN)
    for number in (signal.SIGTERM, signal.SIGHUP):
        signal.signal(number, lambda number, _: command.send_signal(number))
    return command.wait()
