"""Noticing spans and log records that hold a call in a form that no reader of ours knows."""

from collections.abc import Iterable, Iterator
from pathlib import Path
from typing import Any

import msgspec

from tracerig.checks import Subject
from tracerig.suite import saved
from tracerig.suite.blame import without_keys
from tracerig.suite.draw import Draw

_SHORTEST_REPLY, _REPLY_CHARACTERS = 12, 64
_MOST_NAMES, _LONGEST_NAME = 12, 80


def unread_form(subject: Subject, folder: Path, drawn: Draw) -> str | None:
    """Why no call was read, if the spans or log records that arrived plainly hold one."""
    evidence = subject.evidence
    if evidence.rows or any(action.kind.startswith("llm.") for action in evidence.actions):
        return None
    replies = [call.reply.text.strip()[:_REPLY_CHARACTERS] for call in subject.ledger.calls]
    signs = {subject.marker, *(text for text in replies if len(text) >= _SHORTEST_REPLY)}
    arrived = list(_arrived(folder / saved.TRACER / "otlp"))
    if not any(sign in text for _, _, item in arrived for text in _texts(item) for sign in signs):
        return None
    names = {
        "Spans": [item.get("name") for kind, _, item in arrived if kind == "spans"],
        "Log records": [item.get("eventName") for kind, _, item in arrived if kind == "logRecords"],
        "Scopes": [scope for _, scope, _ in arrived],
    }
    return "\n".join(
        [
            "the tracer's OTLP holds the call, but in a form that tracerig does not read.",
            *(f"{what}: {_listed(found, drawn)}." for what, found in names.items() if found),
            "docs/tracers.md has the forms that are read, and how to hand over evidence in any other.",
        ]
    )


def _listed(names: Iterable[object], drawn: Draw) -> str:
    distinct = list(dict.fromkeys(without_keys(str(name or "(unnamed)"), drawn) for name in names))
    more = len(distinct) - _MOST_NAMES
    shown = ", ".join(name[:_LONGEST_NAME] for name in distinct[:_MOST_NAMES])
    return shown + (f" and {more:,} more" if more > 0 else "")


def _arrived(folder: Path) -> Iterator[tuple[str, object, dict[str, Any]]]:
    """Each span and log record that the receiver saved, after its kind and its scope's name."""
    for signal, word, kind in (("traces", "Spans", "spans"), ("logs", "Logs", "logRecords")):
        for file in sorted(folder.glob(f"*-{signal}.*")):
            for resource in _tables(_export(file, signal), f"resource{word}"):
                for scope in _tables(resource, f"scope{word}"):
                    name = scope["scope"].get("name") if isinstance(scope.get("scope"), dict) else None
                    yield from ((kind, name, item) for item in _tables(scope, kind))


def _export(file: Path, signal: str) -> object:
    # Slow to import, and needed only when no call was read.
    from google.protobuf import json_format, message
    from opentelemetry.proto.logs.v1.logs_pb2 import LogsData
    from opentelemetry.proto.trace.v1.trace_pb2 import TracesData

    try:
        if file.suffix == ".json":
            return msgspec.json.decode(file.read_bytes())
        kind = TracesData if signal == "traces" else LogsData
        return json_format.MessageToDict(kind.FromString(file.read_bytes()))
    except (msgspec.DecodeError, message.DecodeError, UnicodeDecodeError, RecursionError):
        return None


def _tables(holder: object, key: str) -> list[dict[str, Any]]:
    items = holder.get(key) if isinstance(holder, dict) else None
    return [item for item in items if isinstance(item, dict)] if isinstance(items, list) else []


def _texts(item: object) -> Iterator[str]:
    waiting = [item]
    while waiting:
        match waiting.pop():
            case str(text):
                yield text
            # The prompt is on many a workload's command line, and that is no record of a call.
            case {"key": str(key)} if key.startswith("process."):
                pass
            case dict(table):
                waiting += table.values()
            case list(items):
                waiting += items
