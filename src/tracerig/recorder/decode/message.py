"""One HTTP message as it arrives, whichever protocol frames it."""

import hashlib
from typing import Any, Protocol

from tracerig.recorder.decode import events, limits
from tracerig.recorder.decode.compression import Inflater
from tracerig.recorder.decode.context import Context
from tracerig.recorder.decode.events import Headers
from tracerig.recorder.decode.limits import Unreadable


def header(headers: Headers, name: str) -> str | None:
    return next((value for key, value in headers if key == name), None)


def tokens(headers: Headers, name: str) -> list[str]:
    """The members of a comma-separated header, in lower case."""
    members = (item.strip() for key, value in headers if key == name for item in value.lower().split(","))
    return [member for member in members if member]


class Listener(Protocol):
    def on_data(self, message: "Message", data: bytes) -> None:
        """A piece of the body, with its encoding removed."""

    def on_damage(self, message: "Message", *, reported: bool) -> None:
        """No more of the body will be read. `reported` says that a Diagnostic has told why."""

    def on_end(self, message: "Message") -> None: ...


class Message:
    def __init__(
        self, context: Context, listener: Listener, protocol: events.Protocol, headers: Headers, start_ns: int
    ) -> None:
        self._context = context
        # Dropped at the end, so that a finished exchange is freed without the cycle collector.
        self._listener: Listener | None = listener
        self._hash = hashlib.sha256()
        self._kept = bytearray() if context.keep_bodies else None
        self._inflater: Inflater | None = None
        self.protocol = protocol
        self.headers = headers
        self.start_ns = start_ns
        self.end_ns = start_ns
        self.size = 0
        # Why the body could not be read, and why it stopped early. A cut is the peers' doing.
        self.damage = ""
        self.cut = ""
        transfer = [name for name in tokens(headers, "transfer-encoding") if name != "chunked"]
        self._encodings = [
            name for name in tokens(headers, "content-encoding") + transfer if name != "identity"
        ]

    @property
    def ended(self) -> bool:
        return self._listener is None

    @property
    def sha256(self) -> str:
        return self._hash.hexdigest()

    def feed(self, data: bytes) -> None:
        listener = self._listener
        if listener is None or self.damage or not data:
            return
        if not self._encodings:
            self._accept(listener, data)
            return
        try:
            self._inflater = self._inflater or Inflater(self._encodings)
            for piece in self._inflater.inflate(data):
                self._accept(listener, piece)
        except Unreadable as error:
            self.spoil(str(error), reported=False)

    def _accept(self, listener: Listener, data: bytes) -> None:
        self._hash.update(data)
        self.size += len(data)
        if self._kept is not None:
            self._kept += data[: limits.BODY - len(self._kept)]
        listener.on_data(self, data)

    def spoil(self, reason: str, *, reported: bool = True) -> None:
        """Stop reading the body: what follows a gap cannot be joined to what came before."""
        if self._listener and not self.damage:
            self.damage = reason
            self._inflater = None
            self._listener.on_damage(self, reported=reported)

    def end(self, cut: str = "") -> None:
        listener, self._listener = self._listener, None
        if listener is None:
            return
        if not cut and self._inflater and not self._inflater.finished:
            cut = "the compressed body stopped short"
        self.cut = cut
        self.end_ns = self._context.now
        self._inflater = None
        listener.on_end(self)

    def abandon(self, reason: str) -> None:
        self.spoil(reason)
        self.end(reason)

    def describe(self) -> dict[str, Any]:
        """The fields that the events of requests and responses share."""
        return {
            "protocol": self.protocol,
            "headers": self.headers,
            "start_ns": self.start_ns,
            "end_ns": self.end_ns,
            "body_sha256": self.sha256,
            "body_size": self.size,
            "problem": self.damage or self.cut,
            "body": None if self._kept is None else bytes(self._kept),
        }
