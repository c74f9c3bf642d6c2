"""An outgoing TCP connection, or an attempt at one."""

from collections.abc import Iterator
from typing import TYPE_CHECKING, ClassVar, Literal

from tracerig.model import evidence
from tracerig.tracefile.kinds.base import Attributes, Detail, Fact, Line

if TYPE_CHECKING:
    from tracerig.tracefile.reader import Trace
    from tracerig.tracefile.records import Action


class Connection(Detail, frozen=True, kw_only=True, tag="net.connection"):
    span_kind: ClassVar[Literal["internal", "client"]] = "client"

    # Behind a proxy, these two are the proxy's.
    address: str
    port: int
    # The name in its TLS handshake or its first HTTP request.
    host: str | None = None
    # None while nothing has shown it, and for an attempt that was given up.
    outcome: evidence.Reached | None = None
    # Such as ETIMEDOUT.
    error: str | None = None
    # On the wire, so with TLS's own. They are known once it is closed, unless a TLS client was killed.
    sent: int | None = None
    received: int | None = None

    def title(self) -> str:
        return endpoint(self.host or self.address, self.port)

    def preview(self) -> str:
        return self.outcome or ""

    def facts(self) -> Iterator[Fact]:
        yield Fact("Address", self.address)
        yield Fact("Outcome", self.error or self.outcome)
        yield Fact("Bytes sent", self.sent)
        yield Fact("Bytes received", self.received)

    def line(self, action: "Action", trace: "Trace", *, full: bool) -> Line:
        moved = f"{self.sent:,} bytes sent, {self.received:,} received" if self.sent or self.received else ""
        how = self.error if self.outcome == "failed" else self.outcome
        return Line(self.title(), [self.address if self.host else "", how or "no answer seen", moved])

    def attributes(self, trace: "Trace", *, content: bool) -> Attributes:
        return {
            "server.address": self.host or self.address,
            "server.port": self.port,
            "network.peer.address": self.address,
            "network.peer.port": self.port,
            "network.transport": "tcp",
            "tracerig.net.sent": self.sent,
            "tracerig.net.received": self.received,
        }

    def failure(self) -> tuple[str, str]:
        return self.error or "", self.outcome if self.error and self.outcome else ""

    def claim(self, trace: "Trace") -> Attributes:
        peer = evidence.Connection(address=self.address, port=self.port, host=self.host, outcome=self.outcome)
        return {"connection": peer}


def endpoint(host: str, port: int) -> str:
    return f"[{host}]:{port}" if ":" in host else f"{host}:{port}"
