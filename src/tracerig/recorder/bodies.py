"""The bodies of a trace's HTTP exchanges. A trace has them once, in its rows, so they are decoded again."""

from collections import defaultdict, deque
from collections.abc import Iterator
from typing import TYPE_CHECKING

from msgspec import Struct

from tracerig.tracefile.kinds.http import HttpMessage
from tracerig.tracefile.reader import Trace
from tracerig.tracefile.records import Action

# The functions import the decoder themselves: it is slow to load, and `trace` should not wait for it.
if TYPE_CHECKING:
    from tracerig.recorder.decode import Event


class Body(Struct, frozen=True):
    # Its http.message.
    action: Action
    # With framing and content encoding removed.
    data: bytes
    # False if it was cut short, or differs from what passed: part of it was masked, lost or past the limit.
    exact: bool


class Exchange(Struct, frozen=True):
    # The id of the LLM call that it carried. None for other traffic, and for the upgrade to a WebSocket.
    call: int | None
    request: Body
    # None if none came, or none has ended yet.
    response: Body | None


def read_exchanges(trace: Trace) -> Iterator[Exchange]:
    """The exchanges whose request has ended, a connection at a time."""
    messages: defaultdict[int, list[int]] = defaultdict(list)
    for action in trace.actions("http.message"):
        assert isinstance(action.detail, HttpMessage)
        messages[action.detail.stream].append(action.id)
    owners = {link.child: link.parent for link in trace.links() if link.role == "llm.call.request"}
    for stream, ids in messages.items():
        for request, response in _pairs(trace, stream, sorted(ids)):
            yield Exchange(owners.get(request.action.parent or 0), request, response)


def _pairs(trace: Trace, stream: int, ids: list[int]) -> Iterator[tuple[Body, Body | None]]:
    from tracerig.recorder.decode import HttpRequest, HttpResponse

    # A message is known by its start. Those that began in one row were stored in the order of their ends.
    stored: defaultdict[tuple[str, int], deque[tuple[Action, str]]] = defaultdict(deque)
    for action in map(trace.action, ids):
        assert isinstance(action.detail, HttpMessage)
        stored[action.detail.direction, action.start_ns].append((action, action.detail.body_sha256))
    waiting: dict[int, Body] = {}
    for event in decoded(trace, stream, keep_bodies=True):
        if not isinstance(event, HttpRequest | HttpResponse):
            continue
        if not (same := stored["outbound" if isinstance(event, HttpRequest) else "inbound", event.start_ns]):
            continue
        action, sha256 = same.popleft()
        data = event.body or b""
        whole = action.status == "success" and len(data) == event.body_size
        body = Body(action, data, whole and event.body_sha256 == sha256)
        if isinstance(event, HttpRequest):
            waiting[event.exchange] = body
        elif request := waiting.pop(event.exchange, None):
            yield request, body
    yield from ((request, None) for request in waiting.values())
    # After a gap, masking can overwrite so much that the rows no longer show a request.
    for (direction, _), unseen in stored.items():
        if direction == "outbound":
            yield from ((Body(action, b"", False), None) for action, _ in unseen)


def decoded(trace: Trace, stream: int, *, keep_bodies: bool = False) -> Iterator["Event"]:
    """What a decoder makes of a stream's rows."""
    from tracerig.recorder.decode import Decoder

    decoder = Decoder(keep_bodies=keep_bodies)
    for row in trace.rows_of(stream):
        if row.data:
            yield from decoder.feed(row.direction, row.data, row.time_ns)
        else:
            yield from decoder.lose(row.direction, row.lost or None, row.time_ns)
    yield from decoder.close(trace.end_ns)
