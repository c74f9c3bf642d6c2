"""Turns the engine's events of TCP sockets into net.connection actions."""

import errno

from msgspec.structs import replace

from tracerig.recorder.capture import events
from tracerig.recorder.masking import Secrets, mask_text
from tracerig.recorder.naming import Clue
from tracerig.recorder.processes import Process
from tracerig.recorder.tools import Deed, Tools
from tracerig.tracefile.kinds.http import name_in
from tracerig.tracefile.kinds.net import Connection
from tracerig.tracefile.records import Action
from tracerig.tracefile.writer import Writer


class Network:
    def __init__(self, writer: Writer, secrets: Secrets, tools: Tools) -> None:
        self._writer, self._secrets, self._tools = writer, secrets, tools
        # By the engine's socket numbers.
        self._open: dict[int, tuple[Action, Process]] = {}

    def connecting(self, event: events.Connecting, process: Process) -> None:
        detail = Connection(address=event.address, port=event.port)
        action = process.child(event.time_ns, detail, "command.contains_connection")
        self._writer.add_action(action)
        self._open[event.socket] = action, process
        self._offer(action, process, f"{event.address} {event.port}")

    def connected(self, event: events.Connected) -> None:
        if not (found := self._open.get(event.socket)):
            return
        if not event.error:
            self._update(found[0], outcome="connected")
            return
        action, _ = self._open.pop(event.socket)
        action.end_ns, action.status = event.time_ns, "error"
        outcome = "refused" if event.error == errno.ECONNREFUSED else "failed"
        self._update(action, outcome=outcome, error=errno.errorcode.get(event.error, str(event.error)))

    def named(self, socket: int, host: str | None) -> None:
        if not (found := self._open.get(socket)) or not (name := name_in(host)):
            return
        action, process = found
        assert isinstance(action.detail, Connection)
        if action.detail.host is None:
            self._update(action, host=mask_text(name, self._secrets))
            if not action.inferred:
                self._offer(action, process, name)

    def disconnected(self, event: events.Disconnected) -> None:
        if found := self._open.pop(event.socket, None):
            action = found[0]
            assert isinstance(action.detail, Connection)
            action.end_ns, action.status = event.time_ns, "success" if action.detail.outcome else "incomplete"
            self._update(action, sent=event.sent, received=event.received)

    def _offer(self, action: Action, process: Process, name: str) -> None:
        self._tools.did(Deed(action, process, Clue("peer", (name,))))

    def _update(self, action: Action, **fields: object) -> None:
        action.detail = replace(action.detail, **fields)
        self._writer.end_action(action)
