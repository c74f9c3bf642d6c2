"""The calls in flight: their order, the gates that hold their replies, and their records."""

import asyncio
import contextlib
import hashlib
import itertools
from collections import Counter, defaultdict
from collections.abc import Awaitable, Callable, Iterator
from dataclasses import dataclass, field
from typing import Literal

import msgspec

from tracerig.model.ledger import Call
from tracerig.model.llm import Outcome, Reply
from tracerig.model.script import Script
from tracerig.provider.apis import dialect_for
from tracerig.provider.apis.base import BadRequest, Dialect, Json, Prompt
from tracerig.provider.compression import decompress
from tracerig.provider.exchange import Request, Response, Sink


@dataclass(frozen=True)
class Question:
    """A request that its API understands."""

    api: Dialect
    request: Request
    # Without content encoding.
    raw: bytes
    body: Json
    prompt: Prompt

    @property
    def client(self) -> str:
        return next(iter(self.request.keys), "")

    @property
    def prewarm(self) -> bool:
        return self.body.get("type") == "response.create" and self.body.get("generate") is False


async def question_in(
    response: Response, otherwise: Callable[[Response], Awaitable[None]]
) -> Question | None:
    """The call that a request makes. If it makes none, it has been answered: with 400, or by `otherwise`."""
    request = response.request
    if request.method != "POST" or not (api := dialect_for(request.path)):
        await otherwise(response)
        return None
    try:
        return read_question(api, request)
    except BadRequest as error:
        await response.json(400, api.error(400, str(error)))
        return None


def read_question(api: Dialect, request: Request, message: bytes | None = None) -> Question:
    """From the request's body, or from a message of the WebSocket that it opened. Raises BadRequest."""
    try:
        raw = (
            decompress(request.body, request.headers.get("content-encoding", ""))
            if message is None
            else message
        )
        body = msgspec.json.decode(raw, type=Json)
    except (msgspec.DecodeError, UnicodeError, RecursionError) as error:
        raise BadRequest(f"The body is not a JSON object: {error}.") from error
    except ValueError as error:
        raise BadRequest(str(error)) from error
    return Question(api, request, raw, body, api.read(body, request.target))


@dataclass
class Flight:
    """One call, filled in as its reply is sent."""

    question: Question
    index: int
    # Which of its client's calls this is, from 1.
    number: int
    streamed: bool = False
    concurrent: int = 1
    outcome: Outcome = "incomplete"
    reply: Reply = field(default_factory=Reply)
    response_model: str | None = None
    response_id: str | None = None
    stopped: Literal["cut", "stall", "client"] | None = None


class Calls:
    """`announce` gets a key=value line when a call waits for other clients."""

    def __init__(self, script: Script, announce: Callable[[str], None] = lambda _: None) -> None:
        self._script = script
        self._announce = announce
        self._indexes = itertools.count()
        self._made: Counter[str] = Counter()
        self._flying: Counter[str] = Counter()
        new_gate = asyncio.get_running_loop().create_future
        self._all_clients: asyncio.Future[None] = new_gate()
        self._all_calls: defaultdict[str, asyncio.Future[None]] = defaultdict(new_gate)

    @contextlib.contextmanager
    def record(self, question: Question, sink: Sink) -> Iterator[Flight]:
        """The call goes in the ledger however the block ends."""
        client = question.client
        self._made[client] += not question.prewarm
        flight = Flight(question, next(self._indexes), self._made[client])
        counted = Counter({client: int(not question.prewarm)})
        self._flying += counted
        try:
            yield flight
        except BaseException:
            # A cut that is meant for one call takes the others on its connection with it.
            flight.stopped = flight.stopped or ("cut" if sink.wire.was_cut else "client")
            raise
        finally:
            self._flying -= counted
            sink.calls.append(_call(flight, sink))

    async def gather(self, flight: Flight, sink: Sink) -> None:
        """Hold a reply until the script's gates have opened. Raises ConnectionError if the client leaves."""
        client = flight.question.client
        gates = {
            self._all_clients: len(self._flying) >= self._script.gather_clients,
            self._all_calls[client]: self._flying[client] >= self._script.gather_calls,
        }
        for gate, full in gates.items():
            if full and not gate.done():
                gate.set_result(None)
        if not self._all_clients.done():
            self._announce(f"held_call={flight.index}")
        for gate in gates:
            if not gate.done():
                await asyncio.wait([gate, sink.wire.ended], return_when=asyncio.FIRST_COMPLETED)
            if not gate.done():
                raise ConnectionAbortedError
        flight.concurrent = self._flying[client]


def _call(flight: Flight, sink: Sink) -> Call:
    question = flight.question
    return Call(
        index=flight.index,
        api=question.api.NAME,
        model=question.prompt.model,
        body=question.body,
        messages=question.prompt.messages,
        reply=flight.reply,
        outcome=flight.outcome,
        streamed=flight.streamed,
        request_sha256=hashlib.sha256(question.raw).hexdigest(),
        response_sha256=sink.digest.hexdigest(),
        tool_results=question.prompt.tool_results,
        concurrent=flight.concurrent,
        prewarm=question.prewarm,
        conversation=question.prompt.conversation,
        response_model=flight.response_model,
        response_id=flight.response_id,
        times=sink.times,
        stopped=flight.stopped if flight.outcome == "incomplete" else None,
        required=sink.required,
    )
