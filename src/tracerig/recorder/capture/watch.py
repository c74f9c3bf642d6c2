"""Points whose meaning is not known in advance are left to a watcher, which sees each call."""

from collections.abc import Callable
from typing import Any, Protocol

from msgspec.structs import replace

from tracerig.model.evidence import Direction
from tracerig.recorder.capture._native import ffi, lib
from tracerig.recorder.capture.labels import Labels
from tracerig.recorder.probes.hit import Channel, Content, Shortcut
from tracerig.recorder.probes.plan import Plan, Point


def read_stopped(address: int, size: int) -> bytes:
    """Memory of the stopped process: fewer bytes, or none, where it is not mapped."""
    if size <= 0 or not 0 <= address < 1 << 63:
        return b""
    into = ffi.new("char[]", size)
    return bytes(ffi.buffer(into, lib.stopped_read(address, into, size)))


def notify(code: str, reason: str, *, degrades: bool) -> None:
    """A diagnostic about the stopped process."""
    lib.stopped_notice(degrades, f"{code} {reason}".encode(errors="replace"))


class Hit:
    """One thread, stopped at a candidate point. Valid only during the call that receives it."""

    read = staticmethod(read_stopped)

    def __init__(self, pid: int, tid: int, tag: int, registers: Any, labels: Labels) -> None:
        self.pid = pid
        self.tid = tid
        # The general registers by name. `rip` is the function's address.
        self.registers = registers
        self._plan, self.point = labels[tag]
        self._tag = tag
        self._labels = labels
        self.awaited: Callable[[Hit], None] | None = None

    def write(self, address: int, data: bytes) -> None:
        lib.stopped_write(address, data, len(data))

    def open_channel(self, symbol: str, content: Content) -> Channel:
        """Let code in the child report plaintext, or the start of a ClientHello, under that name."""
        kinds = {"outbound": lib.RECORD_OUTBOUND, "inbound": lib.RECORD_INBOUND, "hello": lib.RECORD_HELLO}
        lib.stopped_expect_reports(tag := self._named(symbol), kinds[content])
        return Channel(lib.STUB_MAGIC, tag, lib.REPORT_BYTES)

    def emit(self, connection: int, direction: Direction, data: bytes, symbol: str | None = None) -> None:
        """Report plaintext. The first use of `connection`, any number, opens a stream."""
        kind = lib.RECORD_OUTBOUND if direction == "outbound" else lib.RECORD_INBOUND
        if data:
            lib.stopped_emit(kind, self._named(symbol), connection, data, len(data))

    def open_shortcut(self, key: int, sequence: int, shortcut: Shortcut, symbol: str) -> None:
        """Let this point's calls f(result, key, _, sequence), f(result, key, _, sequence + 1)... report
        inbound plaintext by themselves, for as long as they succeed. Any of them may still stop."""
        native = ffi.new("Shortcut *", shortcut._asdict())
        lib.stopped_open_shortcut(self._tag, self._named(symbol), key, sequence, native)

    def close_shortcut(self, key: int) -> bool:
        """True if the key had one, which this call then did not fit."""
        return bool(lib.stopped_close_shortcut(self._tag, key))

    def close(self, connection: int) -> None:
        lib.stopped_emit(lib.RECORD_CLOSED, self._tag, connection, b"", 0)

    def degrade(self, message: str) -> None:
        notify("plaintext-missed", message, degrades=True)

    def retire(self, point: Point) -> None:
        """Stop watching a point of this plan in this process, for good."""
        lib.stopped_retire(self._labels.tag(self._plan, point))

    def on_return(self, callback: Callable[["Hit"], None]) -> None:
        """Have `callback` called when this call returns. It sees the entry's rsp."""
        self.awaited = callback

    def _named(self, symbol: str | None) -> int:
        return self._labels.tag(self._plan, replace(self.point, symbol=symbol)) if symbol else self._tag


class Watcher(Protocol):
    def hit(self, hit: Any) -> None:
        """Called with a Hit at the entry of each candidate point."""


WatcherFactory = Callable[[Plan], Watcher]


class Watchers:
    """A watcher for each plan in each process."""

    def __init__(self, factory: WatcherFactory, labels: Labels) -> None:
        self._factory = factory
        self._labels = labels
        self._watchers: dict[int, tuple[int, dict[int, Watcher]]] = {}
        self._awaited: dict[tuple[int, int, int], Callable[[Hit], None]] = {}

    def stop(self, pid: int, tid: int, image: int, tag: int, returned: bool, registers: Any) -> bool:
        """Handle a stop. True if the call's return is wanted."""
        hit = Hit(pid, tid, tag, registers, self._labels)
        call = (tid, tag, registers.rsp)
        try:
            if not returned:
                self._watcher(pid, image, self._labels[tag].plan).hit(hit)
            elif callback := self._awaited.pop(call, None):
                callback(hit)
        except Exception as error:  # the traced program must go on whatever a watcher does
            notify("watcher-failed", f"watching {hit.point.symbol} failed: {error!r}", degrades=True)
            hit.retire(hit.point)
        if returned or not hit.awaited:
            return False
        self._awaited[call] = hit.awaited
        return True

    def _watcher(self, pid: int, image: int, plan: Plan) -> Watcher:
        if pid not in self._watchers or self._watchers[pid][0] != image:
            self._watchers[pid] = (image, {})
        by_plan = self._watchers[pid][1]
        # By identity, since hashing a plan walks all its points. Labels keep the plan alive.
        if id(plan) not in by_plan:
            by_plan[id(plan)] = self._factory(plan)
        return by_plan[id(plan)]
