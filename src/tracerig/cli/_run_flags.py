"""The flags of `tracerig run`, and the variables that stand in for them. Both are buzz-acp's."""

import argparse
import dataclasses
from collections.abc import Callable, Mapping, Sequence
from typing import Any, NamedTuple, NoReturn

from tracerig.agents.acp.result import Ended
from tracerig.agents.acp.settings import Options
from tracerig.cli._values import utf8_text
from tracerig.errors import suggest

_MODES = ("bypassPermissions", "acceptEdits", "default", "auto", "dontAsk", "plan")
_EPILOG = """\
the task, one JSON object of at most 1 MiB:
  {"version": 1, "taskId": "t-1", "prompt": "...", "maxDurationMs": 120000}
  With a key or a relay it also needs "agentPubkey", in lower-case hex.

exit status:
  0 completed, 1 failed, 2 invalid, 124 timed_out, 130 or 143 cancelled by SIGINT or SIGTERM

Every flag but --task, --output, --trace and --keep has a variable, which the flag beats: BUZZ_PRIVATE_KEY,
BUZZ_RELAY_URL, and BUZZ_ACP_ before the names of the rest, as in BUZZ_ACP_AGENT_COMMAND. The flags of
buzz-acp's service, such as --agents, --heartbeat-interval and --initial-message, do nothing."""


def _path(value: str) -> str:
    if not value:
        raise argparse.ArgumentTypeError("the path is empty")
    return value


def _seconds(value: str) -> int:
    if not value.isdecimal() or len(value) > 20:
        raise argparse.ArgumentTypeError(f"'{value}' is not a whole number of seconds")
    return int(value)


def _words(value: str) -> list[str]:
    return value.split(",")


def _mode(value: str) -> str:
    for mode in _MODES:
        if value.replace("-", "").lower() == mode.lower():
            return mode
    raise argparse.ArgumentTypeError(f"there is no mode '{value}'. {suggest(value, _MODES).rstrip('.')}")


def _switch(value: str) -> bool:
    if value.lower() not in ("true", "yes", "on", "1", "false", "no", "off", "0"):
        raise argparse.ArgumentTypeError(f"'{value}' is neither true nor false")
    return value.lower() in ("true", "yes", "on", "1")


class _Flag(NamedTuple):
    metavar: str
    read: Callable[[str], Any]
    help: str


_FLAGS = {
    "agent-command": _Flag("CMD", str, "the agent's program (default: goose)"),
    "agent-args": _Flag(
        "A,B", _words, "its arguments, between commas (default: acp). Write --agent-args=--x, or '' for none"
    ),
    "permission-mode": _Flag(
        "MODE",
        _mode,
        "the default, bypassPermissions, lets the agent run any command and change any file without asking. "
        "acceptEdits grants only edits; default, auto, dontAsk and plan refuse whatever the agent asks for. "
        "If the agent cannot be held to the mode, the task is not run",
    ),
    "max-turn-duration": _Flag("SECONDS", _seconds, "caps the task's maxDurationMs (default: 7200)"),
    "idle-timeout": _Flag("SECONDS", _seconds, "fail after this much silence in the turn (default: 900)"),
    "turn-timeout": _Flag("SECONDS", _seconds, "an older name for --idle-timeout"),
    "model": _Flag("ID", utf8_text, "set where the agent offers it"),
    "effort-level": _Flag("LEVEL", utf8_text, "set where the agent offers it"),
    "mcp-command": _Flag("CMD", utf8_text, "an MCP server for the session: a path, or a name on PATH"),
    "session-title": _Flag("TEXT", utf8_text, "a title for the session"),
    "system-prompt": _Flag("TEXT", utf8_text, "standing instructions for this agent"),
    "system-prompt-file": _Flag("FILE", _path, "the same, from a file"),
    "team-instructions": _Flag("TEXT", utf8_text, "standing instructions for its whole team"),
    "base-prompt-file": _Flag("FILE", _path, "replaces the base prompt"),
    "no-base-prompt": _Flag("", _switch, "leave out the base prompt and the Task Session section"),
    "private-key": _Flag(
        "KEY", utf8_text, "the agent's Nostr key, hex or nsec. Prefer the variable: ps shows flags"
    ),
    "relay-url": _Flag("URL", utf8_text, "its relay (default with a key: ws://localhost:3000)"),
    "agent-owner": _Flag("PUBKEY", utf8_text, "fetch the core memory that the agent keeps for this owner"),
    "memory": _Flag("", _switch, "fetch it (the default)"),
    "no-memory": _Flag("", _switch, "do not fetch it"),
}
_VARIABLES = {"private-key": ("BUZZ_PRIVATE_KEY", "BUZZ_ACP_PRIVATE_KEY"), "relay-url": ("BUZZ_RELAY_URL",)}
# Where one of a pair is given as a flag, neither is inherited.
_RIVALS = (
    ("system-prompt", "system-prompt-file"),
    ("base-prompt-file", "no-base-prompt"),
    ("memory", "no-memory"),
)
_SERVICE_FLAGS = """
    agents allowed-respond-to background-idle-timeout channels config context-message-limit dedup
    exit-after-inactivity heartbeat-interval heartbeat-prompt heartbeat-prompt-file idle-pool-sleep
    initial-message kinds max-turns-per-session multiple-event-handling respond-to respond-to-allowlist
    session-policy subscribe turn-liveness-secs"""
_SERVICE_SWITCHES = "lazy-pool no-ignore-self no-mention-filter no-presence no-typing relay-observer"


class _Parser(argparse.ArgumentParser):
    def error(self, message: str) -> NoReturn:
        raise _invalid(f"{message}.")


def parse(argv: Sequence[str], environment: Mapping[str, str], description: str) -> Options:
    """Raises `Ended` for bad arguments, and exits after `--help`."""
    namespace, unknown = _parser(description).parse_known_args(argv)
    if unknown and unknown[0].startswith("--"):
        # Only the name, as the value may be a key.
        name = unknown[0].partition("=")[0]
        known = [f"--{each}" for each in (*_FLAGS, "task", "output", "trace", "keep")]
        raise _invalid(f"there is no flag {name}.", suggest(name, known))
    if unknown:
        raise _invalid("an argument belongs to no flag.", "Put commas, not spaces, between --agent-args.")
    flags = {name.replace("_", "-"): value for name, value in vars(namespace).items()}
    if "task" not in flags:
        raise _invalid("there is no --task.")
    if "keep" in flags and "trace" not in flags:
        raise _invalid("--keep is about a trace, and there is no --trace.")
    settled = {*flags, *(name for pair in _RIVALS if flags.keys() & pair for name in pair)}
    given = {name: value for name in _FLAGS.keys() - settled if (value := _inherit(name, environment)) != ""}
    given |= flags
    for one, other in _RIVALS:
        # BUZZ_ACP_MEMORY=true only states the default.
        if given.get(one) and given.get(other) and (one != "memory" or one in flags):
            raise _invalid(f"--{one} and --{other} are both set, as flags or as variables.", "Keep one.")
    if "turn-timeout" in given:
        given.setdefault("idle-timeout", given["turn-timeout"])
    fields = {field.name: field.name.replace("_", "-") for field in dataclasses.fields(Options)}
    return Options(**{field: given[name] for field, name in fields.items() if name in given})


def _inherit(name: str, environment: Mapping[str, str]) -> Any:
    """The value of the flag's variable, or "" for none. Empty is unset, except that it means no arguments."""
    for variable in _VARIABLES.get(name, (f"BUZZ_ACP_{name.upper().replace('-', '_')}",)):
        if environment.get(variable) or (name == "agent-args" and variable in environment):
            try:
                return _FLAGS[name].read(environment[variable])
            except argparse.ArgumentTypeError as error:
                raise _invalid(f"{variable}: {error}.") from None
    return ""


def _parser(description: str) -> _Parser:
    parser = _Parser(
        prog="tracerig run",
        usage="%(prog)s --agent-command CMD [--agent-args A,B] --task FILE|- [FLAGS]",
        description=description,
        epilog=_EPILOG,
        formatter_class=argparse.RawDescriptionHelpFormatter,
        allow_abbrev=False,
        argument_default=argparse.SUPPRESS,
    )
    parser.add_argument("--task", metavar="FILE|-", type=_path, help="the task, or - for standard input")
    parser.add_argument("--output", metavar="FILE", type=_path, help="save the text of the agent's turn")
    parser.add_argument("--trace", metavar="FILE", type=_path, help="record its LLM calls, as `trace` does")
    parser.add_argument("--keep", choices=("all", "model"), help="whose bytes --trace keeps (default: all)")
    for name, flag in _FLAGS.items():
        if flag.read is _switch:
            parser.add_argument(f"--{name}", action="store_true", help=flag.help)
        else:
            action = "extend" if flag.read is _words else "store"
            parser.add_argument(
                f"--{name}", action=action, metavar=flag.metavar, type=flag.read, help=flag.help
            )
    for names, action in ((_SERVICE_FLAGS, "store"), (_SERVICE_SWITCHES, "store_true")):
        for name in names.split():
            parser.add_argument(f"--{name}", action=action, help=argparse.SUPPRESS)
    return parser


def _invalid(cause: str, next_step: str = "See `tracerig run --help`.") -> Ended:
    return Ended("invalid", "invalid_arguments", cause, next_step)
