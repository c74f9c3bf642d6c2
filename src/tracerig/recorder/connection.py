"""The two paths of one connection's bytes: through the masker into rows, and through the decoder."""

import time
from collections import deque
from collections.abc import Iterable

from tracerig.model.evidence import Direction
from tracerig.recorder import decode
from tracerig.recorder.capture.events import Data, Lost
from tracerig.recorder.exchanges import Exchanges
from tracerig.recorder.keeping import Sorter
from tracerig.recorder.masking.known import RowMasker
from tracerig.recorder.masking.stream import StreamMasker
from tracerig.recorder.processes import Process
from tracerig.recorder.scene import Scene
from tracerig.tracefile.records import Diagnostic, Row

_BULK_BYTES = 1 << 20
# The whole text is stored each time, so a long one is stored less often.
_PROGRESS_SECONDS, _PROGRESS_CHARACTERS_A_SECOND = 0.1, 50_000


class Connection:
    """The decoder is given the true bytes, and what it reports is masked afterwards.

    A masker that has lost its place overwrites parts of bodies, which would falsify a call's text and hashes.
    """

    def __init__(self, scene: Scene, stream: int, process: Process) -> None:
        secrets = scene.secrets
        self.sorter = Sorter(model_only=scene.model_only)
        # What its first request gave as the server.
        self.authority: str | None = None
        self._scene, self._writer = scene, scene.writer
        self._stream = stream
        self._sender = process
        self._masker = StreamMasker(secrets)
        self._decoder = decode.Decoder()
        self._exchanges = Exchanges(scene, stream)
        self._next_progress = 0.0
        # The reads and writes whose bytes the masker still holds, and how many bytes of each.
        self._held: dict[Direction, deque[tuple[Data, int]]] = {"outbound": deque(), "inbound": deque()}
        self._rows = {direction: RowMasker(secrets.known) for direction in self._held}

    def is_replaced_by(self, event: Data) -> bool:
        return self._masker.is_new_connection(event.direction, event.data)

    def add(self, event: Data, process: Process) -> None:
        if event.direction == "outbound":
            self._sender = process
        self._held[event.direction].append((event, len(event.data)))
        found = self._decoder.feed(event.direction, event.data, event.time_ns)
        self.sorter.judge(event.direction, len(event.data), self._decoder.of_interest)
        self._store(event.direction, self._masker.feed(event.direction, event.data))
        self._report(found)

    def show_progress(self) -> bool:
        if time.monotonic() < self._next_progress:
            return False
        texts = self._decoder.texts_so_far()
        self._exchanges.progress(texts)
        pause = max(_PROGRESS_SECONDS, sum(map(len, texts.values())) / _PROGRESS_CHARACTERS_A_SECOND)
        self._next_progress = time.monotonic() + pause
        return True

    def lose(self, event: Lost) -> None:
        self.sorter.judge(event.direction, 0, self._decoder.of_interest is not False)
        self._store_last(event.direction, self._masker.lose(event.direction, event.count))
        self._writer.add_row(
            Row(self._stream, event.direction, event.time_ns, event.pid, "", b"", event.count)
        )
        self._report(self._decoder.lose(event.direction, event.count, event.time_ns))

    def close(self, time_ns: int) -> None:
        self.sorter.judge("outbound", 0, False)
        for direction in self._held:
            self._store_last(direction, self._masker.flush(direction))
        self._report(self._decoder.close(time_ns))
        if withheld := self._masker.withheld:
            message = (
                f"{withheld} bytes of stream {self._stream} were overwritten: they might hold a credential"
            )
            self._writer.add_diagnostic(Diagnostic(time_ns, self._sender.pid, "withheld", message, True))

    def _store(self, direction: Direction, safe: bytes) -> None:
        """Masking keeps lengths, so safe bytes can be dealt back to the calls that carried them."""
        held = self._held[direction]
        rows, at = [], 0
        while at < len(safe):
            event, size = held.popleft()
            data = safe[at : at + size]
            at += size
            if len(data) < size:
                held.appendleft((event, size - len(data)))
            row = Row(self._stream, direction, event.time_ns, event.pid, event.symbol, data, 0)
            rows += self._rows[direction].feed(row)
        bulk = self.sorter.other_bytes > _BULK_BYTES and not self._decoder.of_interest
        for row in self.sorter.sort(rows):
            self._writer.add_row(row, bulk=bulk)

    def _store_last(self, direction: Direction, safe: bytes) -> None:
        """Before a gap or the end, nothing more can be waited for."""
        self._store(direction, safe)
        for row in self.sorter.sort(self._rows[direction].flush()):
            self._writer.add_row(row)

    def _report(self, events: Iterable[decode.Event]) -> None:
        for event in events:
            if isinstance(event, decode.Diagnostic):
                diagnostic = Diagnostic(event.time_ns, self._sender.pid, "undecoded", event.message, True)
                self._writer.add_diagnostic(diagnostic)
                continue
            if isinstance(event, decode.Fetched):
                self._scene.background.finish(event.ended)
                continue
            if isinstance(event, decode.Rpc | decode.RpcEnded):
                self._scene.mcp.over_http(event, self._stream, self._sender)
                continue
            if isinstance(event, decode.HttpRequest):
                self.authority = self.authority or event.authority
                if event.suspect:
                    self._exchanges.note(event, self._sender.pid)
            is_other = isinstance(event, decode.HttpRequest | decode.HttpResponse) and not event.of_interest
            if not (is_other and self._scene.model_only):
                self._exchanges.add(event, self._sender)
