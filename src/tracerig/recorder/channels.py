"""The record of each stream: whom it leads to, and how much of what it carried was a model's."""

from typing import TYPE_CHECKING

from msgspec.structs import replace

from tracerig.recorder.background import Background
from tracerig.recorder.capture import events
from tracerig.recorder.masking import Secrets, mask_text
from tracerig.recorder.processes import Process
from tracerig.tracefile.kinds.http import name_in
from tracerig.tracefile.records import Stream
from tracerig.tracefile.writer import Writer

if TYPE_CHECKING:
    from tracerig.recorder.connection import Connection


class Channel:
    """One stream of the trace. It gets its decoders with its first byte."""

    def __init__(
        self,
        writer: Writer,
        secrets: Secrets,
        background: Background,
        id: int,
        opened: events.Opened,
        *,
        model_only: bool,
    ) -> None:
        self._writer = writer
        self._secrets = secrets
        self._background = background
        self._model_only = model_only
        self._connection: Connection | None = None
        self._skipped = 0
        self._stream = Stream(id, opened.pid, opened.source, opened.library, None)
        self.locate(opened)

    @property
    def is_located(self) -> bool:
        return self._stream.server_address is not None and self._stream.server_port is not None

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

            self._connection = Connection(
                self._writer,
                self._stream.id,
                self._secrets,
                process,
                self._background,
                model_only=self._model_only,
            )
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
        return text and mask_text(text, self._secrets)

    def _update(self, **fields: object) -> None:
        self._stream = replace(self._stream, **fields)
        self._writer.add_stream(self._stream)
