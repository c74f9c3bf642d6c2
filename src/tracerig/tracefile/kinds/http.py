"""An HTTP request or response. Its body is in the rows."""

from collections.abc import Iterator
from typing import TYPE_CHECKING

from tracerig.model import evidence
from tracerig.tracefile.kinds.base import Attributes, Detail, Fact, Line

if TYPE_CHECKING:
    from tracerig.tracefile.reader import Trace
    from tracerig.tracefile.records import Action, Stream


class HttpMessage(Detail, frozen=True, kw_only=True, tag="http.message"):
    stream: int
    # outbound for a request, inbound for a response.
    direction: evidence.Direction
    protocol: str
    # A request's; None in a response, or when lost bytes hide them.
    method: str | None = None
    path: str | None = None
    authority: str | None = None
    status: int | None = None
    headers: tuple[tuple[str, str], ...]
    body_size: int
    body_sha256: str
    problem: str

    @property
    def side(self) -> str:
        return "request" if self.direction == "outbound" else "response"

    def title(self) -> str:
        return self._start((self.path or "").partition("?")[0])

    def facts(self) -> Iterator[Fact]:
        head = [self._start(self.path), *(f"{name}: {value}" for name, value in self.headers)]
        yield Fact(f"{self.side.capitalize()}, {self.protocol}", "\n".join(head), content=True)
        yield Fact("Problem", self.problem or None)
        yield Fact("Host", self.authority)
        yield Fact("Body", f"{self.body_size:,} bytes")
        yield Fact("SHA-256", self.body_sha256)

    def preview(self) -> str:
        return ""

    def line(self, action: "Action", trace: "Trace", *, full: bool) -> Line:
        return Line(self.title(), [self.authority or "", f"{self.body_size} bytes", self.problem])

    def verdict(self, action: "Action") -> str:
        """Its status says only that it was captured whole."""
        return "error" if (self.status or 0) >= 400 else action.status

    def attributes(self, trace: "Trace", *, content: bool) -> Attributes:
        path, _, query = (self.path or "").partition("?")
        peer = server(self.authority, trace.streams[self.stream])
        return {
            "server.address": peer.host,
            "server.port": peer.port,
            "http.request.method": self.method,
            "url.path": path or None,
            "url.query": query if content and query else None,
            "http.response.status_code": self.status,
            f"http.{self.side}.body.size": self.body_size,
            "network.protocol.version": self.protocol.removeprefix("http/").removeprefix("h"),
        }

    def claim(self, trace: "Trace") -> Attributes:
        http = evidence.Http(
            direction=self.direction,
            method=self.method,
            path=self.path,
            status=self.status,
            body_sha256=None if self.problem else self.body_sha256,
        )
        return {"http": http, "server": server(self.authority, trace.streams[self.stream])}

    def _start(self, target: str | None) -> str:
        return f"{self.method or '?'} {target or '?'}" if self.side == "request" else str(self.status or "?")


def server(authority: str | None, stream: "Stream") -> evidence.Server:
    """As the request named it or, for a port that it left out, as the socket had it."""
    host, port = split_authority(authority)
    return evidence.Server(host=host or None, port=stream.server_port if port is None else port)


def name_in(authority: str | None) -> str | None:
    """Its host, unless that is an IP address."""
    host, _ = split_authority(authority)
    return host if host.strip("0123456789.") and ":" not in host else None


def split_authority(authority: str | None) -> tuple[str, int | None]:
    host, colon, port = (authority or "").rpartition(":")
    if colon and port.isdecimal() and len(port) <= 5:
        return host.strip("[]"), int(port)
    return (authority or "").strip("[]"), None
