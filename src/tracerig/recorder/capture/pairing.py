"""Pairs each TLS socket with the plaintext that it carries.

A socket that carried data and is left without plaintext is what a silent loss looks like. Most
libraries write to the socket inside the probed call, which settles the pair. Those that encrypt
into memory write it afterwards, and are paired by thread and by length.
"""

from collections import defaultdict, deque

from msgspec import Struct, field

from tracerig.recorder.capture.handshake import ClientRecords
from tracerig.recorder.capture.states import Cause, Claim, Cover, Tie, after

_SMALLEST_FRAGMENT, _LARGEST_RECORD = 512, 16384
# What a record adds to its plaintext: ChaCha20 in TLS 1.2, any cipher in 1.3, AES-GCM in 1.2.
_EXACT_OVERHEADS = (16, 17, 24)
_LARGEST_OVERHEAD = 256
_MOST_WAITING = 4096


class TlsSocket(Struct, eq=False):
    pid: int
    owner: str
    port: int | None
    opened_ns: int
    records: ClientRecords = field(default_factory=ClientRecords)
    claim: Claim = "free"
    cover: Cover = "handshake"


class Session(Struct, eq=False):
    """The pairing's side of one TLS stream."""

    pid: int
    # Whether its object's address can pass to another connection unseen.
    reusable: bool
    socket: TlsSocket | None = None
    tie: Tie = "untied"
    sent: int = 0
    first_size: int = 0
    thread: int = 0
    active_ns: int = 0
    # The write in flight has put data on the socket.
    unaccounted: bool = False


class _Process(Struct):
    # The session of each thread or goroutine that is inside a probed write.
    writing: dict[int, Session] = {}
    # Sessions that have sent plaintext and have no socket, oldest first. One that has been closed
    # stays, since its ciphertext may still be on its way; one on a socketpair stays until pushed out.
    waiting: deque[Session] = field(default_factory=lambda: deque(maxlen=_MOST_WAITING))


class Pairing:
    def __init__(self) -> None:
        self._sockets: dict[int, TlsSocket] = {}
        self._processes: dict[int, _Process] = defaultdict(_Process)
        # Closed with data and, so far, no plaintext: a write in flight may still bring it.
        self._suspects: list[TlsSocket] = []

    def socket_opened(self, number: int, socket: TlsSocket) -> None:
        self._sockets[number] = socket
        self._processes.setdefault(socket.pid, _Process())

    def socket_closed(self, number: int) -> None:
        if socket := self._sockets.pop(number, None):
            socket.claim = after(socket.claim, "close")
            if socket.cover == "unseen":
                self._suspects.append(socket)

    def image_gone(self, pid: int) -> None:
        self._processes.pop(pid, None)

    def take_silent(self) -> list[TlsSocket]:
        """The sockets that carried data with no plaintext, of the processes that have ended."""
        suspects = [socket for socket in self._suspects if socket.cover == "unseen"]
        self._suspects = [socket for socket in suspects if socket.pid in self._processes]
        return [socket for socket in suspects if socket.pid not in self._processes]

    def write_began(self, session: Session, thread: int) -> None:
        self._processes[session.pid].writing[thread] = session

    def write_ended(self, pid: int, thread: int) -> None:
        if session := self._processes[pid].writing.pop(thread, None):
            session.unaccounted = False

    def plaintext_sent(self, session: Session, thread: int, size: int) -> None:
        if session.socket:
            session.socket.cover = after(session.socket.cover, "plaintext")
        elif not session.sent:
            session.first_size = size
            self._processes[session.pid].waiting.append(session)
        session.sent += size
        session.thread = thread
        session.unaccounted = False

    def ciphertext(self, number: int, pid: int, thread: int, goroutine: int, written: bytes) -> None:
        if not (socket := self._sockets.get(number)):
            return
        process = self._processes[pid]
        if lengths := socket.records.feed(written):
            socket.cover = after(socket.cover, "data")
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
            self._pair(max(possible, key=likelihood), socket, "proof" if len(possible) == 1 else "guess")
            socket.cover = after(socket.cover, "plaintext")

    def _pair(self, session: Session, socket: TlsSocket, cause: Cause) -> None:
        if session in (waiting := self._processes[session.pid].waiting):
            waiting.remove(session)
        session.socket = socket
        session.tie, socket.claim = after(session.tie, cause), after(socket.claim, cause)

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

    def port(self, session: Session) -> int | None:
        """Its socket's, or else the one that all the sockets that might be its own agree on."""
        ports = {socket.port for socket in ([session.socket] if session.socket else self._free(session.pid))}
        return ports.pop() if len(ports) == 1 else None
