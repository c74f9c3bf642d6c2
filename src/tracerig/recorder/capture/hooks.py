"""What the native engine asks of Python. All of it runs on the engine's thread, during a stop."""

import os
import threading
from collections.abc import Callable, Iterable
from typing import Any

from tracerig.errors import TracerigError
from tracerig.recorder.capture._native import ffi
from tracerig.recorder.capture.labels import Labels
from tracerig.recorder.capture.maps import Mapping, file_at, read_maps
from tracerig.recorder.capture.watch import WatcherFactory, Watchers, notify, read_stopped
from tracerig.recorder.probes.plan import Plan

# Takes a path that the tracer can open, and whether the file is the process's executable.
Resolver = Callable[[str, bool], Iterable[Plan]]

# Of `write` in NSPR's PRIOMethods.
_WRITE_METHOD = 0x18


class Hooks:
    def __init__(self, resolver: Resolver, watch: WatcherFactory | None) -> None:
        self.labels = Labels()
        self.running = threading.Lock()
        self._resolver = resolver
        self._watchers = Watchers(watch, self.labels) if watch else None
        self.native = ffi.new("Hooks *")
        self._callbacks = []  # a C struct keeps no Python object alive
        handlers: dict[str, Callable[..., bool]] = {
            "loaded": self._loaded,
            "is_tls_layer": self._is_tls_layer,
            "candidate": self._candidate,
        }
        for name, handler in handlers.items():
            callback = ffi.callback(
                ffi.typeof(getattr(self.native, name)), self._locked(handler), onerror=_failed
            )
            self._callbacks.append(callback)
            setattr(self.native, name, callback)

    def _locked(self, handler: Callable[..., bool]) -> Callable[..., bool]:
        def locked(*arguments: object) -> bool:
            with self.running:
                return handler(*arguments)

        return locked

    def _loaded(self, pid: int, tid: int, link: Any, start: int, length: int, offset: int) -> bool:
        path = os.fsdecode(ffi.string(link))
        try:
            plans = list(self._resolver(path, length == 0))
        except TracerigError as error:
            if not os.path.exists(path):
                return True  # the process was killed, which says nothing about the file
            # Any TLS that it holds shows up as a connection without plaintext.
            notify("not-probed", error.cause, degrades=False)
            return False
        try:
            if plans and length:
                self._arm(tid, plans, [Mapping(start, start + length, offset)])
            elif plans:
                name = os.readlink(path).replace("\n", r"\012")
                self._arm(
                    tid, plans, [each for each in read_maps(tid) if each.executable and each.path == name]
                )
        except (FileNotFoundError, ProcessLookupError):
            pass  # killed meanwhile
        return bool(plans)

    def _arm(self, tid: int, plans: list[Plan], mappings: list[Mapping]) -> None:
        # The instruction decoder is slow to import, and most commands need none.
        from tracerig.recorder.capture.arming import Target, arm
        from tracerig.recorder.capture.displace import CannotPatch

        targets = {
            address: Target(address, point, self.labels.tag(plan, point))
            for plan in plans
            for point in plan.points
            if self._watchers or point.convention != "candidate"
            for mapping in mappings
            if (address := mapping.address_of(point.offset)) is not None
        }
        try:
            complaints = arm(tid, list(targets.values())) if targets else []
        except CannotPatch as error:
            complaints = [str(error)]
        if complaints:
            notify("not-probed", f"in {plans[0].path}, {'; '.join(complaints)}", degrades=True)

    def _is_tls_layer(self, tid: int, tag: int, methods: int) -> bool:
        """True for NSS's SSL layer, and for a library that brings its own PR_ functions and layers."""
        mappings = read_maps(tid)
        # NSS fills its table in at run time, in memory that may belong to no file.
        write = int.from_bytes(read_stopped(methods + _WRITE_METHOD, 8), "little")
        owners = {file_at(mappings, methods), file_at(mappings, write)}
        if any(os.path.basename(owner).startswith("libssl3.so") for owner in owners):
            return True
        own = self.labels[tag].plan.path
        return own in owners and not os.path.basename(own).startswith("libnspr4.so")

    def _candidate(self, pid: int, tid: int, image: int, tag: int, returned: bool, registers: Any) -> bool:
        return self._watchers is not None and self._watchers.stop(pid, tid, image, tag, returned, registers)


def _failed(_kind: object, error: BaseException, _traceback: object) -> None:
    notify("tracer-fault", f"setting its probes failed: {error!r}", degrades=True)
