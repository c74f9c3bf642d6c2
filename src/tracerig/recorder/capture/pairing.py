"""Pairs each TLS socket with the plaintext that it carries.

A socket that carried data and is left without plaintext is what a silent loss looks like. Most
libraries write to the socket inside the probed call, which settles the pair. Those that encrypt
into memory write it afterwards. They are paired by the random bytes of their ClientHello where the
engine finds those, and otherwise by thread and by length.
"""

from collections import defaultdict, deque
from collections.abc import Callable

from msgspec import Struct, field

from tracerig.recorder.capture.handshake import ClientRecords
from tracerig.recorder.capture.peers import Peer, in_common
from tracerig.recorder.capture.states import Cause, Claim, Cover, Tie, after

_SMALLEST_FRAGMENT, _LARGEST_RECORD = 512, 16384
# What a record adds to its plaintext: ChaCha20 in TLS 1.2, any cipher in 1.3, AES-GCM in 1.2, and
# the JDK, which pads, in 1.3.
_EXACT_OVERHEADS = (16, 17, 24, 33)
_LARGEST_OVERHEAD = 256
_MOST_WAITING = 4096
# Data that has had no plaintext for this long is reported, although its process still runs.
_PATIENCE_NS = 500_000_000


class TlsSocket(Struct, eq=False):
    pid: int
    owner: str
    connected_to: Peer
    opened_ns: int
    records: ClientRecords = field(default_factory=ClientRecords)
    claim: Claim = "free"
    cover: Cover = "handshake"
    session: "Session | None" = None
    # When it first sent data, and how many records of that it has sent.
    data_ns: int = 0
    data_records: int = 0

    @property
    def peer(self) -> Peer:
        return self.connected_to._replace(host=self.records.server_name)


class Session(Struct, eq=False):
    """The pairing's side of one TLS stream."""

    pid: int
    subject: int
    # Whether its object's address can pass to another connection unseen.
    reusable: bool
    # Its stream's, once that has been announced.
    number: int = 0
    random: bytes | None = None
    socket: TlsSocket | None = None
    tie: Tie = "untied"
    sent: int = 0
    first_size: int = 0
    thread: int = 0
    active_ns: int = 0
    # The write in flight has put data on the socket.
    unaccounted: bool = False


class _Process(Struct):
    has_plaintext: bool = False
    # The session of each thread or goroutine that is inside a probed write.
    writing: dict[int, Session] = {}
    # Sessions that have sent plaintext and have no socket, oldest first. One that has been closed
    # stays, since its ciphertext may still be on its way; one on a socketpair stays until pushed out.
    waiting: deque[Session] = field(default_factory=lambda: deque(maxlen=_MOST_WAITING))


class Pairing:
    def __init__(self, located: Callable[[Session], None]) -> None:
        """`located` is told of each session that has been paired."""
        self._located = located
        self._sockets: dict[int, TlsSocket] = {}
        self._processes: dict[int, _Process] = defaultdict(_Process)
        # With data and, so far, no plaintext: a write in flight may still bring it.
        self._suspects: list[TlsSocket] = []

    def socket_opened(self, number: int, socket: TlsSocket) -> None:
        self._sockets[number] = socket
        self._processes.setdefault(socket.pid, _Process())

    def host_of(self, number: int) -> str | None:
        return self._sockets[number].records.server_name if number in self._sockets else None

    def socket_closed(self, number: int) -> Session | None:
        """Returns the session that it carried."""
        if socket := self._sockets.pop(number, None):
            socket.claim = after(socket.claim, "close")
        return socket.session if socket else None

    def image_gone(self, pid: int) -> None:
        self._processes.pop(pid, None)

    def take_silent(self, now_ns: int) -> list[TlsSocket]:
        """The sockets that carried data whose plaintext will not come."""
        silent = [
            each for each in self._suspects if each.cover == "unseen" and self._is_hopeless(each, now_ns)
        ]
        for socket in silent:
            socket.cover = after(socket.cover, "report")
        self._suspects = [socket for socket in self._suspects if socket.cover == "unseen"]
        return silent

    def _is_hopeless(self, socket: TlsSocket, now_ns: int) -> bool:
        process = self._processes.get(socket.pid)
        waited = now_ns - socket.data_ns > _PATIENCE_NS
        if socket.claim == "closed":
            return process is None or (waited and not process.writing)
        # Where probes do work, one record that fits no write may be an odd part of the handshake.
        doubtful = process is not None and process.has_plaintext and socket.data_records == 1
        return waited and socket.claim == "free" and not doubtful

    def write_began(self, session: Session, thread: int) -> None:
        self._processes[session.pid].writing[thread] = session

    def write_ended(self, pid: int, thread: int) -> None:
        if session := self._processes[pid].writing.pop(thread, None):
            session.unaccounted = False

    def plaintext_sent(self, session: Session, thread: int, size: int) -> None:
        process = self._processes[session.pid]
        process.has_plaintext = True
        for socket in self._free(session.pid) if session.random and not session.socket else ():
            if socket.records.random == session.random:
                self._pair(session, socket, "proof")
        if session.socket:
            session.socket.cover = after(session.socket.cover, "plaintext")
        elif not session.sent:
            session.first_size = size
            process.waiting.append(session)
        session.sent += size
        session.thread = thread
        session.unaccounted = False

    def ciphertext(
        self, number: int, pid: int, thread: int, goroutine: int, written: bytes, time_ns: int
    ) -> None:
        if not (socket := self._sockets.get(number)):
            return
        process = self._processes[pid]
        if lengths := socket.records.feed(written):
            if socket.cover == "handshake":
                socket.data_ns = time_ns
                self._suspects.append(socket)
            socket.cover = after(socket.cover, "data")
            socket.data_records += len(lengths)
        if session := process.writing.get(thread) or process.writing.get(goroutine):
            if socket.claim == "free" or session.tie == "untied":
                moves = session.reusable and session.tie != "untied" and session.sent > 0
                self._pair(session, socket, "move" if moves else "proof")
            session.unaccounted |= bool(lengths) and session.socket is socket
        elif lengths and socket.claim == "free":
            self._pair_by_length(process, socket, thread, lengths[0])

    def _pair_by_length(self, process: _Process, socket: TlsSocket, thread: int, length: int) -> None:
        def likelihood(session: Session) -> tuple[bool, bool]:
            sizes = [min(size, _LARGEST_RECORD) for size in (session.first_size, session.sent)]
            exact = any(length - size in _EXACT_OVERHEADS for size in sizes)
            near = min(sizes[0], _SMALLEST_FRAGMENT) < length <= sizes[1] + _LARGEST_OVERHEAD
            return exact, near and session.thread == thread

        if possible := [session for session in process.waiting if any(likelihood(session))]:
            best = max(possible, key=likelihood)
            rivals = sum(likelihood(session) == likelihood(best) for session in possible) - 1
            self._pair(best, socket, "guess" if rivals else "proof")
            socket.cover = after(socket.cover, "plaintext")

    def _pair(self, session: Session, socket: TlsSocket, cause: Cause) -> None:
        if session in (waiting := self._processes[session.pid].waiting):
            waiting.remove(session)
        session.socket, socket.session = socket, session
        session.tie, socket.claim = after(session.tie, cause), after(socket.claim, cause)
        if session.tie == "certain":
            self._located(session)

    def _free(self, pid: int) -> list[TlsSocket]:
        return [socket for socket in self._sockets.values() if socket.pid == pid and socket.claim == "free"]

    def hand_over(self, old: Session, new: Session) -> None:
        """The write in flight on `old` turned out to be the first of `new`."""
        process = self._processes[old.pid]
        process.writing = {thread: new if each is old else each for thread, each in process.writing.items()}
        if old.tie == "moved" and old.socket:
            self._pair(new, old.socket, "proof")

    def is_superseded(self, session: Session) -> bool:
        """Whether its object now serves another connection."""
        # Its socket is closed, and a handshake has begun on another since it was last used.
        if (
            session.reusable
            and session.tie == "certain"
            and session.socket
            and session.socket.claim == "closed"
        ):
            return any(socket.opened_ns > session.active_ns for socket in self._free(session.pid))
        return session.tie == "moved"

    def peer(self, session: Session) -> Peer:
        """Its socket's, or else what all the sockets that might be its own agree on."""
        return in_common(
            each.peer for each in ([session.socket] if session.socket else self._free(session.pid))
        )
