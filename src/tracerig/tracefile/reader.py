"""Reads a trace: finished, cut short, or still being written."""

import heapq
import os
import sqlite3
import threading
import weakref
from collections.abc import Iterator
from contextlib import ExitStack
from functools import cached_property
from pathlib import Path
from typing import Any, Self

import msgspec

from tracerig.errors import InputError
from tracerig.formats import refuse_newer
from tracerig.model.evidence import Direction
from tracerig.tracefile import kinds, layout
from tracerig.tracefile.content import Piece, Unpacker
from tracerig.tracefile.kinds.http import name_in
from tracerig.tracefile.kinds.llm import LlmCall, LlmRequest
from tracerig.tracefile.kinds.tool import ToolCall
from tracerig.tracefile.prices import Prices
from tracerig.tracefile.probe import probing
from tracerig.tracefile.records import (
    Action,
    Call,
    Changes,
    Diagnostic,
    Health,
    Link,
    Row,
    Run,
    State,
    Stream,
)
from tracerig.tracefile.upgrade import upgrade

_ACTION = """
SELECT kind, parent, role, inferred, pid, start_ns, end_ns, status, detail, pieces FROM actions WHERE id = ?
"""
_PIECES = msgspec.json.Decoder(list[Piece])


def open_trace(path: str | os.PathLike[str], *, prices: str | os.PathLike[str] | None = None) -> "Trace":
    """Open a trace for reading. Raises InputError if the file is not one, or is of a newer format.

    `prices` is a file of your own prices. The default is the one that TRACERIG_PRICES names, if any.
    """
    return Trace(Path(path), prices)


class Trace:
    """A trace as it was when it was opened. Use it in a `with` block, or close it. Threads may share it."""

    def __init__(self, path: Path, prices: str | os.PathLike[str] | None = None) -> None:
        self.path = path
        self._prices = Prices(prices)
        self._lock = threading.RLock()
        self._content = Unpacker()
        with ExitStack() as resources:
            try:
                probe = resources.enter_context(probing(path))
            except OSError as error:
                raise InputError(f"cannot read {path}: {error.strerror}.") from None
            if not probe or (version := probe.format()) is None:
                raise InputError(
                    f"{path} is not a trace.", "Record one with: tracerig trace -o FILE -- COMMAND"
                )
            refuse_newer(path, version, layout.FORMAT)
            running = probe.is_being_written()
            log = Path(f"{path.resolve()}-wal")
            self._lacks_log = probe.uses_log() and not (log.exists() and log.stat().st_size)
            try:
                self._db = _connect(path.resolve(), version, resources)
            except sqlite3.Error as error:
                raise self._damaged(error) from None
            revision, detail = next(self._query("SELECT revision, detail FROM run"), (0, ""))
            self.run: Run = self._decode(detail, Run)
            # For `changes`, when the trace is opened again.
            self.revision: int = revision
            self._close = weakref.finalize(self, resources.pop_all().close)
        self.state: State = "running" if running else "incomplete"
        if self.run.end_ns is not None:
            self.state = "finished"

    def __enter__(self) -> Self:
        return self

    def __exit__(self, *_: object) -> None:
        self.close()

    def close(self) -> None:
        with self._lock:
            self._close()

    @property
    def health(self) -> Health:
        """`degraded` when traffic may be missing. The diagnostics say why."""
        return "degraded" if any(diagnostic.degrades for diagnostic in self.diagnostics) else "clean"

    @cached_property
    def diagnostics(self) -> list[Diagnostic]:
        found = list(self._diagnostics(0))
        if self.lost_bytes:
            message = f"{self.lost_bytes} bytes of plaintext could not be read"
            found.append(Diagnostic(self.end_ns, None, "lost-bytes", message, True))
        if self.state == "incomplete":
            message = "the trace ends early: the tracer was killed, or could not write to its disk"
            if self._lacks_log:
                message += f"; {self.path.name}-wal, which may hold more of it, is not beside it"
            found.append(Diagnostic(self.end_ns, None, "incomplete", message, True))
        return found

    @cached_property
    def lost_bytes(self) -> int:
        return int(next(self._query("SELECT total(lost) FROM rows WHERE lost > 0"))[0])

    @cached_property
    def end_ns(self) -> int:
        """The end of the run or, if it has none, the last moment that the trace knows of."""
        if self.run.end_ns is not None:
            return self.run.end_ns
        latest = next(
            self._query(
                "SELECT (SELECT max(coalesce(end_ns, start_ns)) FROM actions),"
                " (SELECT time_ns FROM rows ORDER BY id DESC LIMIT 1)"
            )
        )
        return int(max(moment or self.run.start_ns for moment in latest))

    @cached_property
    def streams(self) -> dict[int, Stream]:
        return {stream.id: stream for stream in self._streams(0)}

    @cached_property
    def answering(self) -> set[int | None]:
        """The ids of the calls that carried the result of a tool.call."""
        details = (action.detail for action in self.actions("tool.call"))
        return {detail.answered_by for detail in details if isinstance(detail, ToolCall)}

    def calls(self) -> Iterator[Call]:
        """The LLM calls, in the order of their requests."""
        return map(self.call, self.actions("llm.call"))

    def request(self, call: Call) -> LlmRequest:
        """What was asked: the JSON body as sent, and its messages as plain text."""
        detail = self.action(call.id).detail
        assert isinstance(detail, LlmCall)
        return detail.asked(self)

    def actions(self, kind: str | None = None) -> Iterator[Action]:
        """The actions, or those of one kind, in the order in which they began."""
        return self._actions("? IS NULL OR kind = ?", kind, kind)

    def children(self, parent: int | None) -> list[int]:
        """The ids of the actions under one, in the order in which they began. None gives the roots."""
        ids = "SELECT id FROM actions WHERE parent IS ? ORDER BY start_ns, id"
        return [id for (id,) in self._query(ids, parent)]

    def action(self, id: int) -> Action:
        record = next(self._query(_ACTION, id), None)
        if record is None:
            raise InputError(f"{self.path} has no action {id}.")
        kind, parent, role, inferred, pid, start_ns, end_ns, status, inline, pieces = record
        try:
            detail = kinds.decode(kind, self._unpacked(pieces) if pieces else inline)
        except msgspec.DecodeError as error:
            raise self._damaged(error) from None
        return Action(
            id=id,
            parent=parent,
            role=role,
            inferred=bool(inferred),
            pid=pid,
            start_ns=start_ns,
            end_ns=end_ns,
            status=status,
            detail=detail,
        )

    def links(self) -> Iterator[Link]:
        """The edges of the action tree, and the links across it."""
        return self._links(0)

    def rows(self) -> Iterator[Row]:
        """All plaintext. The rows of one stream and direction join up in this order."""
        return self._rows("ORDER BY id")

    def rows_of(self, stream: int) -> Iterator[Row]:
        """One connection's rows in the order in which they passed. Masking can delay the storing of one."""
        where = "WHERE stream = ? AND direction = ? ORDER BY id"
        sides = [self._rows(where, stream, direction) for direction in ("outbound", "inbound")]
        return heapq.merge(*sides, key=lambda row: row.time_ns)

    def rows_between(self, stream: int, direction: Direction, start_ns: int, end_ns: int) -> Iterator[Row]:
        where = "WHERE stream = ? AND direction = ? AND time_ns BETWEEN ? AND ? ORDER BY time_ns, id"
        return self._rows(where, stream, direction, start_ns, end_ns)

    def changes(self, since: int = 0) -> Changes:
        """What was added or altered after `since`, the `revision` of an earlier opening of the same run."""
        return Changes(
            streams=self._streams(since),
            rows=self._rows("WHERE id > ? ORDER BY id", since),
            actions=self._actions("revision > ?", since),
            links=self._links(since),
            diagnostics=self._diagnostics(since),
        )

    def call(self, action: Action) -> Call:
        """All about one llm.call action."""
        call = action.detail
        assert isinstance(call, LlmCall)
        answer, stream = call.answer(self), self.streams[call.stream]
        reply, host = answer.reply, name_in(call.authority) or stream.server_host
        models = answer.model, call.model
        return Call(
            id=action.id,
            pid=action.pid,
            source=stream.source,
            library=stream.library,
            server_port=stream.server_port,
            server_address=stream.server_address,
            server_host=host,
            api=call.api,
            operation=call.operation,
            model=call.model,
            response_model=answer.model,
            http_status=call.http_status,
            status=action.status,
            reason=call.reason if action.end_ns else "the trace ends before the call does",
            request_sha256=call.request_sha256,
            response_sha256=call.response_sha256,
            text=reply.text,
            reasoning=reply.reasoning,
            tool_calls=reply.tool_calls,
            usage=reply.usage,
            cost_usd=self._prices.cost(reply.usage, models, call.api, host, action.start_ns),
            finish_reason=reply.finish_reason,
            websocket=call.websocket,
            prewarm=call.prewarm,
            start_ns=action.start_ns,
            end_ns=action.end_ns,
            first_chunk_ns=call.first_chunk_ns,
        )

    def _streams(self, since: int) -> Iterator[Stream]:
        for (detail,) in self._query("SELECT detail FROM streams WHERE revision > ?", since):
            yield self._decode(detail, Stream)

    def _rows(self, which: str, *parameters: object) -> Iterator[Row]:
        query = f"SELECT stream, direction, time_ns, pid, symbol, data, pieces, lost FROM rows {which}"
        for stream, direction, time_ns, pid, symbol, data, pieces, lost in self._query(query, *parameters):
            yield Row(
                stream, direction, time_ns, pid, symbol, self._unpacked(pieces) if pieces else data, lost
            )

    def _actions(self, which: str, *parameters: object) -> Iterator[Action]:
        # Only the ids are sorted: a detail can be megabytes long.
        for (id,) in self._query(f"SELECT id FROM actions WHERE {which} ORDER BY start_ns, id", *parameters):
            yield self.action(id)

    def _links(self, since: int) -> Iterator[Link]:
        # The plus keeps SQLite from the index of revisions, which would change the order.
        query = "SELECT parent, child, role, inferred FROM links WHERE +revision > ?"
        for parent, child, role, inferred in self._query(query, since):
            yield Link(parent, child, role, bool(inferred))

    def _diagnostics(self, since: int) -> Iterator[Diagnostic]:
        query = "SELECT time_ns, pid, code, message, degrades, count FROM diagnostics WHERE revision > ?"
        for time_ns, pid, code, message, degrades, count in self._query(f"{query} ORDER BY id", since):
            yield Diagnostic(time_ns, pid, code, message, bool(degrades), count)

    def _unpacked(self, pieces: str) -> bytes:
        try:
            return self._content.get(_PIECES.decode(pieces), self._block)
        except ValueError as error:
            raise self._damaged(error) from None

    def _block(self, id: int) -> bytes:
        return bytes(next(self._query("SELECT data FROM blocks WHERE id = ?", id), (b"",))[0])

    def _query(self, sql: str, *parameters: object) -> Iterator[Any]:
        try:
            with self._lock:
                cursor = self._db.execute(sql, parameters)
            while True:
                with self._lock:
                    record = cursor.fetchone()
                if record is None:
                    return
                yield record
        except sqlite3.ProgrammingError:
            raise
        except sqlite3.Error as error:
            raise self._damaged(error) from None

    def _decode(self, text: str, record: Any) -> Any:
        try:
            return msgspec.json.decode(text, type=record)
        except msgspec.DecodeError as error:
            raise self._damaged(error) from None

    def _damaged(self, error: Exception) -> InputError:
        return InputError(
            f"the trace {self.path} is damaged: {error}.",
            "If it is a copy, copy it again, with its -wal file if it has one.",
        )


def _connect(path: Path, version: int, resources: ExitStack) -> sqlite3.Connection:
    try:
        return _snapshot(path, version, resources)
    except sqlite3.OperationalError:
        # A trace that was cut short has a log, and SQLite may need to write beside it to read it.
        import shutil
        import tempfile

        copy = Path(resources.enter_context(tempfile.TemporaryDirectory()), "trace")
        for suffix in ("", "-wal"):
            if os.path.exists(f"{path}{suffix}"):
                shutil.copyfile(f"{path}{suffix}", f"{copy}{suffix}")
        return _snapshot(copy, version, resources)


def _snapshot(path: Path, version: int, resources: ExitStack) -> sqlite3.Connection:
    db = sqlite3.connect(f"{path.as_uri()}?mode=ro", uri=True, isolation_level=None, check_same_thread=False)
    resources.callback(db.close)
    upgrade(db, version)
    # One transaction for all reads, so that they agree with each other while the tracer writes on.
    db.execute("BEGIN")
    db.execute("SELECT count(*) FROM run").fetchall()
    return db
