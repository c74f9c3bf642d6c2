"""The body of a call's HTTP response: a stream of events, one JSON object, or a JSON array of events."""

from codecs import BOM_UTF8

from tracerig.recorder.decode import jsonvalue
from tracerig.recorder.decode.apis import Dialect
from tracerig.recorder.decode.framings import AwsEvents, Lines
from tracerig.recorder.decode.jsonvalue import NotJson, as_object, as_objects, as_text
from tracerig.recorder.decode.sse import BARE, EventStream

_PADDING = BOM_UTF8 + b" \t\r\n"
# Of a message's length, which no text begins with.
_AWS_FIRST_BYTE = 8


class ReplyBody:
    """Passes a body to a dialect. Raises Unreadable.

    The first byte tells the format, since gateways drop or mislabel the content type.
    """

    def __init__(self, dialect: Dialect) -> None:
        self._dialect = dialect
        self._stream: EventStream | Lines | AwsEvents | None = None
        self._document = bytearray()
        # Events came, or JSON that stopped short. If such a reply is unfinished, more was due.
        self.under_way = False

    def feed(self, data: bytes) -> None:
        if self._stream is None:
            self._document += data if self._document else data.lstrip(_PADDING)
            if not (stream := self._framing(data)):
                return
            self._stream, data, self._document = stream, bytes(self._document), bytearray()
        read_text_delta = self._dialect.read_text_delta
        for name, payload in self._stream.feed(data):
            if len(payload) > jsonvalue.SHORT or name in (b"error", BARE) or not read_text_delta(payload):
                self._read_event(name, payload)

    def _framing(self, latest: bytes) -> EventStream | Lines | AwsEvents | None:
        """None for a document, or while the body may be one."""
        begun, own = self._document, self._dialect.framing
        if begun and begun[0] not in b"{[":
            return AwsEvents() if own == "aws" and begun[0] <= _AWS_FIRST_BYTE else EventStream()
        # A document that is spread over lines does not close at the end of its first.
        if own == "lines" and b"\n" in latest and begun.find(b"\n") >= len(begun) - len(latest):
            return Lines() if begun[: begun.find(b"\n")].rstrip().endswith(b"}") else None
        return None

    def end(self) -> None:
        """Read what is left. JSON that stops short is no fault of the capture: the reply is unfinished."""
        try:
            if self._stream is not None:
                for name, payload in self._stream.flush():
                    self._read_event(name, payload)
            elif self._document.startswith(b"["):
                self._read_array()
            elif self._document:
                unread = self._dialect.unread
                body = (
                    jsonvalue.parse_without(self._document, unread)
                    if unread
                    else jsonvalue.parse(self._document)
                )
                self._dialect.read_whole(body := as_object(body))
                if not self._dialect.finished:  # Bedrock and Cohere say what is wrong at the top
                    self._dialect.read_error({"error": as_text(body.get("message") or body.get("Message"))})
        except NotJson:
            self.under_way = True

    def _read_array(self) -> None:
        self.under_way = True
        try:
            events = jsonvalue.parse(self._document)
        except NotJson:
            events = list(jsonvalue.leading_elements(self._document))
        for event in as_objects(events):
            self._dialect.take_event(event)

    def _read_event(self, name: bytes, payload: bytes) -> None:
        self.under_way = True
        dialect = self._dialect
        payload = payload.lstrip()
        if name == BARE:
            if dialect.sends_bare_json:
                dialect.take_event(as_object(jsonvalue.parse(payload)))
        elif payload.startswith(b"{"):
            event = as_object(jsonvalue.parse(payload))
            if name and "type" not in event:
                event["type"] = name.decode(errors="replace")
            dialect.take_event(event)
        elif dialect.ends_with_done and payload.startswith(b"[DONE]"):
            dialect.finished = True
        if name == b"error":
            dialect.error = dialect.error or payload.decode(errors="replace") or "an error event"
