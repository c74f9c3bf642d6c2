"""Builds the page. Captured text enters it only as JSON, and its script sets only the text of elements."""

import base64
import hashlib
import tempfile
from collections.abc import Iterator
from importlib import resources
from pathlib import Path
from typing import Any

import msgspec

from tracerig.model.evidence import Direction
from tracerig.present.view.shelf import Shelf
from tracerig.tracefile.kinds.llm import LlmCall
from tracerig.tracefile.kinds.process import command_line, ending
from tracerig.tracefile.reader import Trace
from tracerig.tracefile.records import Action, Call

_SCRIPTS = ("common.js", "tree.js", "detail.js", "main.js")
_GENERATOR = b'<meta name="generator" content="tracerig view">'
_PREVIEW = 120
# What is new in each call's request body, bytes written and bytes read shares this, so the page opens.
_BULK_BYTES = 48 << 20
_SMALLEST_SHARE, _LONGEST = 1 << 10, 4 << 20


def is_page(path: Path) -> bool:
    with path.open("rb") as file:
        return _GENERATOR in file.read(1024)


def render(trace: Trace) -> Iterator[bytes]:
    style = _asset("page.css")
    script = b'"use strict";\n' + b"".join(map(_asset, _SCRIPTS))
    policy = b"default-src 'none'; style-src '%s'; script-src '%s'" % (_hash(style), _hash(script))
    yield b'<!doctype html>\n<html lang="en">\n<meta charset="utf-8">\n%s\n' % _GENERATOR
    yield b'<meta http-equiv="Content-Security-Policy" content="%s">\n<style>%s</style>\n' % (policy, style)
    yield _asset("page.html")
    # The bulk goes last, so that the page can be used while the browser is still reading it.
    with tempfile.TemporaryFile() as bundles:
        index = _index(trace, Shelf(bundles))
        yield b'<script type="application/json" id="index">%s</script>\n' % index
        yield b"<script>%s</script>\n" % script
        bundles.seek(0)
        yield from bundles


def _index(trace: Trace, shelf: Shelf) -> bytes:
    calls = sum(1 for _ in trace.actions("llm.call"))
    share = max(_BULK_BYTES // (3 * calls + 1), _SMALLEST_SHARE)
    entries = [
        msgspec.Raw(msgspec.json.encode(_entry(trace, each, shelf, share))) for each in trace.actions()
    ]
    shelf.flush()
    # With no `<` in it, nothing in the JSON can end its element or open a comment.
    return msgspec.json.encode(_summary(trace) | {"actions": entries}).replace(b"<", b"\\u003c")


def _summary(trace: Trace) -> dict[str, Any]:
    run = trace.run
    return {
        "name": run.name,
        "command": command_line(run.command),
        "started": run.start_ns // 10**6,
        "duration": _milliseconds(trace.end_ns - run.start_ns),
        "ending": ending(run.returncode) or trace.state,
        "health": trace.health,
        "diagnostics": [{"text": str(each), "degrades": each.degrades} for each in trace.diagnostics],
    }


def _entry(trace: Trace, action: Action, shelf: Shelf, share: int) -> dict[str, Any]:
    """A row of the tree. Times are milliseconds into the run."""
    detail = action.detail
    entry: dict[str, Any] = {
        "id": action.id,
        "parent": action.parent,
        "kind": action.kind,
        "title": detail.title()[:_PREVIEW],
        "pid": action.pid,
        "status": action.status,
        "start": _milliseconds(action.start_ns - trace.run.start_ns),
        "duration": _milliseconds((action.end_ns or trace.end_ns) - action.start_ns),
    }
    if isinstance(detail, LlmCall):
        call = trace.call(action)
        tools = " ".join(f"{tool.name} {tool.arguments}" for tool in call.tool_calls)
        entry["note"] = ("prewarm" if call.prewarm else call.reason or tools or call.text)[:_PREVIEW]
        entry["tokens"] = call.usage.input_tokens, call.usage.output_tokens
        entry["cost"] = call.cost_usd
        entry["wait"] = None if call.first_chunk_ns is None else _milliseconds(call.first_chunk_ns)
        entry["place"] = shelf.put(_call_detail(trace, call, detail.stream, shelf, share))
    else:
        entry["note"] = detail.preview()[:_PREVIEW]
        entry["place"] = shelf.put(list(detail.facts()))
    return entry


def _call_detail(trace: Trace, call: Call, stream: int, shelf: Shelf, share: int) -> dict[str, Any]:
    request = trace.request(call)
    body = None if request.body is None else msgspec.json.format(msgspec.json.encode(request.body))
    return {
        "call": call,
        "messages": [shelf.put(message) for message in request.messages],
        "body": body and _bulk(body, shelf, share),
        "outbound": _raw(trace, call, stream, "outbound", shelf, share),
        "inbound": _raw(trace, call, stream, "inbound", shelf, share),
    }


def _raw(trace: Trace, call: Call, stream: int, way: Direction, shelf: Shelf, share: int) -> dict[str, Any]:
    """What passed on the call's connection while it lasted."""
    data, lost = bytearray(), 0
    for row in trace.rows_between(stream, way, call.start_ns, call.end_ns or trace.end_ns):
        data += row.data
        lost += row.lost
        if len(data) > _LONGEST:
            break
    return _bulk(bytes(data), shelf, share) | {"lost": lost}


def _bulk(data: bytes, shelf: Shelf, share: int) -> dict[str, Any]:
    places, size = shelf.put_bytes(data[:_LONGEST], share)
    return {"places": places, "cut": size < len(data)}


def _milliseconds(nanoseconds: int) -> float:
    return round(max(nanoseconds, 0) / 1e6, 3)


def _asset(name: str) -> bytes:
    return resources.files(__package__).joinpath(name).read_bytes()


def _hash(source: bytes) -> bytes:
    return b"sha256-" + base64.b64encode(hashlib.sha256(source).digest())
