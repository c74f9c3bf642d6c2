"""Reads a trace: finished, cut short, or still being written."""

import os
import sqlite3
from collections.abc import Iterator
from contextlib import ExitStack
from functools import cached_property
from pathlib import Path
from typing import Any, Self

import msgspec

from tracerig.errors import InputError
from tracerig.model.evidence import Direction
from tracerig.model.llm import Reply
from tracerig.tracefile import layout
from tracerig.tracefile.records import (
    Action,
    Call,
    Detail,
    Diagnostic,
    Health,
    Link,
    LlmCall,
    LlmRequest,
    LlmResponse,
    Row,
    Run,
    State,
    Stream,
)

_ACTIONS = "SELECT id, parent, role, pid, start_ns, end_ns, status, detail FROM actions"
_ROWS = "SELECT stream, direction, time_ns, pid, symbol, data, lost FROM rows"


def open_trace(path: str | os.PathLike[str]) -> "Trace":
    """Open a trace for reading. Raises InputError if the file is not one, or is of a newer format."""
    return Trace(Path(path))


class Trace:
    """A trace as it was when it was opened. Use it in a `with` block, or close it."""

    def __init__(self, path: Path) -> None:
        self.path = path
        _require_trace(path)
        running = layout.is_being_written(path)
        self._lacks_log = layout.lacks_log(path)
        with ExitStack() as resources:
            try:
                self._db = _connect(path.resolve(), resources)
            except sqlite3.Error as error:
                raise self._damaged(error) from None
            (detail,) = next(self._query("SELECT detail FROM run"), ("",))
            self.run: Run = self._decode(detail, Run)
            self._resources = resources.pop_all()
        self.state: State = "running" if running else "incomplete"
        if self.run.end_ns is not None:
            self.state = "finished"

    def __enter__(self) -> Self:
        return self

    def __exit__(self, *_: object) -> None:
        self.close()

    def close(self) -> None:
        self._resources.close()

    @property
    def health(self) -> Health:
        """`degraded` when traffic may be missing. The diagnostics say why."""
        return "degraded" if any(diagnostic.degrades for diagnostic in self.diagnostics) else "clean"

    @cached_property
    def diagnostics(self) -> list[Diagnostic]:
        found = [
            Diagnostic(time_ns, pid, code, message, bool(degrades), count)
            for time_ns, pid, code, message, degrades, count in self._query(
                "SELECT time_ns, pid, code, message, degrades, count FROM diagnostics ORDER BY rowid"
            )
        ]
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
        records = self._query("SELECT id, pid, source, library, server_port FROM streams")
        return {record[0]: Stream(*record) for record in records}

    def calls(self) -> Iterator[Call]:
        """The LLM calls, in the order of their requests."""
        return map(self.call, self.actions("llm.call"))

    def request(self, call: Call) -> LlmRequest:
        """What was asked: the JSON body as sent, and its messages as plain text."""
        detail = self.action(call.id).detail
        assert isinstance(detail, LlmCall)
        request = self.action(detail.request).detail
        assert isinstance(request, LlmRequest)
        return request

    def actions(self, kind: str | None = None) -> Iterator[Action]:
        """The actions, or those of one kind, in the order in which they began."""
        # Only the ids are sorted: a detail can be megabytes long.
        ids = "SELECT id FROM actions WHERE ? IS NULL OR kind = ? ORDER BY start_ns, id"
        return (self.action(id) for (id,) in self._query(ids, kind, kind))

    def children(self, parent: int | None) -> list[int]:
        """The ids of the actions under one, in the order in which they began. None gives the roots."""
        ids = "SELECT id FROM actions WHERE parent IS ? ORDER BY start_ns, id"
        return [id for (id,) in self._query(ids, parent)]

    def action(self, id: int) -> Action:
        record = next(self._query(f"{_ACTIONS} WHERE id = ?", id), None)
        if record is None:
            raise InputError(f"{self.path} has no action {id}.")
        _, parent, role, pid, start_ns, end_ns, status, detail = record
        return Action(
            id=id,
            parent=parent,
            role=role,
            pid=pid,
            start_ns=start_ns,
            end_ns=end_ns,
            status=status,
            detail=self._decode(detail, Detail),
        )

    def links(self) -> Iterator[Link]:
        """The edges of the action tree, and the links across it."""
        return (Link(*record) for record in self._query("SELECT parent, child, role FROM links"))

    def rows(self) -> Iterator[Row]:
        """All plaintext. The rows of one stream and direction join up in this order."""
        return (Row(*record) for record in self._query(f"{_ROWS} ORDER BY id"))

    def rows_between(self, stream: int, direction: Direction, start_ns: int, end_ns: int) -> Iterator[Row]:
        where = "WHERE stream = ? AND direction = ? AND time_ns BETWEEN ? AND ? ORDER BY time_ns, id"
        return (
            Row(*record) for record in self._query(f"{_ROWS} {where}", stream, direction, start_ns, end_ns)
        )

    def call(self, action: Action) -> Call:
        """All about one llm.call action."""
        call = action.detail
        assert isinstance(call, LlmCall)
        response = self.action(call.response).detail if call.response else None
        reply = response.reply if isinstance(response, LlmResponse) else Reply()
        stream = self.streams[call.stream]
        return Call(
            id=action.id,
            pid=action.pid,
            source=stream.source,
            library=stream.library,
            server_port=stream.server_port,
            api=call.api,
            model=call.model,
            http_status=call.http_status,
            status=action.status,
            reason=call.reason if action.end_ns else "the trace ends before the call does",
            request_sha256=call.request_sha256,
            response_sha256=call.response_sha256,
            text=reply.text,
            reasoning=reply.reasoning,
            tool_calls=reply.tool_calls,
            usage=reply.usage,
            finish_reason=reply.finish_reason,
            websocket=call.websocket,
            prewarm=call.prewarm,
            start_ns=action.start_ns,
            end_ns=action.end_ns,
            first_chunk_ns=call.first_chunk_ns,
        )

    def _query(self, sql: str, *parameters: object) -> Iterator[Any]:
        try:
            # Not `yield from`, which would close the cursor of an abandoned query after its connection.
            for record in self._db.execute(sql, parameters):  # noqa: UP028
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


def _require_trace(path: Path) -> None:
    try:
        version = layout.format_of(path)
    except OSError as error:
        raise InputError(f"cannot read {path}: {error.strerror}.") from None
    if version is None:
        raise InputError(f"{path} is not a trace.", "Record one with: tracerig trace -o FILE -- COMMAND")
    layout.refuse_newer(path, version)


def _connect(path: Path, resources: ExitStack) -> sqlite3.Connection:
    try:
        return _snapshot(path, resources)
    except sqlite3.OperationalError:
        # A trace that was cut short has a log, and SQLite may need to write beside it to read it.
        import shutil
        import tempfile

        copy = Path(resources.enter_context(tempfile.TemporaryDirectory()), "trace")
        for suffix in ("", "-wal"):
            if os.path.exists(f"{path}{suffix}"):
                shutil.copyfile(f"{path}{suffix}", f"{copy}{suffix}")
        return _snapshot(copy, resources)


def _snapshot(path: Path, resources: ExitStack) -> sqlite3.Connection:
    db = sqlite3.connect(f"{path.as_uri()}?mode=ro", uri=True, isolation_level=None)
    resources.callback(db.close)
    # One transaction for all reads, so that they agree with each other while the tracer writes on.
    db.execute("BEGIN")
    db.execute("SELECT count(*) FROM run").fetchall()
    return db
