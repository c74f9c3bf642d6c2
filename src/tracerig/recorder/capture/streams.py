"""Streams of plaintext: which records belong to one connection, and in what order."""

from collections import deque
from collections.abc import Callable
from itertools import count

from msgspec import Struct

from tracerig.model.evidence import Direction, Source
from tracerig.recorder.capture.events import (
    Closed,
    Data,
    Diagnostic,
    Event,
    Greeted,
    Located,
    Lost,
    Opened,
    Skipped,
)
from tracerig.recorder.capture.labels import Labels
from tracerig.recorder.capture.pairing import Pairing, Session, TlsSocket
from tracerig.recorder.capture.peers import Peer, peer_of
from tracerig.recorder.capture.states import Cause, Life, after

_SYSCALLS = {
    0: "read", 1: "write", 19: "readv", 20: "writev", 44: "sendto", 45: "recvfrom", 46: "sendmsg",
    47: "recvmsg", 299: "recvmmsg", 307: "sendmmsg", 327: "preadv2", 328: "pwritev2",
}  # fmt: skip
_HTTP2_PREFACE = b"PRI * HTTP/2.0\r\n"
# Past this, replies stop waiting for a write that is still in flight.
_HOLD_BYTES = 1 << 20
# A read this long after Close is of another connection at that address.
_LINGER_NS = 10**9
# The JDK shows no close. Its streams end this long after their sockets, since it decrypts from a buffer.
_JDK_LINGER_NS = 10 * 10**9


class Record(Struct, gc=False):
    """See `Record` and `RecordKind` in native/api.h."""

    time_ns: int
    pid: int
    tag: int
    thread: int
    subject: int
    value: int
    data: bytes


class _Stream(Struct):
    library: str
    # Only for TLS.
    session: Session | None = None
    peer: Peer = Peer()
    # 0 until it has been announced.
    number: int = 0
    life: Life = "open"
    closed_ns: int = 0
    # Writes in flight, by thread. A reply can be read on one thread before the write of its
    # request has returned on another, so what is read meanwhile is held back.
    writes: dict[int, Record] = {}
    held: list[Record] = []
    held_bytes: int = 0


class Streams:
    def __init__(self, labels: Labels, publish: Callable[[Event], None], name: Callable[[int], str]) -> None:
        self._labels = labels
        self._publish = publish
        self._name = name
        self._numbers = count(1)
        self._pairing = Pairing(self._located)
        self._sockets: dict[int, _Stream] = {}
        # By pid and by the TLS object's address, which alone is not a connection's identity.
        self._objects: dict[int, dict[int, _Stream]] = {}
        self._orphans: deque[tuple[int, _Stream]] = deque()

    def plain_socket(self, record: Record) -> None:
        self._sockets[record.subject] = _Stream("socket-syscall", peer=peer_of(record.data))

    def tls_socket(self, record: Record) -> None:
        self._close(self._sockets.pop(record.subject, None), record.time_ns)
        socket = TlsSocket(record.pid, self._name(record.pid), peer_of(record.data), record.time_ns)
        self._pairing.socket_opened(record.subject, socket)

    def ciphertext(self, record: Record) -> None:
        named = self._pairing.host_of(record.subject)
        self._pairing.ciphertext(
            record.subject, record.pid, record.thread, record.value, record.data, record.time_ns
        )
        if not named and (host := self._pairing.host_of(record.subject)):
            self._publish(Greeted(record.time_ns, record.subject, host))

    def hello(self, record: Record) -> None:
        if (stream := self._stream(record)) and stream.session:
            stream.session.random = record.data

    def write_began(self, record: Record) -> None:
        if stream := self._stream(record):
            stream.writes[record.thread] = record
            if stream.session:
                self._pairing.write_began(stream.session, record.thread)

    def write_ended(self, record: Record) -> None:
        if record.tag >= 0:
            self._pairing.write_ended(record.pid, record.thread)
        if stream := self._find(record):
            stream.writes.pop(record.thread, None)
            if not stream.writes:
                self._release(stream)

    def outbound(self, record: Record) -> None:
        if not (stream := self._stream(record)):
            return
        begins_again = stream.session and stream.session.sent and record.data.startswith(_HTTP2_PREFACE)
        if stream.life == "lingering" or begins_again:
            stream = self._renew(stream, record)
        if stream.library == "go" and not stream.number:
            stream.life = after(stream.life, "go-request")
        if stream.session:
            self._pairing.plaintext_sent(stream.session, record.thread, len(record.data))
        # Dated by its start, so that it is older than any reply that was held for it.
        record.time_ns = stream.writes.get(record.thread, record).time_ns
        self._data(stream, record, "outbound")

    def inbound(self, record: Record) -> None:
        stream = self._find(record)
        if not (stream and stream.life == "lingering"):
            stream = self._stream(record)
        elif record.time_ns - stream.closed_ns < _LINGER_NS:
            stream.closed_ns = max(stream.closed_ns, record.time_ns)
        else:
            stream = self._renew(stream, record)
        if not stream:
            return
        stream.life = after(stream.life, "read")
        if not stream.writes and not stream.held:
            self._data(stream, record, "inbound")
            return
        stream.held.append(record)
        stream.held_bytes += len(record.data)
        if stream.held_bytes > _HOLD_BYTES:
            self._release(stream)

    def lost(self, record: Record, direction: Direction) -> None:
        if stream := self._stream(record):
            if direction == "inbound":
                self._release(stream)
            self._lose(stream, record, direction, record.value, record.data.decode())

    def skipped(self, record: Record, direction: Direction) -> None:
        if stream := self._stream(record):
            if stream.session and direction == "outbound":
                self._pairing.plaintext_sent(stream.session, record.thread, record.value)
            self._publish(Skipped(record.time_ns, record.pid, self._announced(stream, record), record.value))

    def read_failed(self, record: Record) -> None:
        self._wind_down(record, "read-failed")

    def closed(self, record: Record) -> None:
        if record.tag < 0:
            self._close(self._sockets.pop(record.subject, None), record.time_ns)
            session = self._pairing.socket_closed(record.subject)
            stream = session and self._objects.get(session.pid, {}).get(session.subject)
            if stream and stream.library == "jdk":
                stream.closed_ns = record.time_ns
                self._orphans.append((record.time_ns + _JDK_LINGER_NS, stream))
        else:
            self._wind_down(record, "close")

    def _wind_down(self, record: Record, cause: Cause) -> None:
        if stream := self._find(record):
            stream.life = after(stream.life, cause)
            if stream.life == "lingering":
                stream.closed_ns = stream.closed_ns or record.time_ns
            elif stream.life == "ended":
                self._close(self._objects[record.pid].pop(record.subject), record.time_ns)

    def image_gone(self, pid: int, time_ns: int) -> None:
        """A process has exited or called exec, and its TLS objects are no more."""
        for stream in self._objects.pop(pid, {}).values():
            self._close(stream, time_ns)
        self._pairing.image_gone(pid)
        self._report_silent(time_ns)

    def tick(self, time_ns: int) -> None:
        """Every record up to this time has been seen."""
        while self._orphans and self._orphans[0][0] < time_ns:
            _, stream = self._orphans.popleft()
            assert stream.session
            streams = self._objects.get(stream.session.pid, {})
            if streams.get(stream.session.subject) is stream:
                self._close(streams.pop(stream.session.subject), time_ns)
        self._report_silent(time_ns)

    def finish(self, time_ns: int) -> None:
        for pid in list(self._objects):
            self.image_gone(pid, time_ns)
        for stream in self._sockets.values():
            self._close(stream, time_ns)
        self._report_silent(time_ns)

    def _find(self, record: Record) -> _Stream | None:
        streams = self._sockets if record.tag < 0 else self._objects.get(record.pid, {})
        return streams.get(record.subject)

    def _stream(self, record: Record) -> _Stream | None:
        """The record's stream. A TLS object's begins with its first record."""
        stream = self._find(record)
        if stream is None:
            return self._begin(record) if record.tag >= 0 else None
        if stream.session and self._pairing.is_superseded(stream.session):
            return self._renew(stream, record)
        return stream

    def _begin(self, record: Record) -> _Stream:
        plan, point = self._labels[record.tag]
        # Go's collector frees a connection that nobody closed, and NSPR closes inner layers unseen.
        closes = plan.library not in ("go", "nss") and any(each.convention == "close" for each in plan.points)
        session = Session(record.pid, record.subject, reusable=not closes and point.convention != "candidate")
        stream = self._objects.setdefault(record.pid, {})[record.subject] = _Stream(plan.library, session)
        return stream

    def _renew(self, old: _Stream, record: Record) -> _Stream:
        """Another connection has the address of one whose end was not seen."""
        new = self._begin(record)
        new.writes, old.writes = old.writes, {}
        if old.session and new.session:
            self._pairing.hand_over(old.session, new.session)
        self._close(old, record.time_ns)
        return new

    def _announced(self, stream: _Stream, record: Record) -> int:
        """Its number."""
        if not stream.number:
            stream.number = next(self._numbers)
            if stream.session:
                stream.session.number, stream.peer = stream.number, self._pairing.peer(stream.session)
            source: Source = "TlsUserSpace" if stream.session else "Syscall"
            socket = 0 if stream.session else record.subject
            self._publish(
                Opened(
                    record.time_ns, record.pid, stream.number, source, stream.library, *stream.peer, socket
                )
            )
        return stream.number

    def _located(self, session: Session) -> None:
        if session.number:
            self._publish(Located(session.active_ns, session.number, *self._pairing.peer(session)))

    def _data(self, stream: _Stream, record: Record, direction: Direction) -> None:
        number = self._announced(stream, record)
        if stream.session:
            stream.session.active_ns = record.time_ns
        symbol = self._labels[record.tag].point.symbol if record.tag >= 0 else _SYSCALLS[-1 - record.tag]
        self._publish(Data(record.time_ns, record.pid, number, direction, symbol, record.data))

    def _lose(self, stream: _Stream, record: Record, direction: Direction, size: int, reason: str) -> None:
        self._publish(Lost(record.time_ns, record.pid, self._announced(stream, record), direction, size))
        message = f"{self._name(record.pid)}: {size} {direction} bytes are missing: {reason}"
        self._publish(Diagnostic(record.time_ns, record.pid, "bytes-lost", message, True))

    def _release(self, stream: _Stream) -> None:
        for record in stream.held:
            self._data(stream, record, "inbound")
        stream.held.clear()
        stream.held_bytes = 0

    def _close(self, stream: _Stream | None, time_ns: int) -> None:
        if stream is None:
            return
        for write in stream.writes.values():
            # Its thread died before it returned. A reply, or its ciphertext, shows that it went out.
            if write.data and (stream.held or (stream.session and stream.session.unaccounted)):
                if stream.session:
                    self._pairing.plaintext_sent(stream.session, write.thread, write.value)
                self._data(stream, write, "outbound")
                if missing := write.value - len(write.data):
                    self._lose(stream, write, "outbound", missing, "its thread ended during a write")
        self._release(stream)
        if stream.number:
            last_ns = stream.session.active_ns if stream.session else 0
            self._publish(Closed(max(stream.closed_ns or time_ns, last_ns), stream.number))

    def _report_silent(self, time_ns: int) -> None:
        for socket in self._pairing.take_silent(time_ns):
            port, _, host = socket.peer
            where = f"port {port or 'unknown'}" + (f" for {host}" if host else "")
            message = (
                f"{socket.owner}: a TLS connection to {where} "
                "carried data, and no probe saw its plaintext. "
                "`tracerig probes BINARY` shows which TLS libraries were recognised."
            )
            self._publish(Diagnostic(time_ns, socket.pid, "tls-without-plaintext", message, True))
