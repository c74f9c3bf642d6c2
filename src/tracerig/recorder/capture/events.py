"""What the capture engine reports, in the order in which it happened. Times are Unix nanoseconds."""

from msgspec import Struct

from tracerig.model.evidence import Direction, Source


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


class Diagnostic(_OfProcess, frozen=True):
    code: str
    message: str
    # Whether traffic may be missing from the trace because of it.
    degrades: bool


Event = Forked | Executed | Exited | Opened | Located | Data | Lost | Skipped | Closed | Diagnostic
