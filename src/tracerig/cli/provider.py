"""Run the local LLM provider until Ctrl-C or SIGTERM. One port serves HTTP, TLS and CONNECT."""

import argparse
import contextlib
import os
import select
import sys
from collections.abc import Callable
from pathlib import Path

import msgspec

from tracerig.cli._values import duration, utf8_text
from tracerig.model.script import Script, read_script
from tracerig.provider import server
from tracerig.provider.settings import Settings, Upstream

# Flags that stand for a setting of the script, and override it.
_SCRIPT_FLAGS = ("text", "reasoning_deltas", "commands", "delay_seconds", "write_bytes")
_MANY = 10**8


def configure(parser: argparse.ArgumentParser) -> None:
    add = parser.add_argument
    add("--mode", choices=("local-stream", "forward"), default="local-stream", help="default: %(default)s")
    add("--bind-host", default="127.0.0.1", metavar="HOST", help="a loopback address (default: %(default)s)")
    add(
        "--bind-port",
        type=_between(0, 65535),
        default=18098,
        metavar="PORT",
        help="0 picks one (default: %(default)s)",
    )
    add("--listen-fd", type=int, metavar="FD", help="serve this inherited listening socket instead")
    add("--script", type=Path, metavar="FILE", help="replies and faults, as JSON")
    add("--ledger", type=Path, metavar="FILE", help="where to record every connection")
    # The suite's own: a socket that brings the script and takes the ledger.
    add("--sealed-fd", type=int, help=argparse.SUPPRESS)
    add("--cert-dir", type=Path, metavar="DIR", help="where ca.pem and ca/ go (default: a temporary folder)")
    add("--net-pid", type=int, metavar="PID", help="a process in the clients' network, if it is another")
    add(
        "--read-chunk-bytes",
        dest="write_bytes",
        type=_between(1, _MANY),
        metavar="N",
        help="most bytes in one write",
    )

    add = parser.add_argument_group("local-stream mode").add_argument
    add("--local-stream-response-text", dest="text", type=utf8_text, help="a fixed reply")
    add(
        "--local-stream-reasoning-tokens",
        dest="reasoning_deltas",
        type=_between(0, _MANY),
        metavar="N",
        help="reasoning deltas",
    )
    add(
        "--local-tool-command",
        dest="commands",
        action="append",
        type=utf8_text,
        metavar="COMMAND",
        help="have the agent run this in its shell tool first; repeatable",
    )
    add(
        "--response-chunk-delay-seconds",
        dest="delay_seconds",
        type=duration,
        metavar="SECONDS",
        help="time between events",
    )

    add, usual = parser.add_argument_group("forward mode").add_argument, Upstream()
    add("--upstream-base-url", default=usual.base_url, metavar="URL", help="HTTPS (default: %(default)s)")
    add(
        "--upstream-api-key-env",
        default=usual.api_key_env,
        metavar="NAME",
        help="the variable that holds the real key (default: %(default)s)",
    )
    add("--upstream-auth-header-name", metavar="NAME", help="default: where the client put its key")
    add(
        "--upstream-auth-scheme",
        metavar="WORD",
        help="or 'none' (default: Bearer in Authorization, else none)",
    )
    add(
        "--timeout-seconds",
        dest="upstream_timeout_seconds",
        type=duration,
        default=usual.timeout_seconds,
        metavar="SECONDS",
        help="how long the upstream may be silent (default: %(default)s)",
    )


def run(args: argparse.Namespace) -> int:
    upstream = Upstream(**{name: getattr(args, f"upstream_{name}") for name in Upstream.__struct_fields__})
    settings = Settings(
        script=server.seal(args.sealed_fd) if args.sealed_fd else _script(args),
        ledger=args.sealed_fd or args.ledger,
        cert_dir=args.cert_dir,
        net_pid=args.net_pid,
        upstream=upstream if args.mode == "forward" else None,
    )
    if args.listen_fd is None:
        listener = server.listen(args.bind_host, args.bind_port)
    else:
        listener = server.adopt(args.listen_fd)
    server.serve(listener, settings, _announce)
    return 0


def _script(args: argparse.Namespace) -> Script:
    script = read_script(args.script) if args.script else Script()
    overrides = {name: value for name in _SCRIPT_FLAGS if (value := getattr(args, name)) is not None}
    if "text" in overrides:
        overrides["echo"] = None
    return msgspec.structs.replace(script, **overrides)


def _announce(lines: str) -> None:
    # A reader that has stopped reading, or left, must not hold up the replies.
    if select.select([], [sys.stdout], [], 0)[1]:
        with contextlib.suppress(BrokenPipeError):
            os.write(sys.stdout.fileno(), os.fsencode(lines + "\n"))


def _between(least: int, most: int) -> Callable[[str], int]:
    def number(text: str) -> int:
        if not text.isdecimal() or not least <= int(text) <= most:
            raise argparse.ArgumentTypeError(f"'{text}' is not a whole number from {least} to {most}")
        return int(text)

    return number
