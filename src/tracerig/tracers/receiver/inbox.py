"""The exports that have arrived, on disk as they came and in memory in OTLP's JSON encoding."""

import base64
import itertools
from pathlib import Path
from typing import Any

import msgspec

LARGEST = 256 * 2**20
SIGNALS = ("traces", "logs", "metrics")


class Unreadable(Exception):
    """The argument says what was sent."""


class _Export(msgspec.Struct, rename="camel"):
    resource_spans: list[Any] | None = None
    resource_logs: list[Any] | None = None


class Inbox:
    def __init__(self, folder: Path) -> None:
        folder.mkdir()
        self._folder, self._numbers = folder, itertools.count(1)
        self.spans: list[Any] = []
        self.records: list[Any] = []
        # What could not be read of the spans, and of all else.
        self.refused: list[str] = []
        self.turned_away: list[str] = []

    def take(self, signal: str, body: bytes, *, is_json: bool) -> None:
        self.keep(f"{signal}.{'json' if is_json else 'pb'}", body)
        if signal != "metrics":
            export = _from_json(signal, body) if is_json else _from_protobuf(signal, body)
            self.spans += export.resource_spans or ()
            self.records += export.resource_logs or ()

    def keep(self, name: str, body: bytes) -> None:
        (self._folder / f"{next(self._numbers):04}-{name}").write_bytes(body)

    def refuse(self, signal: str | None, what: str) -> None:
        (self.refused if signal == "traces" else self.turned_away).append(what)


def _from_json(signal: str, body: bytes) -> _Export:
    try:
        return msgspec.json.decode(body, type=_Export)
    except (msgspec.DecodeError, UnicodeDecodeError, RecursionError) as error:
        raise Unreadable(f"JSON that is no export of {signal} ({error})") from error


def _from_protobuf(signal: str, body: bytes) -> _Export:
    # Slow to import, and not every tracer sends protobuf.
    from google.protobuf import json_format, message
    from opentelemetry.proto.logs.v1.logs_pb2 import LogsData
    from opentelemetry.proto.trace.v1.trace_pb2 import TracesData

    try:
        # These two have the fields of the export requests.
        data = (TracesData if signal == "traces" else LogsData).FromString(body)
    except message.DecodeError as error:
        raise Unreadable(f"protobuf that is no export of {signal} ({error})") from error
    export = json_format.MessageToDict(data, use_integers_for_enums=True)
    _ids_in_hex(export)
    return msgspec.convert(export, _Export)


def _ids_in_hex(holder: dict[str, Any]) -> None:
    """OTLP writes ids in hex, where protobuf's own JSON has base64."""
    for key, value in holder.items():
        if key in ("traceId", "spanId", "parentSpanId"):
            holder[key] = base64.b64decode(value).hex()
        elif key.startswith(("resource", "scope", "spans", "logRecords", "links")) and isinstance(
            value, list
        ):
            for each in value:
                _ids_in_hex(each)
