"""One LLM call, whatever carries it: its two events and its outcome."""

import string

from tracerig.model.llm import Outcome
from tracerig.recorder.decode.apis import Dialect
from tracerig.recorder.decode.context import Context
from tracerig.recorder.decode.events import CallEnded, CallStarted, Fetched
from tracerig.recorder.decode.jsonvalue import Object

_LONGEST_REASON = 1000
_IN_A_KEY = string.ascii_letters + string.digits + "_.~+/=:-"


class Call:
    def __init__(self, context: Context, exchange: int, dialect: type[Dialect], route: str) -> None:
        self._context = context
        self._exchange = exchange
        self._route = route
        self.reply = dialect()
        self.first_chunk_at: int | None = None
        # Why part of the call could not be read. That rules out success, whatever else was seen.
        self.damage = ""
        self._number = 0
        self._request_sha256 = ""
        self._start_ns = 0
        self._pieces: list[tuple[int, bytes]] = []

    def heard(self, data: bytes | bytearray) -> None:
        if self._context.keep_bodies:
            self._pieces.append((self._context.now, bytes(data)))

    def start(
        self, body: Object | None, *, sha256: str, start_ns: int, problem: str, websocket: bool
    ) -> None:
        self._number = next(self._context.calls)
        self._request_sha256 = sha256
        self._start_ns = start_ns
        self.damage = problem or self.damage
        known = body or {}
        self._context.replies[self._number] = self.reply.reply
        self._context.events.append(
            CallStarted(
                call=self._number,
                exchange=self._exchange,
                api=self.reply.api,
                operation=self.reply.operation_of(self._route, known),
                provider=self.reply.provider,
                model=self.reply.request_model(self._route, known),
                body=body,
                conversation=tuple(self.reply.conversation(known)),
                failed_tools=self.reply.failed_tools(known),
                streams=websocket or self.reply.streams(self._route, known),
                websocket=websocket,
                prewarm=self.reply.is_prewarm(known),
                request_sha256=sha256,
                start_ns=start_ns,
                end_ns=self._context.now,
                problem=problem,
            )
        )

    def end(
        self, *, status: int | None, sha256: str | None, start_ns: int | None, end_ns: int, cut: str
    ) -> None:
        """`cut` says why the response stopped before its framing did, if so."""
        outcome, reason = self._judge(status, cut)
        first_chunk = None if self.first_chunk_at is None else max(0, self.first_chunk_at - self._start_ns)
        ended = CallEnded(
            call=self._number,
            exchange=self._exchange,
            outcome=outcome,
            reason=_shortened(reason),
            reply=self.reply.reply(),
            response_model=self.reply.model,
            response_id=self.reply.id,
            http_status=status,
            request_sha256=self._request_sha256,
            response_sha256=sha256,
            first_chunk_ns=first_chunk,
            start_ns=start_ns,
            end_ns=end_ns,
            pieces=tuple(self._pieces),
        )
        self._context.replies.pop(self._number, None)
        if self._number:
            self._context.events.append(ended)
        elif self.reply.finished and not self.damage:  # it was never started, so it only fetched a reply
            self._context.events.append(Fetched(ended=ended))

    def _judge(self, status: int | None, cut: str) -> tuple[Outcome, str]:
        reply = self.reply
        if status is not None and status >= 300:
            return "error", f"HTTP {status}: {reply.error}" if reply.error else f"HTTP {status}"
        if reply.error:
            return "error", reply.error
        if self.damage:
            return "incomplete", self.damage
        # A client often stops reading at the terminal event, so a cut after it does not count.
        if reply.finished:
            return "success", ""
        return "incomplete", f"{cut or 'the response ended'} before the reply's terminal event"


def _shortened(reason: str) -> str:
    """Never inside a word: an error may quote a key, and only a whole one gets masked."""
    return reason if len(reason) <= _LONGEST_REASON else reason[:_LONGEST_REASON].rstrip(_IN_A_KEY) + "…"
