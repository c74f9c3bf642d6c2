"""Turns the native engine's records into events."""

import os
import struct
import time
from collections.abc import Callable
from typing import Literal

from tracerig.model.evidence import Change
from tracerig.recorder.capture import events
from tracerig.recorder.capture._native import lib
from tracerig.recorder.capture.events import Diagnostic, Event, Executed, Exited, Forked
from tracerig.recorder.capture.labels import Labels
from tracerig.recorder.capture.peers import peer_of
from tracerig.recorder.capture.streams import Record, Streams

# `Record` in native/api.h.
_HEADER = struct.Struct("=IIiiqQQq")
_CHANGES: dict[int, Change | Literal["opened"]] = {
    lib.FILE_READ: "read",
    lib.FILE_OPENED: "opened",
    lib.FILE_CREATED: "created",
    lib.FILE_MODIFIED: "modified",
    lib.FILE_DELETED: "deleted",
    lib.FILE_RENAMED: "renamed",
    lib.FILE_REPLACED: "renamed",
}


class Translator:
    def __init__(self, labels: Labels) -> None:
        # Of the root command, once it has ended.
        self.returncode: int | None = None
        self._root: int | None = None
        self._events: list[Event] = []
        self._executables: dict[int, str] = {}
        self._streams = streams = Streams(labels, self._events.append, self._name)
        self._handlers: dict[int, Callable[[Record], None]] = {
            lib.RECORD_FORKED: self._forked,
            lib.RECORD_EXECUTED: self._executed,
            lib.RECORD_EXITED: self._exited,
            lib.RECORD_NOTICE: self._notice,
            lib.RECORD_PLAIN: streams.plain_socket,
            lib.RECORD_TLS: streams.tls_socket,
            lib.RECORD_HELLO: streams.hello,
            lib.RECORD_CIPHERTEXT: streams.ciphertext,
            lib.RECORD_WRITE_BEGIN: streams.write_began,
            lib.RECORD_WRITE_END: streams.write_ended,
            lib.RECORD_OUTBOUND: streams.outbound,
            lib.RECORD_INBOUND: streams.inbound,
            lib.RECORD_LOST_OUTBOUND: lambda record: streams.lost(record, "outbound"),
            lib.RECORD_LOST_INBOUND: lambda record: streams.lost(record, "inbound"),
            lib.RECORD_SKIPPED_OUTBOUND: lambda record: streams.skipped(record, "outbound"),
            lib.RECORD_SKIPPED_INBOUND: lambda record: streams.skipped(record, "inbound"),
            lib.RECORD_READ_FAILED: streams.read_failed,
            lib.RECORD_CLOSED: streams.closed,
            lib.RECORD_CONNECTING: self._connecting,
            lib.RECORD_CONNECTED: self._connected,
            lib.RECORD_DISCONNECTED: self._disconnected,
            lib.RECORD_RPC_READ: lambda record: self._piped(record, written=False),
            lib.RECORD_RPC_WRITTEN: lambda record: self._piped(record, written=True),
            lib.RECORD_FILE: self._touched,
        }

    @property
    def processes(self) -> int:
        """How many are running."""
        return len(self._executables)

    def translate(self, records: bytes) -> list[Event]:
        position, time_ns = 0, time.time_ns()
        while position < len(records):
            kind, size, pid, tag, time_ns, thread, subject, value = _HEADER.unpack_from(records, position)
            position += _HEADER.size + size
            data = records[position - size : position]
            self._handlers[kind](Record(time_ns, pid, tag, thread, subject, value, data))
        self._streams.tick(time_ns)
        return self._take()

    def finish(self) -> list[Event]:
        self._streams.finish(time.time_ns())
        return self._take()

    def _take(self) -> list[Event]:
        taken = self._events.copy()
        self._events.clear()
        return taken

    def _name(self, pid: int) -> str:
        return f"{self._executables.get(pid) or 'a process'} (pid {pid})"

    def _forked(self, record: Record) -> None:
        self._executables[record.pid] = self._executables.get(record.value, "")
        self._events.append(Forked(record.time_ns, record.pid, record.value))

    def _executed(self, record: Record) -> None:
        if self._root is None:
            self._root = record.pid
        self._streams.image_gone(record.pid, record.time_ns)
        path, *argv = record.data.removesuffix(b"\0").split(b"\0")
        self._executables[record.pid] = executable = os.fsdecode(path or b"".join(argv[:1]))
        self._events.append(Executed(record.time_ns, record.pid, executable, tuple(argv)))

    def _exited(self, record: Record) -> None:
        if self._root in (None, record.pid):
            # Its pid may be given to a descendant from now on.
            self._root, self.returncode = 0, record.value
        self._streams.image_gone(record.pid, record.time_ns)
        self._executables.pop(record.pid, None)
        self._events.append(Exited(record.time_ns, record.pid, record.value))

    def _connecting(self, record: Record) -> None:
        port, address, _ = peer_of(record.data)
        if port and address:
            self._events.append(events.Connecting(record.time_ns, record.pid, record.subject, address, port))

    def _connected(self, record: Record) -> None:
        self._events.append(events.Connected(record.time_ns, record.subject, record.value))

    def _disconnected(self, record: Record) -> None:
        counts = memoryview(record.data).cast("Q")
        self._events.append(events.Disconnected(record.time_ns, record.subject, *counts))

    def _piped(self, record: Record, *, written: bool) -> None:
        self._events.append(events.Piped(record.time_ns, record.pid, record.subject, written, record.data))

    def _touched(self, record: Record) -> None:
        path, source, *_ = os.fsdecode(record.data).split("\0")
        change = record.tag & ~lib.FILE_IS_FOLDER
        touched = events.Touched(
            record.time_ns,
            record.pid,
            _CHANGES[change],
            _tidied(path),
            source=_tidied(source) if source else None,
            error=record.value,
            folder=change != record.tag,
            replaced=change == lib.FILE_REPLACED,
            stamp=record.subject,
        )
        self._events.append(touched)

    def _notice(self, record: Record) -> None:
        code, _, reason = record.data.decode(errors="replace").partition(" ")
        message = f"{self._name(record.pid)}: {reason}"
        self._events.append(Diagnostic(record.time_ns, record.pid, code, message, bool(record.value)))


def _tidied(path: str) -> str:
    return "/" + os.path.normpath(path).lstrip("/") if "/." in path or "//" in path else path
