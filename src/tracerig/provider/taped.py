"""A recording in an upstream's place, so that a case can judge a tracer on what a real provider once said."""

import contextlib
import re
from collections import defaultdict
from collections.abc import AsyncIterator

import httpx

from tracerig.errors import InputError
from tracerig.model.tape import Call, Sent, Tape
from tracerig.provider import readers
from tracerig.provider.apis import dialect_for
from tracerig.provider.calls import read_question
from tracerig.provider.exchange import Request
from tracerig.provider.side import side_answer
from tracerig.provider.upstream import Answer, UpstreamFailed

_NO_SECRET = re.compile(rb"(?!)")


class TapedUpstream:
    """A case's prompt differs from the recorded one, so each client gets the replies in their order."""

    def __init__(self, tape: Tape) -> None:
        usable = [
            call
            for call in tape.calls
            if call.api in readers.APIS and call.reply.status and not call.websocket
        ]
        if not usable:
            raise InputError(
                "the recording has no call that a case can use.",
                f"Record calls over HTTP in one of {', '.join(sorted(readers.APIS))}.",
            )
        self._left: defaultdict[str, list[Call]] = defaultdict(lambda: list(usable))

    async def aclose(self) -> None:
        pass

    @contextlib.asynccontextmanager
    async def send(self, request: Request) -> AsyncIterator[Answer]:
        if request.method != "POST" or not (api := dialect_for(request.path)):
            status, body = side_answer(request, faithful=True)
            yield Answer(httpx.Response(status, json=body), _NO_SECRET)
            return
        left, streams = self._left[next(iter(request.keys), "")], read_question(api, request).prompt.stream
        if not (
            call := next((each for each in left if (each.api, each.streams) == (api.NAME, streams)), None)
        ):
            raise UpstreamFailed(
                400, f"the recording has no further {'streamed' if streams else 'whole'} reply in {api.NAME}"
            )
        left.remove(call)
        headers = {name: value for name, value in call.reply.headers.items() if name != "content-encoding"}
        yield Answer(
            httpx.Response(call.reply.status or 0, headers=headers, content=_body(call.reply)), _NO_SECRET
        )


async def _body(reply: Sent) -> AsyncIterator[bytes]:
    for _, data in reply.pieces():
        yield data
    if reply.cut is not None:
        raise UpstreamFailed(502, "the recorded reply breaks off here")
