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
from tracerig.present import digest
from tracerig.present.conversation import Conversation
from tracerig.present.lineage import Lineage, counted
from tracerig.present.summary import Tally
from tracerig.present.view.shelf import Shelf
from tracerig.tracefile.kinds.base import Fact
from tracerig.tracefile.kinds.llm import LlmCall, LlmRequest
from tracerig.tracefile.kinds.process import command_line, ending
from tracerig.tracefile.kinds.said import labelled
from tracerig.tracefile.kinds.tool import BASES, ToolCall
from tracerig.tracefile.reader import Trace
from tracerig.tracefile.records import Action, Call

_SCRIPTS = ("common.js", "tree.js", "detail.js", "summary.js", "conversation.js", "search.js", "main.js")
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
    folds, conversation = Lineage(trace).housekeeping(), Conversation()
    folded = {action.id: -parent for parent, group in folds.items() for action in group}
    entries = []
    for action in trace.actions():
        entry = _entry(trace, action, shelf, share, conversation)
        if fold := folded.get(action.id):
            entry["parent"] = fold
            if group := folds.pop(-fold, None):
                entries.append(msgspec.Raw(msgspec.json.encode(_fold(trace, entry, group, shelf))))
        entries.append(msgspec.Raw(msgspec.json.encode(entry)))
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
        "summary": _digest(trace),
    }


def _digest(trace: Trace) -> dict[str, Any]:
    summary = Tally().add(trace).summary()
    said = {name: getattr(digest, name)(summary) for name in ("cost", "tokens", "time", "tools", "files")}
    return {
        "said": said,
        "failures": summary.failures,
        "slowest": summary.slowest_call,
        "dearest": summary.dearest_call,
        "tools": summary.tools,
        "files": [(x.change, digest.place(x, summary), x.action) for x in digest.files_shown(summary)],
        "hosts": summary.hosts and list(map(digest.host, summary.hosts)),
    }


def _fold(trace: Trace, first: dict[str, Any], group: list[Action], shelf: Shelf) -> dict[str, Any]:
    """A row that is no action. Its id is that of the action above it, negated."""
    end = _milliseconds(max(each.end_ns or trace.end_ns for each in group) - trace.run.start_ns)
    about = Fact("Holds", "what was done outside any tool call, and the programs' own files")
    own = {"id": first["parent"], "parent": -first["parent"], "kind": "housekeeping", "status": "success"}
    shown = {"title": "", "note": counted(group)[:_PREVIEW], "place": shelf.put([about])}
    return own | shown | {"pid": first["pid"], "start": first["start"], "duration": end - first["start"]}


def _entry(
    trace: Trace, action: Action, shelf: Shelf, share: int, conversation: Conversation
) -> dict[str, Any]:
    """A row of the tree. Times are milliseconds into the run."""
    detail = action.detail
    entry: dict[str, Any] = {
        "id": action.id,
        "parent": action.parent,
        "kind": action.kind,
        "title": detail.title()[:_PREVIEW],
        "pid": action.pid,
        "status": detail.verdict(action),
        "start": _milliseconds(action.start_ns - trace.run.start_ns),
        "duration": _milliseconds((action.end_ns or trace.end_ns) - action.start_ns),
    }
    if action.inferred:
        entry["basis"] = BASES.get(action.role or "", "inferred")
    if isinstance(detail, ToolCall):
        entry["call"], entry["answered"] = detail.asked_by, detail.answered_by
    if isinstance(detail, LlmCall):
        call = trace.call(action)
        request = trace.request(call)
        news = conversation.news(call, request)
        said = {"news": news, "reasoning": call.reasoning, "text": call.text, "reason": call.reason}
        entry["turn"] = shelf.put(said | {"tools": call.tool_calls, "limited": call.hit_limit})
        tools = " ".join(f"{tool.name} {tool.arguments}" for tool in call.tool_calls)
        entry["note"] = ("prewarm" if call.prewarm else call.reason or tools or call.text)[:_PREVIEW]
        entry["tokens"] = call.usage.input_tokens, call.usage.output_tokens
        entry["cost"] = call.cost_usd
        entry["wait"] = None if call.first_chunk_ns is None else _milliseconds(call.first_chunk_ns)
        entry["place"] = shelf.put(_call_detail(trace, call, request, detail.stream, shelf, share))
    else:
        entry["note"] = detail.preview().replace(f"{trace.run.folder}/", "")[:_PREVIEW]
        entry["place"] = shelf.put(list(detail.facts()))
    return entry


def _call_detail(
    trace: Trace, call: Call, request: LlmRequest, stream: int, shelf: Shelf, share: int
) -> dict[str, Any]:
    body = None if request.body is None else msgspec.json.format(msgspec.json.encode(request.body))
    return {
        "call": call,
        "messages": [shelf.put(said) for turn in request.turns for said in labelled(turn)],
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
