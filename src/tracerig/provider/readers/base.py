"""How bytes are played to an SDK, and what is learnt from it."""

from collections.abc import Callable, Iterator, Sequence
from typing import Any, Self

import msgspec
from msgspec import Struct

from tracerig.model.llm import Outcome, Reply, Usage

NOWHERE = "http://replay.invalid"


class Reading(Struct, frozen=True):
    """The reply so far, and how the call would stand if the stream ended there."""

    reply: Reply = Reply()
    outcome: Outcome = "incomplete"
    model: str | None = None
    id: str | None = None
    # Which piece of the body held the finish reason or the error.
    final_piece: int | None = None

    def ending(self, outcome: Outcome) -> Self:
        return msgspec.structs.replace(self, outcome=outcome)

    def then(self, reply: Reply, model: str | None = None, response_id: str | None = None) -> "Reading":
        """A finish reason makes the call a success, unless it is `error`."""
        reason = reply.finish_reason
        outcome: Outcome = "error" if reason == "error" else "success" if reason else "incomplete"
        return Reading(reply, outcome, model or self.model, self.id or response_id or None)


Readings = Iterator[Reading]


class Replay:
    """A body that an SDK takes piece by piece, so that `piece` tells how far it has read."""

    def __init__(self, pieces: Sequence[bytes], streamed: bool) -> None:
        self.pieces = pieces
        self.streamed = streamed
        self.piece = 0

    def http_client(self) -> Any:
        import httpx2

        headers = {"content-type": "text/event-stream" if self.streamed else "application/json"}
        transport = httpx2.MockTransport(lambda _: httpx2.Response(200, headers=headers, content=self.play()))
        return httpx2.Client(transport=transport, trust_env=False)

    def client(self, sdk: Callable[..., Any]) -> Any:
        return sdk(api_key="unused", base_url=NOWHERE, max_retries=0, http_client=self.http_client())

    def play(self) -> Iterator[bytes]:
        for index, piece in enumerate(self.pieces):
            self.piece = index
            yield piece


def joined(pieces: list[Reply]) -> Reply:
    return Reply(
        text="".join(piece.text for piece in pieces),
        reasoning="".join(piece.reasoning for piece in pieces),
        tool_calls=tuple(call for piece in pieces for call in piece.tool_calls),
        usage=next((piece.usage for piece in reversed(pieces) if piece.usage != Usage()), Usage()),
        finish_reason=next((piece.finish_reason for piece in reversed(pieces) if piece.finish_reason), None),
    )


def added(*counts: int | None) -> int | None:
    """The sum of those counts that were sent."""
    sent = [count for count in counts if count is not None]
    return sum(sent) if sent else None
