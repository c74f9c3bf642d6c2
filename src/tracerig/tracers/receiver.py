"""An OTLP/HTTP receiver that keeps all that it is sent."""

import base64
import contextlib
import itertools
import socket
import threading
import zlib
from pathlib import Path
from typing import Any

import h11
import msgspec

from tracerig.tracers.interface import TracerFault

_SIGNALS = {f"/v1/{name}": name for name in ("traces", "logs", "metrics")}
_PROTOBUF, _JSON = "application/x-protobuf", "application/json"
_LARGEST = 256 * 2**20
_TOO_LARGE = f"an export of more than {_LARGEST // 2**20} MiB"
_IDLE_SECONDS = 300


class _Refused(Exception):
    def __init__(self, status: int, what: str) -> None:
        super().__init__(what)
        self.status = status


class _Export(msgspec.Struct, rename="camel"):
    resource_spans: list[Any] = []


class Receiver:
    """Serves on `listener`, and saves each body in `folder`, uncompressed so that it can be searched."""

    def __init__(self, listener: socket.socket, folder: Path) -> None:
        self.endpoint = f"http://127.0.0.1:{listener.getsockname()[1]}"
        self._listener, self._folder = listener, folder
        self._numbers = itertools.count(1)
        self._resource_spans: list[Any] = []
        self._refusals: list[str] = []
        self._served: list[tuple[socket.socket, threading.Thread]] = []
        folder.mkdir()
        self._acceptor = threading.Thread(target=self._accept, daemon=True)
        self._acceptor.start()

    def traces(self) -> dict[str, Any]:
        """All the spans as one export in OTLP's JSON encoding. Ends the receiver."""
        self.close()
        for what in self._refusals:
            raise TracerFault(
                f"the OTLP receiver was sent {what}.",
                "Export over OTLP/HTTP, as protobuf or JSON, to ${otlp_endpoint}/v1/traces.",
            )
        return {"resourceSpans": self._resource_spans}

    def close(self) -> None:
        with contextlib.suppress(OSError):
            self._listener.shutdown(socket.SHUT_RD)
        self._acceptor.join()
        self._listener.close()
        for connection, thread in self._served:
            # What has arrived is still read.
            with contextlib.suppress(OSError):
                connection.shutdown(socket.SHUT_RD)
            thread.join()

    def _accept(self) -> None:
        with contextlib.suppress(OSError):
            while True:
                connection, _ = self._listener.accept()
                thread = threading.Thread(target=self._serve, args=[connection], daemon=True)
                self._served.append((connection, thread))
                thread.start()

    def _serve(self, connection: socket.socket) -> None:
        http = h11.Connection(h11.SERVER)
        connection.settimeout(_IDLE_SECONDS)
        with connection, contextlib.suppress(OSError):
            try:
                while request := _read_request(http, connection):
                    _respond(http, connection, 200, self._take(*request))
                    if http.our_state is not h11.DONE:
                        return
                    http.start_next_cycle()
            except h11.RemoteProtocolError as error:
                self._refusals.append(f"something that is not a whole HTTP/1 request ({error})")
            except _Refused as refused:
                self._refusals.append(str(refused))
                _respond(http, connection, refused.status, "text/plain")

    def _take(self, request: h11.Request, body: bytes) -> str:
        """Returns the body's media type, which the answer must have too."""
        headers = {name.decode(): value.decode("latin-1").lower() for name, value in request.headers}
        media = headers.get("content-type", "").partition(";")[0].strip()
        path = request.target.decode("latin-1").partition("?")[0]
        if request.method != b"POST" or path not in _SIGNALS:
            raise _Refused(404, f"{request.method.decode()} {path}")
        if media not in (_PROTOBUF, _JSON):
            raise _Refused(415, f"the content type '{media}'")
        body = _uncompressed(body, headers.get("content-encoding", "identity"))
        name = f"{next(self._numbers):04}-{_SIGNALS[path]}.{'json' if media == _JSON else 'pb'}"
        (self._folder / name).write_bytes(body)
        if _SIGNALS[path] == "traces":
            self._resource_spans += _from_json(body) if media == _JSON else _from_protobuf(body)
        return media


def _read_request(http: h11.Connection, connection: socket.socket) -> tuple[h11.Request, bytes] | None:
    request, body = None, bytearray()
    while True:
        match event := http.next_event():
            case h11.NEED_DATA:
                if http.they_are_waiting_for_100_continue:
                    connection.sendall(http.send(h11.InformationalResponse(status_code=100, headers=[])))
                http.receive_data(connection.recv(2**16))
            case h11.Request(method=b"PRI"):
                raise _Refused(505, "HTTP/2, as a gRPC exporter speaks it")
            case h11.Request():
                request = event
            case h11.Data():
                body += event.data
                if len(body) > _LARGEST:
                    raise _Refused(413, _TOO_LARGE)
            case _:
                return (request, bytes(body)) if request else None


def _respond(http: h11.Connection, connection: socket.socket, status: int, media: str) -> None:
    # An empty message, in either encoding, means that everything was accepted.
    body = b"{}" if media == _JSON else b""
    head = h11.Response(
        status_code=status, headers=[("content-type", media), ("content-length", str(len(body)))]
    )
    connection.sendall(http.send(head) + http.send(h11.Data(body)) + http.send(h11.EndOfMessage()))


def _uncompressed(body: bytes, encoding: str) -> bytes:
    if encoding == "identity":
        return body
    if encoding not in ("gzip", "deflate"):
        raise _Refused(415, f"the content encoding '{encoding}'")
    inflater = zlib.decompressobj(zlib.MAX_WBITS | 32)  # either header
    try:
        plain = inflater.decompress(body, _LARGEST + 1)
    except zlib.error as error:
        raise _Refused(400, f"damaged {encoding} ({error})") from error
    if len(plain) > _LARGEST:
        raise _Refused(413, _TOO_LARGE)
    if not inflater.eof or inflater.unused_data:
        raise _Refused(400, f"{encoding} that does not end where the body does")
    return plain


def _from_json(body: bytes) -> list[Any]:
    try:
        return msgspec.json.decode(body, type=_Export).resource_spans
    except (msgspec.DecodeError, UnicodeDecodeError, RecursionError) as error:
        raise _Refused(400, f"JSON that is no export of traces ({error})") from error


def _from_protobuf(body: bytes) -> list[Any]:
    # Slow to import, and most tracers send no protobuf.
    from google.protobuf import json_format, message
    from opentelemetry.proto.trace.v1 import trace_pb2

    try:
        # TracesData has the fields of an ExportTraceServiceRequest.
        export = trace_pb2.TracesData.FromString(body)
    except message.DecodeError as error:
        raise _Refused(400, f"protobuf that is no export of traces ({error})") from error
    resources: list[Any] = json_format.MessageToDict(export, use_integers_for_enums=True).get(
        "resourceSpans", []
    )
    scopes = (scope for resource in resources for scope in resource.get("scopeSpans", ()))
    for span in (span for scope in scopes for span in scope.get("spans", ())):
        # OTLP writes ids in hex, where protobuf's own JSON has base64.
        for holder in (span, *span.get("links", ())):
            for key in holder.keys() & {"traceId", "spanId", "parentSpanId"}:
                holder[key] = base64.b64decode(holder[key]).hex()
    return resources
