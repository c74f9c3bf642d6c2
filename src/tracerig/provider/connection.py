"""One connection, from its first bytes to its line in the ledger."""

import asyncio
import contextlib
import re
import socket

import msgspec

from tracerig.model import ledger
from tracerig.model.masking import H2_PREFACE, Masked, mask, mask_target
from tracerig.provider import http1, http2
from tracerig.provider.certificates import Authority
from tracerig.provider.exchange import Response, Service
from tracerig.provider.owners import Address, Owners
from tracerig.provider.wire import Wire

_TLS_HANDSHAKE = b"\x16"
# A shorter key, such as "test", could be any word of a prompt.
_SHORTEST_SECRET = 12
_LIKE_A_KEY = re.compile(rb"(?i)(?:bearer +|api-key: *|[?&]key=)([\w.~+/=-]+)")


class Connection:
    def __init__(
        self,
        number: int,
        sock: socket.socket,
        client: Address,
        wire: Wire,
        service: Service,
        owners: Owners | None,
    ) -> None:
        self.wire = wire
        self.service = service
        self._number = number
        self._ends: tuple[Address, Address] = client, sock.getsockname()[:2]
        self._owners = owners
        self._inode = 0
        self._holders: dict[ledger.Owner, None] = {}
        self._keys: dict[str, None] = {}
        self._protocol: ledger.Protocol = "http/1.1"
        self._tunnel: ledger.Tunnel | None = None
        self._responses: list[Response] = []

    async def serve(self, authority: Authority) -> None:
        """Returns once the client has left."""
        with contextlib.suppress(ConnectionError):
            await self._speak(authority)
        await self.wire.hang_up()
        await asyncio.wait([self.wire.ended])

    def begin(self, response: Response) -> None:
        if self._owners is None:  # there is no ledger
            return
        self._responses.append(response)
        self._keys |= dict.fromkeys(response.request.keys)
        self._inode = self._inode or self._owners.find_socket(*self._ends)
        # For every request, since a child may have inherited the socket since the last.
        self._holders |= dict.fromkeys(self._owners.holders(self._inode))

    def ledger_line(self) -> bytes:
        wire, client = self.wire, next(map(ledger.fingerprint, self._keys), None)
        if wire.error:  # then a key may be in bytes that nothing could parse
            self._keys |= dict.fromkeys(key.decode() for key in _LIKE_A_KEY.findall(wire.received))
        outbound, inbound = mask(bytes(wire.received), bytes(wire.sent))
        record = ledger.Connection(
            id=self._number,
            tls=wire.tls is not None,
            protocol=self._protocol,
            outbound=ledger.Stream(
                self._without_keys(outbound.data), outbound.offset(wire.received_required)
            ),
            inbound=ledger.Stream(self._without_keys(inbound.data), inbound.offset(wire.sent_required)),
            exchanges=tuple(_exchange(each, outbound, inbound) for each in self._responses),
            server_port=self._ends[1][1],
            client=client,
            owners=tuple(self._holders),
            tunnel=self._tunnel,
            error=wire.error,
        )
        return self._without_keys(msgspec.json.encode(record)) + b"\n"

    async def _speak(self, authority: Authority) -> None:
        wire, target = self.wire, "localhost"
        if await wire.starts_with(b"CONNECT "):
            if (named := await http1.accept_tunnel(wire)) is None:
                return
            request, response = mask(*wire.forget())
            self._tunnel, target = ledger.Tunnel(request.data, response.data), named
        if await wire.starts_with(_TLS_HANDSHAKE):
            wire.start_tls(authority.context(target))
        if await wire.starts_with(H2_PREFACE):
            self._protocol = "h2"
            await http2.serve(self)
        else:
            await http1.serve(self)

    def _without_keys(self, data: bytes) -> bytes:
        """Hide a key that is somewhere other than a credential's place, such as in a prompt."""
        for key in self._keys:
            if len(key) >= _SHORTEST_SECRET and key.isascii() and not set(key) & set('"\\'):
                data = data.replace(key.encode(), b"*" * len(key))
        return data


def _exchange(response: Response, outbound: Masked, inbound: Masked) -> ledger.Exchange:
    request = response.request
    return ledger.Exchange(
        method=request.method,
        path=mask_target(request.target),
        status=response.status,
        request_encoding=request.headers.get("content-encoding"),
        response_encoding=response.encoding,
        websocket=response.status == 101,
        calls=tuple(
            msgspec.structs.replace(call, required=inbound.offset(call.required or 0))
            for call in response.calls
        ),
        authority=request.authority,
        times=response.times,
        request_end=outbound.offset(response.request_end),
        reply_start=None if response.reply_start is None else inbound.offset(response.reply_start),
        required=inbound.offset(response.required),
    )
