"""A trace in the published evidence format."""

from collections.abc import Iterator
from typing import cast

import msgspec

from tracerig.model import evidence
from tracerig.present import otlp
from tracerig.present.pieces import json_array
from tracerig.tracefile.reader import Trace
from tracerig.tracefile.records import Action, Link, Row


def as_evidence(trace: Trace, *, content: bool) -> evidence.Evidence:
    """All of `as_json` in memory, for a program that judges it."""
    return msgspec.json.decode(b"".join(as_json(trace, content=content)), type=evidence.Evidence)


def as_json(trace: Trace, *, content: bool) -> Iterator[bytes]:
    """One Evidence on one line, in pieces, so that memory does not grow with the trace.

    `content` is about the OTLP inside it. The rows and actions always have all that was said.
    """
    head = {"version": 1, "health": trace.health, "diagnostics": [str(each) for each in trace.diagnostics]}
    members = {
        b"rows": json_array(_row(trace, row) for row in trace.rows()),
        b"actions": json_array(_action(trace, action) for action in trace.actions()),
        b"links": json_array(map(_link, trace.links())),
        b"roots": json_array(map(str, trace.children(None))),
        b"otlp": otlp.encoded(trace, content=content),
    }
    yield msgspec.json.encode(head).removesuffix(b"}")
    for name, pieces in members.items():
        yield b',"%s":' % name
        yield from pieces
    yield b',"otlp_logs":null}\n'


def _row(trace: Trace, row: Row) -> evidence.Row:
    stream = trace.streams[row.stream]
    return evidence.Row(
        stream=str(row.stream),
        direction=row.direction,
        source=cast(evidence.Source, stream.source),
        library=stream.library,
        data=row.data,
        symbol=row.symbol,
        pid=row.pid,
        complete=not row.lost,
        server_port=stream.server_port,
    )


def _link(link: Link) -> evidence.Link:
    return evidence.Link(parent=str(link.parent), child=str(link.child), role=link.role)


def _action(trace: Trace, action: Action) -> evidence.Action:
    return evidence.Action(
        id=str(action.id),
        kind=action.kind,
        pid=action.pid,
        status=action.status,
        start_ns=action.start_ns,
        end_ns=action.end_ns,
        **action.detail.claim(trace),
    )
