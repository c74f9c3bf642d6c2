"""One accepted socket, with or without TLS, and every byte of plaintext that crossed it."""

import asyncio
import contextlib
import socket
import ssl

_READ_BYTES = 1 << 18
# From netinet/tcp.h.
_TCP_CLOSE_WAIT = b"\x08"


class Wire:
    """Reads all the time, so that nothing a client wrote is missing whenever the connection ends."""

    def __init__(self, sock: socket.socket, write_bytes: int | None) -> None:
        self.received = bytearray()
        self.sent = bytearray()
        # The ledger's `required` offsets, which the protocol above moves.
        self.received_required = self.sent_required = 0
        self.tls: ssl.SSLObject | None = None
        self.error: str | None = None
        self._loop = asyncio.get_running_loop()
        # Done once the client has no more to say. It may still be listening.
        self.ended: asyncio.Future[None] = self._loop.create_future()
        self._sock = sock
        self._write_bytes = write_bytes
        self._consumed = 0
        self._from_client, self._to_client = ssl.MemoryBIO(), ssl.MemoryBIO()
        self._shaking_hands = False
        # Shut: we write no more. Broken: what we wrote may not have arrived.
        self._shut = self._broken = self.was_cut = False
        self._backlog = bytearray()
        self._arrived, self._drained = asyncio.Event(), asyncio.Event()
        self._drained.set()
        sock.setblocking(False)
        sock.setsockopt(socket.IPPROTO_TCP, socket.TCP_NODELAY, 1)
        self._loop.add_reader(sock.fileno(), self._receive)
        self._receive()

    async def starts_with(self, prefix: bytes) -> bool:
        """Waits for no more bytes than it takes to tell, and consumes none."""
        while len(self.received) - self._consumed < len(prefix):
            if not prefix.startswith(self.received[self._consumed :]) or not await self._more():
                return False
        return self.received.startswith(prefix, self._consumed)

    async def read(self, count: int | None = None) -> bytes:
        """Exactly `count` bytes, or else whatever there is. Empty at the end of the stream."""
        while len(self.received) - self._consumed < (1 if count is None else count):
            if not await self._more():
                return b""
        start = self._consumed
        self._consumed = len(self.received) if count is None else start + count
        return bytes(self.received[start : self._consumed])

    def unread(self, count: int) -> None:
        self._consumed -= count

    def end_of_request(self, unused: int = 0) -> None:
        """A whole request has been read, and `unused` bytes after it."""
        self.received_required = self._consumed - unused

    def require(self, offset: int) -> None:
        """The client has to read this far: a terminal event ends there, or a fault comes next."""
        self.sent_required = max(self.sent_required, offset)

    def write(self, data: bytes) -> None:
        """One write and one TLS record, unless it is too long for one or `write_bytes` splits it."""
        step = self._write_bytes or len(data) or 1
        for start in range(0, len(data), step):
            if self._shut:
                return
            piece = data[start : start + step]
            if self.tls:
                self.tls.write(piece)
            self._transmit(self._to_client.read() if self.tls else piece)
            if not self._broken:
                self.sent += piece

    async def drain(self) -> None:
        """Wait until the kernel has all that was written. Raises ConnectionError if it never will."""
        if not self._shut:
            await self._drained.wait()
            if not self._broken:
                return
        raise BrokenPipeError

    def forget(self) -> tuple[bytes, bytes]:
        """Take out what was read and sent so far, so that the record begins with what follows."""
        taken = bytes(self.received[: self._consumed]), bytes(self.sent)
        del self.received[: self._consumed], self.sent[:]
        self._consumed = self.received_required = self.sent_required = 0
        return taken

    def start_tls(self, context: ssl.SSLContext) -> None:
        """All that was received so far is the start of a handshake."""
        self.tls = context.wrap_bio(self._from_client, self._to_client, server_side=True)
        self._shaking_hands = True
        hello = bytes(self.received)
        self.received.clear()
        self._decrypt(self.tls, hello)

    async def cut(self) -> None:
        """End the stream here, with no TLS close_notify."""
        self.require(len(self.sent))
        self._shut = self.was_cut = True
        await self.hang_up()

    async def hang_up(self) -> None:
        """Send no more. Reading goes on, since a reset could take unread bytes from the client."""
        if self.tls and not (self._shaking_hands or self._shut):
            with contextlib.suppress(ssl.SSLError):
                self.tls.unwrap()
            self._transmit(self._to_client.read())
        self._shut = True
        await self._drained.wait()
        with contextlib.suppress(OSError):
            self._sock.shutdown(socket.SHUT_WR)

    def close(self) -> None:
        while not self.ended.done() and self._receive():
            pass
        self._end()
        self._break()
        self._sock.close()

    async def _more(self) -> bool:
        if self.ended.done():
            return False
        self._arrived.clear()
        await self._arrived.wait()
        return True

    def _receive(self) -> bool:
        try:
            data = self._sock.recv(_READ_BYTES)
        except BlockingIOError:
            return False
        except OSError:
            self._break()
            data = b""
        if not data:
            self._end()
        elif self.tls:
            self._decrypt(self.tls, data)
        else:
            self.received += data
        self._arrived.set()
        return True

    def _decrypt(self, tls: ssl.SSLObject, data: bytes) -> None:
        self._from_client.write(data)
        try:
            if self._shaking_hands:
                tls.do_handshake()
                self._shaking_hands = False
            while plain := tls.read(_READ_BYTES):
                self.received += plain
            self._end()
        except ssl.SSLWantReadError:
            pass
        except ssl.SSLZeroReturnError:
            self._end()
        except ssl.SSLError as error:
            # Some clients answer our own cut with an alert, which is no fault of the connection's.
            if not self._shut:
                self.error = f"TLS {'handshake ' if self._shaking_hands else ''}failed: {error.reason}"
            self._end()
            self._shut = True
        self._transmit(self._to_client.read())

    def _transmit(self, data: bytes) -> None:
        if data and not self._broken:
            self._backlog += data
            if self._drained.is_set():
                self._flush()

    def _flush(self) -> None:
        try:
            finished = self._client_has_finished()
            del self._backlog[: self._sock.send(self._backlog)]
            # The kernel accepts one write after the client has closed, and gets a reset for it.
            # A reset alone proves nothing: it also follows a client that read the write and then left.
            if finished and self._sock.getsockopt(socket.SOL_SOCKET, socket.SO_ERROR):
                self._break()
        except BlockingIOError:
            pass
        except OSError:
            self._break()
        if self._backlog and self._drained.is_set():
            self._drained.clear()
            self._loop.add_writer(self._sock.fileno(), self._flush)
        elif not self._backlog:
            self._stop_writing()

    def _client_has_finished(self) -> bool:
        """The kernel is asked too, since the end of the stream may be waiting behind the request."""
        return (
            self.ended.done()
            or self._sock.getsockopt(socket.IPPROTO_TCP, socket.TCP_INFO, 1) == _TCP_CLOSE_WAIT
        )

    def _stop_writing(self) -> None:
        if not self._drained.is_set():
            self._loop.remove_writer(self._sock.fileno())
            self._drained.set()

    def _break(self) -> None:
        self._shut = self._broken = True
        self._backlog.clear()
        self._stop_writing()

    def _end(self) -> None:
        if not self.ended.done():
            if self._shaking_hands and not self.error:
                self.error = "TLS handshake failed: the client left"
            self._loop.remove_reader(self._sock.fileno())
            self.ended.set_result(None)
            self._arrived.set()
