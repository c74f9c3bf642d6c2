"""What the capture engine reports, in the order in which it happened. Times are Unix nanoseconds."""

from typing import Literal

from msgspec import Struct

from tracerig.model.evidence import Change, Direction, Source


class _OfProcess(Struct, frozen=True):
    time_ns: int
    pid: int


class Forked(_OfProcess, frozen=True):
    """A new process. Threads are not reported, and a pid is always a thread group's."""

    parent_pid: int


class Executed(_OfProcess, frozen=True):
    executable: str
    argv: tuple[bytes, ...]


class Exited(_OfProcess, frozen=True):
    # Negative for a signal, as in subprocess.
    returncode: int


class Opened(_OfProcess, frozen=True):
    """A stream of plaintext begins: a TLS object or a plain socket. Its number is never reused."""

    stream: int
    source: Source
    # A probe plan's library, or socket-syscall.
    library: str
    # None while the engine cannot tell which socket carries a TLS object. `Located` may follow.
    server_port: int | None
    server_address: str | None = None
    server_host: str | None = None
    # For a plain socket, its number in `Connecting`.
    socket: int = 0


class Located(Struct, frozen=True):
    """A stream's socket has become known, perhaps after the stream was closed."""

    time_ns: int
    stream: int
    server_port: int | None
    server_address: str | None
    server_host: str | None


class Data(_OfProcess, frozen=True):
    stream: int
    direction: Direction
    symbol: str
    data: bytes


class Lost(_OfProcess, frozen=True):
    """Bytes passed on a stream and could not be read."""

    stream: int
    direction: Direction
    count: int


class Skipped(_OfProcess, frozen=True):
    """With `model_only`: bytes that cannot be a model's were counted, and not read."""

    stream: int
    count: int


class Closed(Struct, frozen=True):
    time_ns: int
    stream: int


class Connecting(_OfProcess, frozen=True):
    """A TCP socket tries to connect. Its number is never reused, but it may try again after a failure."""

    socket: int
    address: str
    port: int


class Connected(Struct, frozen=True):
    time_ns: int
    socket: int
    # 0, or the errno of the failure.
    error: int


class Greeted(Struct, frozen=True):
    """A socket's TLS handshake has named a host."""

    time_ns: int
    socket: int
    host: str


class Disconnected(Struct, frozen=True):
    time_ns: int
    socket: int
    sent: int | None = None
    received: int | None = None


class Piped(_OfProcess, frozen=True):
    """A process whose standard input began with JSON-RPC has read from it, or written to its output."""

    pipe: int
    written: bool
    data: bytes


class Touched(_OfProcess, frozen=True):
    """A file or a folder was, or with `error` was not. `opened` is for writing, with its content kept."""

    change: Change | Literal["opened"]
    path: str
    source: str | None = None
    error: int = 0
    folder: bool = False
    replaced: bool = False
    # Its modification time in nanoseconds plus its size, just before.
    stamp: int = 0


class Diagnostic(_OfProcess, frozen=True):
    code: str
    message: str
    # Whether traffic may be missing from the trace because of it.
    degrades: bool


Event = (
    Forked | Executed | Exited | Opened | Located | Data | Lost | Skipped | Closed
    | Connecting | Connected | Greeted | Disconnected | Piped | Touched | Diagnostic
)  # fmt: skip
