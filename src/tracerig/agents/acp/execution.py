"""A valid task, from the launch of its agent to the files that it leaves."""

import asyncio
import os
from functools import partial
from pathlib import Path

from tracerig.agents.acp.background import in_background, say
from tracerig.agents.acp.client import OtherProtocol
from tracerig.agents.acp.identity import conceal
from tracerig.agents.acp.launch import granted_variables, launched
from tracerig.agents.acp.result import Ended, Result
from tracerig.agents.acp.session import Recall, Session
from tracerig.agents.acp.settings import Settings
from tracerig.agents.acp.signals import Signals
from tracerig.agents.acp.task import Task

_SAVE_SECONDS = 10


def execute(settings: Settings, task: Task, signals: Signals) -> Result:
    recall = _memory(settings)
    signals.check()
    session = Session(settings, task, signals, recall)
    with granted_variables(settings) as variables:

        def attempt(version: int) -> Result:
            with launched(settings, variables) as tree:
                return asyncio.run(session.run(tree, variables, version))

        try:
            result = attempt(2)
        except OtherProtocol as error:
            # A connection may be initialized only once, even if that failed.
            say(f"starting the agent again with protocol 1: {error}.")
            result = attempt(1)
    for finish in (partial(_save_text, session.text, settings), partial(_check_trace, settings)):
        try:
            finish()
        except Ended as ended:
            if result.status == "completed":
                result = ended.result
            else:
                say(str(ended))
    return result


def _memory(settings: Settings) -> Recall | None:
    options = settings.options
    has_owner = options.agent_owner or (settings.identity and os.environ.get("BUZZ_AUTH_TAG"))
    if options.no_memory or not options.memory or not has_owner:
        return None
    from tracerig.agents.acp.memory import SECONDS, Memory, Unavailable  # slow, and seldom needed

    async def recall() -> str | None:
        try:
            async with asyncio.timeout(SECONDS):
                return await asyncio.wrap_future(in_background(Memory(settings).recall))
        except (Unavailable, TimeoutError) as error:
            say(f"going on without memory: {str(error) or f'the relay took more than {SECONDS} s'}.")
            return None

    return recall


def _save_text(text: str, settings: Settings) -> None:
    if (path := settings.options.output) is None:
        return
    data = conceal(text.encode(), settings.identity)
    try:
        in_background(lambda: Path(path).write_bytes(data)).result(_SAVE_SECONDS)
    except OSError as error:
        cause = f"cannot write --output {path}: {error.strerror or 'it blocks'}."
        raise Ended(
            "failed", "output_failed", cause, "The agent did run: check before you repeat it."
        ) from None


def _check_trace(settings: Settings) -> None:
    if settings.options.trace is not None:
        from tracerig.agents.acp.trace import check_trace  # the reader is needed only here

        check_trace(Path(settings.options.trace), settings.identity)
