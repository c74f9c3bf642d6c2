"""The replay mode: each request gets the reply that it got in a recording."""

import asyncio
import hashlib
import re
from collections import defaultdict
from typing import cast, get_args

import msgspec

from tracerig.model.script import Encoding
from tracerig.model.tape import Exchange, Sent, Tape
from tracerig.provider.apis import dialect_for, openai_chat, openai_responses
from tracerig.provider.compression import decompress
from tracerig.provider.exchange import Request, Response, Sink
from tracerig.provider.matching import Matcher, route_of
from tracerig.provider.side import side_answer

# After a longer silence it may have been the client that gave up, and so it is given the time to do so again.
_SILENCE_SECONDS = 0.5
_HEADER = re.compile(r"[\w.-]+:([!-~]+([ \t]+[!-~]+)*)?", re.ASCII)


class Replayed:
    def __init__(self, tape: Tape, matcher: Matcher, *, strict: bool, pace: bool) -> None:
        self.on_message = self._answer_message if any(call.websocket for call in tape.calls) else None
        self._matcher, self._strict, self._pace = matcher, strict, pace
        # By the whole URL. A model's server has another address in a replay, so its answers go by route too.
        self._others: defaultdict[tuple[str, str], list[Exchange]] = defaultdict(list)
        models = {call.authority for call in tape.calls}
        for other in tape.others:
            self._others[other.method, _url(other.authority, other.path)].append(other)
            if other.authority in models:
                self._others[other.method, route_of(other.path)].append(other)

    async def answer(self, response: Response) -> None:
        request = response.request
        api = dialect_for(request.path)
        try:
            raw = decompress(request.body, request.headers.get("content-encoding", ""))
        except ValueError:
            raw = request.body
        others = self._others.get((request.method, _url(request.authority or "", request.target)))
        if not others and request.method == "POST" and (api or self._matcher.knows(request.target)):
            if isinstance(reply := self._reply(request, raw, websocket=False), str):
                await response.json(400, (api or openai_chat).error(400, reply))
            else:
                await self._play(reply, response)
        elif others := others or self._others.get((request.method, route_of(request.target))):
            digest = hashlib.sha256(raw).hexdigest()
            other = next((each for each in others if each.request_sha256 == digest), others[0])
            if others[1:]:
                others.remove(other)
            await self._play(other.reply, response)
        else:
            await response.json(*side_answer(request, faithful=True))

    async def _answer_message(self, upgrade: Request, message: bytes, sink: Sink) -> None:
        if isinstance(reply := self._reply(upgrade, message, websocket=True), str):
            await sink.send(msgspec.json.encode(openai_responses.socket_error(400, reply, {})))
        else:
            await self._play(reply, sink)

    def _reply(self, request: Request, raw: bytes, *, websocket: bool) -> Sent | str:
        """Or why there is none."""
        call, is_own = self._matcher.match(request.target, raw, websocket=websocket)
        if call and (is_own or not self._strict):
            return call.reply
        return f"tracerig replay has no reply for this request. {''.join(self._matcher.differences[-1:])}"

    async def _play(self, reply: Sent, sink: Sink) -> None:
        clock, last = asyncio.get_running_loop().time, 0.0
        began, pieces = clock(), list(reply.pieces())
        over_http = isinstance(sink, Response) and reply.status
        if isinstance(sink, Response) and over_http:
            _start(reply, sink)
            pieces = pieces or [(0, b"")]
        # A reply that had its length and came at once does so again.
        at_once = reply.cut is None and len(pieces) == 1 and "content-length" in reply.headers
        for last, data in pieces:
            if self._pace:
                await asyncio.sleep(began + last - clock())
            await sink.send(data, last=at_once)
        if reply.cut is None:
            if over_http and not at_once:
                await sink.send(b"", last=True)
            return
        if (silence := reply.cut / 1000 - last) > _SILENCE_SECONDS:
            await asyncio.wait([sink.wire.ended], timeout=silence + _SILENCE_SECONDS)
        await sink.cut()


def _url(authority: str, target: str) -> str:
    """A request to a proxy has the whole of it as its target."""
    return target.partition("://")[2] if target.startswith("http://") else authority + target


def _start(reply: Sent, response: Response) -> None:
    assert reply.status
    headers = {name: value for name, value in reply.headers.items() if _HEADER.fullmatch(f"{name}:{value}")}
    coding = headers.pop("content-encoding", None)
    encoding = cast(Encoding, coding) if coding in get_args(Encoding) else None
    length = headers.pop("content-length", "")
    # A reply that breaks off keeps the length that it promised.
    if length.isdecimal() and not coding and (reply.cut is None) == (int(length) == len(reply.body)):
        headers["content-length"] = length
    response.start(reply.status, headers, encoding)
