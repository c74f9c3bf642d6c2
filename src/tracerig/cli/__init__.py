"""The `tracerig` command: argument parsing and printing only.

Each subcommand is a module here with `configure(parser)` and `run(args) -> int`. Only the chosen
one is imported, because `trace` stands in front of an agent and its start-up time is the agent's.
A module that must answer bad arguments in its own way has `main(argv) -> int` instead.
"""

import argparse
import gc
import importlib
import io
import os
import signal
import sys
from collections.abc import Sequence
from types import ModuleType

from tracerig import __version__
from tracerig.errors import InputError, TracerigError, suggest

COMMANDS = {
    "list": "list the cases, or the tracers",
    "doctor": "say what this machine can run, and how to mend the rest",
    "cache": "show what the cache holds, or prune it",
    "check": "run cases under a tracer and judge its evidence",
    "report": "merge the results of several jobs or tracers",
    "init": "write a starter file for a tracer of your own",
    "accept": "write a check's failures down as known",
    "provider": "run the local LLM provider alone",
    "probes": "print the TLS probe points of a binary",
    "trace": "run a command under the built-in tracer",
    "show": "print a trace",
    "summary": "say what one run or several cost and did",
    "replay": "run a command against the replies in a trace, offline",
    "diff": "say how two runs differ",
    "view": "write a trace as a web page",
    "export": "write a trace as OTLP, as evidence or as a recording",
    "swarm": "supervise background agents",
    "canary": "prove that a vendor's CLI keeps its headless contract",
    "run": "run one task on an ACP agent, with one result",
}


def main(argv: Sequence[str] | None = None) -> int:
    """Run one command and return its exit status. The one place where errors become statuses."""
    if argv is None:
        _settle_encoding()
    try:
        return _dispatch(sys.argv[1:] if argv is None else argv)
    except BrokenPipeError:
        # The reader left, as `head` does; the flush at exit must not complain again.
        os.dup2(os.open(os.devnull, os.O_WRONLY), sys.stdout.fileno())
        return 128 + signal.SIGPIPE
    except (TracerigError, OSError) as error:
        print(f"tracerig: {error}", file=sys.stderr)
        return 2
    except KeyboardInterrupt:
        print("tracerig: interrupted", file=sys.stderr)
        return 128 + signal.SIGINT
    except Exception as error:
        if isinstance(error, UnicodeEncodeError) and "\udc80" <= error.object[error.start] <= "\udcff":
            # Python's stand-in for a byte that it could not decode. The text around it may hold a key.
            byte = ord(error.object[error.start]) & 0xFF
            cause = f"a path, an argument or a variable is not UTF-8: it has the byte {byte:#x}."
            print(f"tracerig: {cause}\nRename it, or use another folder.", file=sys.stderr)
            return 2
        # Python would exit 1, which scripts read as a verdict.
        sys.excepthook(type(error), error, error.__traceback__)
        print("tracerig: this is a fault of tracerig's own. Please report it.", file=sys.stderr)
        return 2


def _settle_encoding() -> None:
    """Make any path and any text usable, whatever the locale."""
    if sys.getfilesystemencoding() == "ascii" and "utf8" not in sys._xoptions:
        # Only a new interpreter can change it. A variable would reach the commands that tracerig runs.
        os.execv(sys.executable, [sys.executable, "-X", "utf8", *sys.orig_argv[1:]])
    if isinstance(sys.stdout, io.TextIOWrapper) and sys.stdout.errors == "strict":
        sys.stdout.reconfigure(errors="backslashreplace")


def _dispatch(argv: Sequence[str]) -> int:
    if not argv or argv[0].startswith("-"):
        overview = _overview()
        overview.parse_args(argv)
        overview.print_help(sys.stderr)
        return 2
    name, *rest = argv
    if name not in COMMANDS:
        raise InputError(f"there is no command '{name}'.", suggest(name, COMMANDS))
    _require_platform()
    command = _load(name)
    if hasattr(command, "main"):
        return int(command.main(rest))
    parser = argparse.ArgumentParser(prog=f"tracerig {name}", description=command.__doc__, allow_abbrev=False)
    command.configure(parser)
    return int(command.run(parser.parse_args(rest)))


def _load(name: str) -> ModuleType:
    """Importing makes no garbage, and looking for some would take a tenth of its time."""
    gc.disable()
    try:
        return importlib.import_module(f"{__name__}.{name}")
    finally:
        gc.freeze()
        gc.enable()


def _overview() -> argparse.ArgumentParser:
    parser = argparse.ArgumentParser(
        prog="tracerig",
        usage="%(prog)s COMMAND [ARGS...]",
        description="Prove, byte for byte, that a tracer sees what an agent said to its model.",
        epilog="commands:\n" + "\n".join(f"  {name:<10}{summary}" for name, summary in COMMANDS.items()),
        formatter_class=argparse.RawDescriptionHelpFormatter,
    )
    parser.add_argument("--version", action="version", version=f"tracerig {__version__}")
    return parser


def _require_platform() -> None:
    if sys.platform != "linux":
        raise TracerigError(
            f"this is {sys.platform}, and tracerig needs Linux.",
            "Run it in a Linux machine or virtual machine.",
        )
