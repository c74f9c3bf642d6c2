"""The launch options, checked and with their files read."""

import os
import re
import shutil
from collections.abc import Sequence
from dataclasses import dataclass, field
from pathlib import Path
from urllib.parse import urlsplit

from tracerig.agents.acp.identity import Identity
from tracerig.agents.acp.instructions import BASE, standing_instructions
from tracerig.agents.acp.reading import LIMIT, decode, read_limited
from tracerig.agents.acp.result import Ended

_DEFAULT_RELAY = "ws://localhost:3000"
_WEEK = 7 * 24 * 3600
_LONGEST_TITLE = 80
# Adapters that speak ACP with no subcommand, and so do not get the default `acp`.
_TAKE_NO_ARGUMENTS = frozenset(
    {"buzz-agent", "claude-agent-acp", "claude-code", "claude-code-acp", "claudecode", "codex", "codex-acp"}
)


@dataclass(frozen=True, kw_only=True)
class Options:
    """One field for each flag of `tracerig run`."""

    task: str
    agent_command: str | None = None
    agent_args: Sequence[str] = ("acp",)
    output: str | None = None
    trace: str | None = None
    keep: str = "all"
    max_turn_duration: int = 7200
    idle_timeout: int = 900
    permission_mode: str = "bypassPermissions"
    model: str | None = None
    effort_level: str | None = None
    mcp_command: str | None = None
    session_title: str | None = None
    system_prompt: str | None = None
    system_prompt_file: str | None = None
    team_instructions: str | None = None
    base_prompt_file: str | None = None
    no_base_prompt: bool = False
    private_key: str | None = field(default=None, repr=False)
    relay_url: str | None = None
    agent_owner: str | None = None
    memory: bool = True
    no_memory: bool = False


@dataclass(frozen=True, kw_only=True)
class Settings:
    options: Options
    command: tuple[str, ...]
    mcp_command: str | None
    cwd: str
    instructions: str
    title: str
    identity: Identity | None
    relay_url: str | None


def load_settings(options: Options) -> Settings:
    """Blocks as long as a prompt file does."""
    command = _command(options)
    if not 0 < options.max_turn_duration <= _WEEK:
        raise _invalid("--max-turn-duration is out of range.", f"Give 1 to {_WEEK} seconds.")
    _check_destinations(options)
    base = _read_prompt(options.base_prompt_file, "--base-prompt-file", BASE)
    persona = _read_prompt(options.system_prompt_file, "--system-prompt-file", options.system_prompt)
    identity = _identity(options)
    words = re.sub(r"[\x00-\x1f\x7f-\x9f]", "", " ".join((options.session_title or "").split())).split()
    return Settings(
        options=options,
        command=command,
        cwd=_working_directory(),
        mcp_command=_mcp_command(options.mcp_command),
        instructions=standing_instructions(
            None if options.no_base_prompt else base, persona, options.team_instructions
        ),
        title=" ".join(words)[:_LONGEST_TITLE].rstrip(),
        identity=identity,
        relay_url=_relay_url(options) or (_DEFAULT_RELAY if identity else None),
    )


def _invalid(cause: str, next_step: str) -> Ended:
    return Ended("invalid", "invalid_configuration", cause, next_step)


def _command(options: Options) -> tuple[str, ...]:
    program = "goose" if options.agent_command is None else options.agent_command
    if options.agent_command is None and not shutil.which(program):
        cause = "there is no --agent-command, and its default, goose, is not on PATH."
        raise Ended("invalid", "invalid_arguments", cause, "Name the agent: --agent-command opencode")
    if not program.strip():
        raise _invalid("--agent-command is empty.", "Name the agent's program.")
    name = re.sub("[ _]", "-", Path(program).name.lower())
    arguments = [word for argument in options.agent_args if (word := argument.strip())]
    if name in _TAKE_NO_ARGUMENTS and [word.lower() for word in arguments] == ["acp"]:
        return (program,)
    return (program, *(arguments or (["acp"] if name == "goose" else [])))


def _mcp_command(command: str | None) -> str | None:
    """ACP asks for an absolute path. One that is given so may exist only inside the agent's sandbox."""
    if not command or os.path.isabs(command):
        return command
    if "\0" in command or not (found := shutil.which(command)):
        raise _invalid(
            f"cannot run --mcp-command {command}: there is no such program.",
            "Give the path of an executable, or a name on PATH, with no arguments.",
        )
    return str(Path(found).absolute())


def _check_destinations(options: Options) -> None:
    """A finished turn must not be lost to a mistyped path, nor an input to an output."""
    inputs = (options.task, options.system_prompt_file, options.base_prompt_file)
    taken = {os.path.realpath(path) for path in inputs if path and path != "-"}
    for flag, path in (("--output", options.output), ("--trace", options.trace)):
        if path is None:
            continue
        real = os.path.realpath(path)
        if path == "-":
            raise _invalid(f"{flag} is `-`, but standard output is for the result.", "Name a file.")
        if real in taken:
            raise _invalid(f"{flag} {path} is also another file of this run.", "Give it a name of its own.")
        taken.add(real)
        folder = os.path.dirname(real)
        writable = os.access(path, os.W_OK) if os.path.exists(path) else os.access(f"{folder}/.", os.W_OK)
        if os.path.isdir(real) or path.endswith("/") or not writable:
            raise _invalid(f"cannot write {flag} {path}.", "Name a file in a folder that you may write.")


def _read_prompt(path: str | None, flag: str, otherwise: str | None) -> str | None:
    if path is None:
        return otherwise
    try:
        raw = read_limited(path)
        if len(raw) > LIMIT:
            raise _invalid(f"{flag} {path} is larger than 1 MiB.", "Shorten it.")
        return decode(raw).replace("\r\n", "\n")
    except OSError as error:
        raise _invalid(f"cannot read {flag} {path}: {error.strerror}.", "Check the path.") from None
    except ValueError as error:
        raise _invalid(f"{flag} {path}: {error}.", "Save it as UTF-8.") from None


def _identity(options: Options) -> Identity | None:
    if options.private_key is None:
        return None
    try:
        return Identity.parse(options.private_key)
    except ValueError as error:
        cause = f"the private key is not valid: {error}."
        raise _invalid(cause, "Mend --private-key or BUZZ_PRIVATE_KEY.") from None


def _relay_url(options: Options) -> str | None:
    if options.relay_url is None:
        return None
    try:
        parts = urlsplit(options.relay_url)
        if parts.scheme in ("ws", "wss", "http", "https") and parts.hostname and parts.port != 0:
            return options.relay_url
    except ValueError:
        pass
    raise _invalid(
        "the relay's address is not a ws, wss, http or https URL.", "Mend --relay-url or BUZZ_RELAY_URL."
    )


def _working_directory() -> str:
    try:
        return os.getcwdb().decode()
    except (OSError, UnicodeDecodeError):
        cause = "the working directory is gone, or its path is not UTF-8."
        raise Ended("invalid", "invalid_working_directory", cause, "Run it from another one.") from None
