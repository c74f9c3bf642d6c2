"""Supervise background agents, which go on after the command that started them returns."""

import argparse
import json
import os
import sys
from collections.abc import Callable, Iterable, Mapping
from typing import Any

import msgspec

from tracerig.agents.swarm import Event, Info, NotReady, Sent, Swarm, TimedOut
from tracerig.agents.swarm.supervisor import GRACE_SECONDS, READY_SECONDS
from tracerig.agents.vendors import vendor_names
from tracerig.cli._values import count, duration
from tracerig.errors import InputError, TracerigError

_TIMED_OUT = 124
_WATCHED_BACKLOG = 20
Action = Callable[[Swarm, argparse.Namespace], int]


def main(argv: list[str]) -> int:
    args = _parse(argv)
    action: Action = args.action
    try:
        return action(Swarm(args.root), args)
    except (NotReady, TimedOut) as error:
        _complain(error)
        return os.EX_TEMPFAIL if isinstance(error, NotReady) else _TIMED_OUT


def _parse(argv: list[str]) -> argparse.Namespace:
    """Options may stand anywhere, even between ID and TEXT, which argparse's subcommands do not allow."""
    overview, commands = _parsers()
    end = argv.index("--") if "--" in argv else len(argv)
    words, passed = argv[:end], argv[end + 1 :]
    named = (at for at, word in enumerate(words) if word in commands and words[at - 1 : at] != ["--root"])
    if (at := next(named, None)) is None:
        return overview.parse_args(words)  # which prints help, or an error
    name = words.pop(at)
    if name not in ("spawn", "send"):
        words += passed
    args = commands[name].parse_intermixed_args(words, argparse.Namespace(passed=passed))
    if name == "send" and passed:
        if args.text is not None or len(passed) > 1:
            commands[name].error("the message must be one argument")
        args.text = passed[0]
    return args


def _parsers() -> tuple[argparse.ArgumentParser, Mapping[str, argparse.ArgumentParser]]:
    rooted = argparse.ArgumentParser(add_help=False)
    rooted.add_argument(
        "--root",
        metavar="DIR",
        help="where the agents' state is (default: $TRACERIG_SWARM_ROOT, or ~/.local/state/tracerig/swarm)",
    )
    parser = argparse.ArgumentParser(
        "tracerig swarm", description=__doc__, parents=[rooted], allow_abbrev=False
    )
    commands = parser.add_subparsers(metavar="COMMAND", required=True)

    def command(name: str, action: Action) -> argparse.ArgumentParser:
        made = commands.add_parser(
            name, help=action.__doc__, description=action.__doc__, parents=[rooted], allow_abbrev=False
        )
        made.add_argument("--json", action="store_true", help="print JSON")
        made.set_defaults(action=action)
        return made

    spawn = command("spawn", _spawn)
    spawn.usage = "%(prog)s (--agent VENDOR | --exe PROGRAM) [OPTIONS] [TASK] [-- ARGS...]"
    spawn.epilog = "ARGS go to the program, in every turn."
    spawn.add_argument("task", metavar="TASK", nargs="?", default="", help="the first message; - reads stdin")
    spawn.add_argument("--agent", metavar="VENDOR", help=f"one of {', '.join(vendor_names())}")
    spawn.add_argument(
        "--exe", metavar="PROGRAM", help="a child that speaks the protocol, or the vendor's CLI"
    )
    spawn.add_argument("--name", metavar="ID", help="the agent's id (default: a new one)")
    spawn.add_argument("--cwd", metavar="DIR", default=".", help="its working directory (default: this one)")
    spawn.add_argument("--model", metavar="M", help="passed to the child")
    spawn.add_argument("--provider", metavar="P", help="passed to the child; not with --agent")
    spawn.add_argument("--trace", action="store_true", help="record it with the built-in tracer")
    spawn.add_argument("--keep", choices=("all", "model"), default="all", help="whose bytes --trace keeps")

    send = command("send", _send)
    send.add_argument("id", metavar="ID")
    send.add_argument("text", metavar="TEXT", nargs="?", help="the message; - reads stdin")
    send.add_argument("--cancel", action="store_true", help="first, cancel the turn in flight")
    send.add_argument("--shutdown", action="store_true", help="last, ask the agent to exit")
    _add_seconds(send, "--ready-timeout", READY_SECONDS, "how long to try an inbox that is not up yet")
    for each in (spawn, send):
        each.add_argument("--wait", action="store_true", help="wait for the turn's end, and print the reply")
        _add_seconds(each, "--timeout", None, f"with --wait: exit {_TIMED_OUT} after this long")

    command("list", _list)

    log = command("log", _log)
    log.add_argument("id", metavar="ID")
    log.add_argument("-f", "--follow", action="store_true", help="go on until the agent ends")
    log.add_argument("-n", "--last", metavar="N", type=count, help="begin at the last N events")

    stop = command("stop", _stop)
    stop.add_argument("ids", metavar="ID", nargs="*")
    stop.add_argument("--all", action="store_true", help="every running agent")
    _add_seconds(stop, "--grace", GRACE_SECONDS, "the time until SIGKILL")

    command("resume", _resume).add_argument("id", metavar="ID")
    command("watch", _watch).add_argument("ids", metavar="ID", nargs="*", help="(default: all)")
    return parser, commands.choices


def _spawn(swarm: Swarm, args: argparse.Namespace) -> int:
    """start an agent, and print its id"""
    task = _text(args.task)
    if not task and args.agent and args.passed and not args.passed[0].startswith("-"):
        raise InputError(
            f"what follows -- goes to {args.agent}, and there is no task.", "Put the task first."
        )
    _check_wait(args, task)
    info = swarm.spawn(
        task,
        exe=args.exe,
        vendor=args.agent,
        args=args.passed,
        name=args.name,
        cwd=args.cwd,
        model=args.model,
        provider=args.provider,
        trace=args.trace,
        keep=args.keep,
    )
    if not args.wait:
        return _print_started(info, args)
    print(info.id, file=sys.stderr, flush=True)
    return _print_reply(swarm, info.id, None, args)


def _send(swarm: Swarm, args: argparse.Namespace) -> int:
    """give a running agent a message, or cancel its turn"""
    if args.text is None and not (args.cancel or args.shutdown):
        raise InputError("there is nothing to send.", "Give TEXT, --cancel or --shutdown.")
    text = None if args.text is None else _text(args.text)
    _check_wait(args, text)
    if args.cancel:
        swarm.cancel(args.id, ready_timeout=args.ready_timeout)
    sent = None if text is None else swarm.send(args.id, text, ready_timeout=args.ready_timeout)
    status = _print_reply(swarm, args.id, sent, args) if args.wait else 0
    if args.shutdown:
        swarm.shutdown(args.id, ready_timeout=args.ready_timeout)
    if args.json and not args.wait:
        _print_json(swarm.info(args.id))
    return status


def _list(swarm: Swarm, args: argparse.Namespace) -> int:
    """list the agents, with the status and activity of each"""
    errors: list[Exception] = []
    _print_agents(swarm.agents(errors.append), args)
    return _complain(*errors)


def _log(swarm: Swarm, args: argparse.Namespace) -> int:
    """print an agent's transcript or, with --json, every event"""
    _print_events(
        ((args.id, event) for event in swarm.events(args.id, last=args.last, follow=args.follow)), args
    )
    return 0


def _stop(swarm: Swarm, args: argparse.Namespace) -> int:
    """end agents, and every process that they started"""
    from concurrent.futures import ThreadPoolExecutor

    if bool(args.ids) == args.all:
        raise InputError("it is not clear what to stop.", "Give either ids or --all.")
    errors: list[Exception] = []
    ids = args.ids or [info.id for info in swarm.agents(errors.append) if info.status == "running"]
    stopped = []
    with ThreadPoolExecutor(len(ids) or 1) as pool:
        for stop in [pool.submit(swarm.stop, id, grace=args.grace) for id in ids]:
            try:
                stopped.append(stop.result())
            except (TracerigError, OSError) as error:
                errors.append(error)
    if stopped or args.json:
        _print_agents(stopped, args)
    return _complain(*errors)


def _resume(swarm: Swarm, args: argparse.Namespace) -> int:
    """start an ended agent again, on its session and in today's environment"""
    return _print_started(swarm.resume(args.id), args)


def _watch(swarm: Swarm, args: argparse.Namespace) -> int:
    """show activity and transcripts live; without a terminal, as lines until no agent runs"""
    from tracerig.agents.swarm.screen import Screen
    from tracerig.report.terminal import console

    if sys.stdout.isatty() and not (args.json or console().is_dumb_terminal):
        Screen(swarm, args.ids, console()).run()
    else:
        _print_events(swarm.watch(args.ids, last=_WATCHED_BACKLOG), args, named=True)
    return 0


def _print_started(info: Info, args: argparse.Namespace) -> int:
    if args.json:
        _print_json(info)
    else:
        print(info.id)
    return 0


def _print_reply(swarm: Swarm, id: str, sent: Sent | None, args: argparse.Namespace) -> int:
    from tracerig.report.text import printable

    reply = swarm.reply(id, sent, timeout=args.timeout)
    if args.json:
        _print_json(swarm.info(id), reply=reply._asdict())
    elif reply.text:
        print(printable(reply.text))
    if reply.error:
        _complain(TracerigError(f"{id}: {reply.error}", f"See `tracerig swarm log {id}`."))
    return 1 if reply.error else 0


def _print_agents(agents: list[Info], args: argparse.Namespace) -> None:
    if args.json:
        _print_json({"agents": agents})
        return
    from tracerig.agents.swarm.display import table
    from tracerig.report.terminal import console

    out = console()
    for line in table(agents, width=out.width if out.is_terminal else None):
        out.print(line)


def _print_events(events: Iterable[tuple[str, Event]], args: argparse.Namespace, named: bool = False) -> None:
    if args.json:
        for id, event in events:
            _print_json(event, **({"id": id} if named else {}))
        return
    from tracerig.agents.swarm.display import parts
    from tracerig.report.terminal import console

    out = console()
    for id, event in events:
        if shown := parts(event):
            head, text = shown
            name = f"{id} " if named else ""
            sys.stdout.write(name)
            if out.is_terminal:
                out.print(head, end="")
            else:
                sys.stdout.write(head.plain)
            # Indented, so that no line of the text can pass for an event.
            print(text.replace("\n", f"\n{name}{' ' * len(head)}"), flush=True)


def _print_json(record: object, **more: Any) -> None:
    print(json.dumps({"version": 1, **more, **msgspec.to_builtins(record)}), flush=True)


def _complain(*errors: Exception) -> int:
    for error in errors:
        from tracerig.report.text import printable

        print(f"tracerig: {printable(str(error))}", file=sys.stderr)
    return 2 if errors else 0


def _check_wait(args: argparse.Namespace, text: str | None) -> None:
    if args.wait and not (text and text.strip()):
        raise InputError("there is no message whose reply to wait for.", "Give one, or leave out --wait.")
    if args.timeout is not None and not args.wait:
        raise InputError("--timeout limits only --wait.", "Add --wait, or leave it out.")


def _text(given: str) -> str:
    return os.fsdecode(sys.stdin.buffer.read()).removesuffix("\n") if given == "-" else given


def _add_seconds(parser: argparse.ArgumentParser, flag: str, default: float | None, summary: str) -> None:
    summary += "" if default is None else f" (default: {default:g})"
    parser.add_argument(flag, metavar="SECONDS", type=duration, default=default, help=summary)
