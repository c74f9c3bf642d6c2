"""The agent's process: its command, its environment, its standard error and its end."""

import contextlib
import os
import shutil
import string
import subprocess
from collections.abc import Iterator, Sequence
from typing import IO

import msgspec
import psutil

from tracerig.agents.acp.background import in_background, say, write_all
from tracerig.agents.acp.identity import KEY_LENGTH, Identity, conceal
from tracerig.agents.acp.result import Ended
from tracerig.agents.acp.settings import Settings
from tracerig.errors import TracerigError
from tracerig.process import Tree, tracing, wait_any

_PREFIX = "BUZZ_ACP_LAUNCH_PREFIX"
_KEY_CHARACTERS = (string.ascii_letters + string.digits).encode()
_TRACER_SECONDS = 10.0
_TRACER_POLL_SECONDS = 0.1
_STDERR_SECONDS = 2


@contextlib.contextmanager
def granted_variables(settings: Settings) -> Iterator[dict[str, str]]:
    """What the agent and its MCP server get on top of what they inherit. The key file lasts as long."""
    variables = {"BUZZ_RELAY_URL": settings.relay_url} if settings.relay_url else {}
    if not settings.identity:
        yield variables
        return
    variables |= {
        name: value
        for name, value in os.environ.items()
        if name.startswith("GIT_CONFIG_") or name in ("BUZZ_AUTH_TAG", "BUZZ_ACP_DISPLAY_NAME")
    }
    with contextlib.ExitStack() as stack:
        count = variables.get("GIT_CONFIG_COUNT") or "0"
        if not count.isdecimal():
            raise Ended("failed", "runtime_setup_failed", "GIT_CONFIG_COUNT is not a number.", "Unset it.")
        try:
            key_file = stack.enter_context(settings.identity.key_file())
        except OSError as error:
            cause = f"cannot write the key file: {error}."
            raise Ended("failed", "runtime_setup_failed", cause, "Check TMPDIR.") from None
        index = int(count)
        yield variables | {
            "BUZZ_PRIVATE_KEY": settings.identity.secret,
            "GIT_CONFIG_COUNT": str(index + 1),
            f"GIT_CONFIG_KEY_{index}": "nostr.keyfile",
            f"GIT_CONFIG_VALUE_{index}": str(key_file),
            "GIT_TERMINAL_PROMPT": "0",
        }


@contextlib.contextmanager
def launched(settings: Settings, variables: dict[str, str]) -> Iterator[Tree]:
    """The running agent. When the block ends, its whole tree is gone and its trace is written."""
    # Asked for protocol 2, the Claude adapter would switch to a draft that has other messages.
    environment = {"CLAUDE_AGENT_ACP_PROTOCOL": "v1", **os.environ, **variables}
    environment.pop("BUZZ_ACP_PRIVATE_KEY", None)
    argv, trace = [*_prefix(), *settings.command], settings.options.trace
    _require_program(argv[0])
    if trace:
        secrets = _for_the_tracer(settings.identity)
        argv, environment = _traced(argv, trace, settings.options.keep, list(secrets)), environment | secrets
    complaints, stderr = os.pipe()
    relayed = in_background(lambda: _relay(os.fdopen(complaints, "rb", buffering=0), settings.identity))
    try:
        tree = Tree(argv, env=environment, stdin=subprocess.PIPE, stdout=subprocess.PIPE, stderr=stderr)
    except (TracerigError, OSError) as error:
        raise Ended("failed", "agent_spawn_failed", str(error)) from None
    finally:
        os.close(stderr)
    try:
        yield tree
    finally:
        if trace:
            _end_traced_agent(tree)
        if not tree.stop():
            say("a process of the agent is stuck in the kernel, and has not yet died of SIGKILL.")
        with contextlib.suppress(TimeoutError):
            relayed.result(_STDERR_SECONDS)


def _prefix() -> Sequence[str]:
    """A wrapper, such as a sandbox. A broken one must never mean running without it."""
    if _PREFIX not in os.environ:
        return ()
    with contextlib.suppress(ValueError, msgspec.DecodeError):
        words = msgspec.json.decode(os.environ[_PREFIX], type=list[str])
        if words and os.path.isabs(words[0]):
            return words
    cause = f"{_PREFIX} is not a JSON list of strings that begins with an absolute path."
    raise Ended("failed", "agent_spawn_failed", cause, "Mend it, or unset it.")


def _require_program(program: str) -> None:
    if "\0" not in program and shutil.which(program):
        return
    next_step = "Check that it is installed and executable."
    if " " in program:
        next_step = "--agent-command is the program alone. Its arguments go in --agent-args, between commas."
    raise Ended("failed", "agent_spawn_failed", f"cannot run {program}: there is no such program.", next_step)


def _for_the_tracer(identity: Identity | None) -> dict[str, str]:
    """The tracer masks the value of each variable that is named like a key, and only as that spells it."""
    spellings = [form for each in identity.spellings for form in (each, each.upper())] if identity else []
    return {f"TRACERIG_MASKED_{number}_KEY": each for number, each in enumerate(spellings)}


def _traced(argv: list[str], trace: str, keep: str, withheld: list[str]) -> list[str]:
    """The agent does not inherit the `withheld` variables: its sandbox would not know to remove them."""
    tracer = tracing(trace, os.path.basename(argv[0]), keep)
    if withheld:
        # env would take such a program for an assignment.
        runner = ["/bin/sh", "-c", 'exec "$0" "$@"'] if "=" in argv[0] else []
        argv = ["/usr/bin/env", *(word for name in withheld for word in ("-u", name)), "--", *runner, *argv]
    return [*tracer, *argv]


def _end_traced_agent(tree: Tree) -> None:
    """Kill the tracer's child. The tracer then kills the rest, and finishes its file."""
    # Again and again, as a tracer that is still starting has no child yet.
    for _ in range(round(_TRACER_SECONDS / _TRACER_POLL_SECONDS)):
        with contextlib.suppress(psutil.Error):
            tracer = psutil.Process(tree.pid)
            # Only while the tree lives is that pid sure to be the tracer's.
            for child in tracer.children() if tree.poll() is None else ():
                child.kill()
        if wait_any([tree], _TRACER_POLL_SECONDS):
            return


def _relay(source: IO[bytes], identity: Identity | None) -> None:
    """Copy the agent's standard error to ours, without the key, even one that comes in two pieces."""
    held = b""
    with source:
        while True:
            more = source.read(65536)
            text = conceal(held + more, identity)
            safe = len(text)
            if more and identity:
                safe = max(len(text.rstrip(_KEY_CHARACTERS)), safe - KEY_LENGTH)
            # With nobody to read it, the agent must still be able to write.
            with contextlib.suppress(OSError):
                write_all(2, text[:safe])
            held = text[safe:]
            if not more:
                return
