"""Pairs each TLS socket with the plaintext that it carries.

A socket that carried data and is left without plaintext is what a silent loss looks like. Most
libraries write to the socket inside the probed call, which settles the pair. Those that encrypt
into memory write it afterwards, and are paired by thread and by length.
"""

from collections import deque

from msgspec import Struct, field

from tracerig.recorder.capture.handshake import ClientRecords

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
    carried_data: bool = False
    has_plaintext: bool = False
    paired: bool = False
    closed: bool = False


class Session(Struct, eq=False):
    """The pairing's side of one TLS stream."""

    pid: int
    # Whether its object's address can pass to another connection unseen.
    reusable: bool
    socket: TlsSocket | None = None
    # False when lengths alone made the pair.
    certain: bool = False
    # It has written to a second socket, so it is really a new connection.
    moved: bool = False
    sent: int = 0
    first_size: int = 0
    thread: int = 0
    active_ns: int = 0
    # The write in flight has put data on the socket.
    unaccounted: bool = False


class _Process(Struct):
    # The session of each thread or goroutine that is inside a probed write.
    writing: dict[int, Session] = field(default_factory=dict)
    # Sessions that have sent plaintext and have no socket, oldest first. One that has been closed
    # stays, since its ciphertext may still be on its way; one on a socketpair stays until pushed out.
    waiting: deque[Session] = field(default_factory=lambda: deque(maxlen=_MOST_WAITING))
    # Open sockets with no session.
    unpaired: list[TlsSocket] = field(default_factory=list)


class Pairing:
    def __init__(self) -> None:
        self._sockets: dict[int, TlsSocket] = {}
        self._processes: dict[int, _Process] = {}
        # Closed with data and, so far, no plaintext: a write in flight may still bring it.
        self._suspects: list[TlsSocket] = []

    def _process(self, pid: int) -> _Process:
        if pid not in self._processes:
            self._processes[pid] = _Process()
        return self._processes[pid]

    def socket_opened(self, number: int, socket: TlsSocket) -> None:
        self._sockets[number] = socket
        self._process(socket.pid).unpaired.append(socket)

    def socket_closed(self, number: int) -> None:
        if socket := self._sockets.pop(number, None):
            socket.closed = True
            self._withdraw(socket)
            if socket.carried_data and not socket.has_plaintext:
                self._suspects.append(socket)

    def image_gone(self, pid: int) -> None:
        self._processes.pop(pid, None)

    def take_silent(self) -> list[TlsSocket]:
        """The sockets that carried data with no plaintext, of the processes that have ended."""
        suspects = [socket for socket in self._suspects if not socket.has_plaintext]
        self._suspects = [socket for socket in suspects if socket.pid in self._processes]
        return [socket for socket in suspects if socket.pid not in self._processes]

    def write_began(self, session: Session, thread: int) -> None:
        self._process(session.pid).writing[thread] = session

    def write_ended(self, pid: int, thread: int) -> None:
        if session := self._process(pid).writing.pop(thread, None):
            session.unaccounted = False

    def plaintext_sent(self, session: Session, thread: int, size: int) -> None:
        if session.socket:
            session.socket.has_plaintext = True
        elif not session.sent:
            session.first_size = size
            self._process(session.pid).waiting.append(session)
        session.sent += size
        session.thread = thread
        session.unaccounted = False

    def ciphertext(self, number: int, pid: int, thread: int, goroutine: int, written: bytes) -> None:
        if not (socket := self._sockets.get(number)):
            return
        process = self._process(pid)
        lengths = socket.records.feed(written)
        socket.carried_data |= bool(lengths)
        if session := process.writing.get(thread) or process.writing.get(goroutine):
            if not socket.paired or session.socket is None:
                session.moved |= session.reusable and session.socket is not None and session.sent > 0
                self._pair(session, socket, certain=True)
            session.unaccounted |= bool(lengths) and session.socket is socket
        elif lengths and not socket.paired:
            self._pair_by_length(process, socket, thread, lengths[0])

    def _pair_by_length(self, process: _Process, socket: TlsSocket, thread: int, length: int) -> None:
        def likelihood(session: Session) -> tuple[bool, bool]:
            sizes = [min(size, _LARGEST_RECORD) for size in (session.first_size, session.sent)]
            exact = any(length - size in _EXACT_OVERHEADS for size in sizes)
            near = min(sizes[0], _SMALLEST_FRAGMENT) < length <= sizes[1] + _LARGEST_OVERHEAD
            return exact, near and session.thread == thread

        if possible := [session for session in process.waiting if any(likelihood(session))]:
            self._pair(max(possible, key=likelihood), socket, certain=len(possible) == 1)
            socket.has_plaintext = True

    def _pair(self, session: Session, socket: TlsSocket, *, certain: bool) -> None:
        waiting = self._process(session.pid).waiting
        if session in waiting:
            waiting.remove(session)
        self._withdraw(socket)
        session.socket, session.certain, socket.paired = socket, certain, True

    def _withdraw(self, socket: TlsSocket) -> None:
        if (process := self._processes.get(socket.pid)) and socket in process.unpaired:
            process.unpaired.remove(socket)

    def hand_over(self, old: Session, new: Session) -> None:
        """The write in flight on `old` turned out to be the first of `new`."""
        process = self._process(old.pid)
        process.writing = {thread: new if each is old else each for thread, each in process.writing.items()}
        if old.moved and old.socket:
            self._pair(new, old.socket, certain=True)

    def is_superseded(self, session: Session) -> bool:
        """Whether its object now serves another connection."""
        if session.moved:
            return True
        # Its socket is closed, and a handshake has begun on another since it was last used.
        if not (session.reusable and session.certain and session.socket and session.socket.closed):
            return False
        return any(socket.opened_ns > session.active_ns for socket in self._process(session.pid).unpaired)

    def port(self, session: Session) -> int | None:
        """Its socket's, or else the one that all the sockets that might be its own agree on."""
        sockets = [session.socket] if session.socket else self._process(session.pid).unpaired
        ports = {socket.port for socket in sockets}
        return ports.pop() if len(ports) == 1 else None
