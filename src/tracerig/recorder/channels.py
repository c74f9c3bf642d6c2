"""The record of each stream: whom it leads to, and how much of what it carried was a model's."""

from typing import TYPE_CHECKING

from msgspec.structs import replace

from tracerig.recorder.capture import events
from tracerig.recorder.masking import mask_text
from tracerig.recorder.processes import Process
from tracerig.recorder.scene import Scene
from tracerig.tracefile.kinds.http import name_in
from tracerig.tracefile.records import Stream

if TYPE_CHECKING:
    from tracerig.recorder.connection import Connection


class Channel:
    """One stream of the trace. It gets its decoders with its first byte."""

    def __init__(self, scene: Scene, id: int, opened: events.Opened) -> None:
        self._scene = scene
        self._connection: Connection | None = None
        self._skipped = 0
        self._stream = Stream(id, opened.pid, opened.source, opened.library, None)
        self.locate(opened)

    @property
    def is_located(self) -> bool:
        return self._stream.server_address is not None and self._stream.server_port is not None

    @property
    def host(self) -> str | None:
        return self._stream.server_host

    def show_progress(self) -> bool:
        """False if it is too soon to store the texts of its open calls again."""
        return self._connection is None or self._connection.show_progress()

    def locate(self, peer: events.Opened | events.Located) -> None:
        address, host = self._masked(peer.server_address), self._masked(name_in(peer.server_host))
        host = host or self._stream.server_host
        self._update(server_port=peer.server_port, server_address=address, server_host=host)

    def is_replaced_by(self, event: events.Data) -> bool:
        return self._connection is not None and self._connection.is_replaced_by(event)

    def add(self, event: events.Data | events.Lost, process: Process) -> None:
        if self._connection is None:
            # The decoders are slow to load, and the command should not wait for them.
            from tracerig.recorder.connection import Connection

            self._connection = Connection(self._scene, self._stream.id, process)
        connection, named = self._connection, self._connection.authority
        if isinstance(event, events.Lost):
            connection.lose(event)
        else:
            connection.add(event, process)
        if not (named or self._stream.server_host) and (host := name_in(connection.authority)):
            self._update(server_host=self._masked(host))

    def skip(self, count: int) -> None:
        self._skipped += count

    def count(self) -> None:
        """Store the counts as they are by now."""
        sorter = self._connection.sorter if self._connection else None
        model, other = (sorter.model_bytes, sorter.other_bytes) if sorter else (0, 0)
        self._update(model_bytes=model, other_bytes=other + self._skipped)

    def close(self, time_ns: int) -> None:
        if self._connection:
            self._connection.close(time_ns)
        self.count()
        self._connection = None

    def _masked(self, text: str | None) -> str | None:
        return text and mask_text(text, self._scene.secrets)

    def _update(self, **fields: object) -> None:
        self._stream = replace(self._stream, **fields)
        self._scene.writer.add_stream(self._stream)
