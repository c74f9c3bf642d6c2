"""Where to stop in a file to see plaintext: what probe finding hands to the capture engine."""

from typing import Literal

from msgspec import Struct

from tracerig.errors import InputError

Library = Literal["openssl", "boringssl", "rustls", "go", "gnutls", "nss", "jdk"]
PlanSource = Literal["executable", "shared-library"]
PointDirection = Literal["outbound", "inbound", "control", "unknown"]

# How a function takes its arguments. Unless said otherwise: f(connection, buffer, length).
Convention = Literal[
    "returns-int",  # the byte count is the 32-bit result: SSL_read
    "returns-ssize",  # the byte count is the 64-bit result: gnutls_record_recv
    "count-at-rcx",  # a positive result, and the count stored through the 4th argument: SSL_read_ex
    "count-at-r8",  # the same through the 5th: ssl_write_internal, SSL_write_ex2
    "nspr",  # as returns-int, but files, pipes and plain sockets pass here too
    "go",  # a method of *tls.Conn in Go's register ABI
    "close",  # f(connection): the object's address may now be reused
    "candidate",  # left to a watcher: perhaps rustls's cipher, a JVM's class loading, or one not followed
]


class UnreadableBinary(InputError):
    """A file cannot be opened, is damaged, or is for another architecture."""


class Point(Struct, frozen=True, kw_only=True):
    symbol: str
    # Of the function's first instruction, in the file.
    offset: int
    direction: PointDirection
    convention: Convention
    # The function's length in bytes, where it is known.
    size: int = 0
    # Go only: the first instruction after the stack check, and every RET. Both are file offsets.
    body: int | None = None
    returns: tuple[int, ...] = ()


class Plan(Struct, frozen=True, kw_only=True):
    """The points of one TLS stack in one file."""

    library: Library
    resolver: str
    source: PlanSource
    path: str
    points: tuple[Point, ...]
    # The file's key in the cache, under which a settled point is kept.
    identity: str = ""
