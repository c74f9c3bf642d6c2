"""The conversation with a running agent, against the deadline and the signals."""

import asyncio
import contextlib
import logging
import time
from collections.abc import AsyncIterator, Awaitable, Callable, Iterator, Mapping
from typing import Any

from acp import RequestError

from tracerig.agents.acp.background import say
from tracerig.agents.acp.client import BadReply, Client
from tracerig.agents.acp.instructions import joined, section
from tracerig.agents.acp.result import Ended, Result
from tracerig.agents.acp.settings import Settings
from tracerig.agents.acp.signals import Signals
from tracerig.agents.acp.task import Task
from tracerig.process import Tree

Recall = Callable[[], Awaitable[str | None]]
_CANCEL_SECONDS = 5
# For an agent to save its state and exit, once its input has ended.
_EXIT_SECONDS = 2

# Without a handler they would print a traceback for each broken pipe, which the result explains better.
for _library in ("acp", "asyncio"):
    logging.getLogger(_library).addHandler(logging.NullHandler())


class Session:
    """The clock starts when this is made."""

    def __init__(self, settings: Settings, task: Task, signals: Signals, recall: Recall | None) -> None:
        self._settings, self._task, self._signals, self._recall = settings, task, signals, recall
        self._seconds = min(task.max_duration_ms / 1000, settings.options.max_turn_duration)
        self._deadline = time.monotonic() + self._seconds
        self._stage = "start-up"
        # What the agent said in its turn, however that ended.
        self.text = ""

    async def run(self, tree: Tree, variables: Mapping[str, str], version: int) -> Result:
        """Raises OtherProtocol, before anything of the task is sent, if `version` is 2 and will not do."""
        async with _pipes(tree) as (writer, reader):
            client = Client(self._settings, writer, reader, version)
            work = asyncio.create_task(self._converse(client, variables))
            with _readable(self._signals.fileno()) as signalled, _readable(tree.fileno()) as gone:
                try:
                    await self._supervise(client, work, signalled)
                    result = work.result()
                except Ended as ended:
                    result = ended.result
                    await _cancel(client, work)
                finally:
                    await client.close()
                    work.cancel()
                    await asyncio.wait([work])
                if result.status == "completed":
                    writer.close()
                    await _first([gone, signalled], min(_EXIT_SECONDS, self._deadline - time.monotonic()))
        # An agent written in JavaScript may cut its text between the halves of a surrogate pair.
        halves = "".join(client.chunks).encode("utf-16", "surrogatepass")
        self.text = halves.decode("utf-16", "replace")
        return result

    async def _supervise(
        self, client: Client, work: asyncio.Task[Result], signalled: asyncio.Future[None]
    ) -> None:
        """Return when the work is done. Raise `Ended` if it must be cut short."""
        patience = max(self._settings.options.idle_timeout, 1)
        while True:
            self._signals.check()
            if work.done():
                return
            now = time.monotonic()
            silence = now - client.last_heard if client.in_turn else 0
            if now >= self._deadline:
                cause = f"the deadline of {self._seconds:g} s passed during {self._during(client)}."
                raise Ended(
                    "timed_out", "deadline_exceeded", cause, "Raise maxDurationMs or --max-turn-duration."
                )
            if silence >= patience:
                cause = f"the agent sent nothing for {patience} s of its turn."
                raise Ended("failed", "agent_idle_timeout", cause, "Raise --idle-timeout.")
            await _first([work, signalled], min(self._deadline - now, patience - silence))

    async def _converse(self, client: Client, variables: Mapping[str, str]) -> Result:
        code = "agent_initialize_failed"
        try:
            await client.initialize()
            code, self._stage = "agent_execution_failed", "the fetch of memory"
            memory = await self._recall() if self._recall else None
            self._stage = "the session"
            instructions = joined(self._settings.instructions, section("core-memory", memory))
            reason = await client.perform(instructions, self._task.prompt, variables)
        except (RequestError, BadReply, OSError) as error:
            return Result(
                "failed", code, f"the agent failed during {self._during(client)}: {_describe(error)}"
            )
        if reason == "cancelled":
            return Result("cancelled", "agent_cancelled", "the agent cancelled its own turn.")
        if reason != "end_turn":
            say(f"the agent stopped with {reason}, so the task may be unfinished.")
        elif not "".join(client.chunks).strip():
            say(f"the turn ended with {reason} and no text: check that the agent can reach its model.")
        return Result("completed", reason)

    def _during(self, client: Client) -> str:
        return "the turn" if client.prompted else self._stage


async def _cancel(client: Client, work: asyncio.Task[Result]) -> None:
    if client.in_turn:
        with contextlib.suppress(OSError):
            async with asyncio.timeout(_CANCEL_SECONDS):
                await client.cancel()
                await asyncio.wait([work])


def _describe(error: Exception) -> str:
    if isinstance(error, RequestError):
        return f"{error} (error {error.code})" + (f" {error.data}" if error.data else "")
    return "it exited, or closed its pipes." if isinstance(error, OSError) else f"{error}."


async def _first(futures: list[asyncio.Future[Any]], seconds: float) -> None:
    await asyncio.wait(futures, timeout=max(seconds, 0), return_when=asyncio.FIRST_COMPLETED)


@contextlib.contextmanager
def _readable(descriptor: int) -> Iterator[asyncio.Future[None]]:
    loop = asyncio.get_running_loop()
    ready: asyncio.Future[None] = loop.create_future()

    def notice() -> None:
        loop.remove_reader(descriptor)
        ready.set_result(None)

    loop.add_reader(descriptor, notice)
    try:
        yield ready
    finally:
        loop.remove_reader(descriptor)


@contextlib.asynccontextmanager
async def _pipes(tree: Tree) -> AsyncIterator[tuple[asyncio.StreamWriter, asyncio.StreamReader]]:
    loop, reader = asyncio.get_running_loop(), asyncio.StreamReader()
    incoming, _ = await loop.connect_read_pipe(lambda: asyncio.StreamReaderProtocol(reader), tree.stdout)
    outgoing, flow = await loop.connect_write_pipe(
        lambda: asyncio.StreamReaderProtocol(asyncio.StreamReader()), tree.stdin
    )
    try:
        yield asyncio.StreamWriter(outgoing, flow, None, loop), reader
    finally:
        incoming.close()
        if not outgoing.is_closing():
            outgoing.abort()
