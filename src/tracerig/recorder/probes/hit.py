"""What a watcher needs of the capture engine, which imports this package and not the reverse."""

from collections.abc import Callable
from typing import Any, Literal, NamedTuple, Protocol

from tracerig.model.evidence import Direction
from tracerig.recorder.probes.plan import Point


class Shortcut(NamedTuple):
    """Where a function's result has its plaintext. See `Shortcut` in capture/native/api.h."""

    ok: int
    kind_at: int
    kind: int
    slice_at: int
    connection: int


Content = Literal["outbound", "inbound", "hello"]


class Channel(NamedTuple):
    """How code in the child reports bytes by itself. See capture/native/reports.c."""

    descriptor: int
    tag: int
    most_bytes: int


class Hit(Protocol):
    """A thread that is stopped at a point's entry, or on its return."""

    @property
    def point(self) -> Point: ...

    @property
    def registers(self) -> Any: ...

    def read(self, address: int, size: int) -> bytes: ...

    def write(self, address: int, data: bytes) -> None: ...

    def open_channel(self, symbol: str, content: Content) -> Channel: ...

    def on_return(self, callback: Callable[["Hit"], None]) -> None: ...

    def emit(self, connection: int, direction: Direction, data: bytes, symbol: str) -> None: ...

    def open_shortcut(self, key: int, sequence: int, shortcut: Shortcut, symbol: str) -> None: ...

    def close_shortcut(self, key: int) -> bool: ...

    def close(self, connection: int) -> None: ...

    def degrade(self, message: str) -> None: ...

    def retire(self, point: Point) -> None: ...
