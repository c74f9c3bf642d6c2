"""Telling traffic with another server, of which the ledger knows nothing, from a damaged copy of ours."""

from functools import cached_property

from tracerig.checks.circumstances import ports_of
from tracerig.checks.subject import Subject
from tracerig.model.masking import is_http2

# How much of a stream is looked for in the ledger. Less than this could be there by chance.
_TELLING_BYTES = 32


class Peers:
    def __init__(self, subject: Subject) -> None:
        self._subject = subject
        self._connections = subject.ledger.connections
        self.allowed = subject.expect.other_peers or subject.other_connections > 0
        self.provider_ports = {port for each in self._connections for port in ports_of(each)}

    def has_room(self, streams: int) -> bool:
        """A tracer sees a connection twice when both of its ends are the workload's."""
        return self._subject.expect.other_peers or streams <= 2 * self._subject.other_connections

    def owns_request(self, method: str | None, path: str | None, port: int | None) -> bool:
        if port is not None and self.provider_ports:
            return self.allowed and port not in self.provider_ports
        return self.allowed and (method, (path or "").partition("?")[0]) not in self._routes

    def owns_stream(self, outbound: bytes, inbound: bytes, ports: set[int | None]) -> bool:
        if not self.allowed or ports & self.provider_ports:
            return False
        if ports - {None} and self.provider_ports:
            return True
        # Any two servers may begin a reply, or an HTTP/2 connection, with the same bytes.
        method, _, rest = outbound[:2048].decode("latin-1").partition(" ")
        if not is_http2(outbound) and not self.owns_request(method, rest.partition(" ")[0], None):
            return False
        return not any(
            len(seen) >= _TELLING_BYTES and seen in stream.data
            for each in self._connections
            for seen, stream in ((outbound, each.outbound), (inbound, each.inbound))
        )

    @cached_property
    def _routes(self) -> set[tuple[str | None, str]]:
        return {(each.method, each.path.partition("?")[0]) for each in self._subject.ledger.exchanges}
