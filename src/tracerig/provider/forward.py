"""The forward mode: replies from a real provider, recorded like any other."""

import asyncio
import re
import sys
from pathlib import Path

from tracerig.errors import InputError
from tracerig.model.script import Script
from tracerig.model.tape import read_tape
from tracerig.provider import readers
from tracerig.provider.apis import openai_chat
from tracerig.provider.calls import Calls, Flight, question_in
from tracerig.provider.exchange import Response
from tracerig.provider.settings import Upstream
from tracerig.provider.side import side_answer
from tracerig.provider.taped import TapedUpstream
from tracerig.provider.upstream import Answer, UpstreamClient, UpstreamFailed

_JSON_EVENT = re.compile(rb"^(data: ?)?\{", re.MULTILINE)


class Forward:
    # Clients fall back to POST when an upgrade is refused.
    on_message = None

    def __init__(self, script: Script, upstream: Upstream | None) -> None:
        """With no `upstream`, the script's recording stands in for one."""
        if script.faults:
            raise InputError("forward mode injects no faults.", "Take `faults` out of the script.")
        self._client = (
            UpstreamClient(upstream) if upstream else TapedUpstream(read_tape(Path(script.recording or "")))
        )
        readers.require_sdks()
        self._encoding, self._faithful = script.encoding, script.faithful
        self._calls = Calls(script)

    async def aclose(self) -> None:
        await self._client.aclose()

    async def answer(self, response: Response) -> None:
        # Any web page can POST to a loopback port, and must not spend the real key.
        if "origin" in response.request.headers:
            await response.json(403, openai_chat.error(403, "Forward mode takes no request from a browser."))
        elif question := await question_in(response, self._answer_side):
            if question.api.NAME not in readers.APIS:
                refusal = question.api.error(501, f"Forward mode does not relay {question.api.NAME}.")
                await response.json(501, refusal)
                return
            with self._calls.record(question, response) as flight:
                await self._calls.gather(flight, response)
                await asyncio.to_thread(readers.load_sdk, question.api.NAME)
                await self._relay(response, flight)

    async def _answer_side(self, response: Response) -> None:
        """The key goes only on the side requests that the provider knows."""
        status, body = side_answer(response.request, faithful=self._faithful)
        await (self._relay(response, None) if status == 200 else response.json(status, body))

    async def _relay(self, response: Response, flight: Flight | None) -> None:
        try:
            async with self._client.send(response.request) as answer:
                if answer.streamed and flight:
                    await self._relay_events(answer, response, flight)
                else:
                    body = await answer.whole()
                    response.start(answer.status, answer.headers, self._encoding)
                    await response.whole(body)
                    if flight:
                        _interpret(flight, response, [body])
        except UpstreamFailed as failure:
            print(failure, file=sys.stderr)
            if response.status is not None:
                if flight:
                    flight.stopped = "cut"
                await response.cut()
                return
            api = flight.question.api if flight else openai_chat
            await response.json(failure.status, api.error(failure.status, str(failure)))
            if flight:
                flight.outcome = "error"

    async def _relay_events(self, answer: Answer, response: Response, flight: Flight) -> None:
        flight.streamed, sent, times, last_with_meaning = True, [], [], 0
        response.start(answer.status, answer.headers, self._encoding)
        await response.send(b"")
        try:
            async for event in answer.events():
                await response.send(event)
                sent.append(event)
                times.append(response.times)
                # A client may leave before a closing comment or [DONE].
                last_with_meaning = response.end if _JSON_EVENT.search(event) else last_with_meaning
            await response.send(b"", last=True)
            flight.stopped = "cut"  # if it is unfinished now, the upstream ended it early
        finally:
            if (final := _interpret(flight, response, sent)) is not None:
                response.times = times[final]
            if flight.outcome != "incomplete":
                response.require(last_with_meaning)


def _interpret(flight: Flight, response: Response, pieces: list[bytes]) -> int | None:
    """Returns which piece ended the reply, if one did."""
    if response.status != 200:
        flight.outcome = "error"
        return None
    try:
        reading = readers.read_pieces(flight.question.api.NAME, pieces, streamed=flight.streamed)
    except readers.Unreadable as error:
        response.wire.error = f"the vendor's SDK could not read the upstream's reply: {error}"
        return None
    flight.reply, flight.outcome = reading.reply, reading.outcome
    flight.response_model, flight.response_id = reading.model, reading.id
    return reading.final_piece
