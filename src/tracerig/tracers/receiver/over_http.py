"""OTLP over HTTP."""

import socket
import zlib

import msgspec
from google.protobuf.wrappers_pb2 import StringValue
from werkzeug import Request, Response
from werkzeug.exceptions import (
    BadRequest,
    HTTPException,
    NotFound,
    RequestEntityTooLarge,
    UnsupportedMediaType,
)
from werkzeug.serving import BaseWSGIServer, WSGIRequestHandler

from tracerig.tracers.receiver.inbox import LARGEST, SIGNALS, Inbox, Unreadable

_PROTOBUF, _JSON = "application/x-protobuf", "application/json"
_TOO_LARGE = f"an export of more than {LARGEST // 2**20} MiB"


class HttpServer(BaseWSGIServer):
    """It is handed each connection, and accepts none itself."""

    multithread = True

    def __init__(self, listener: socket.socket, inbox: Inbox) -> None:
        class Handler(WSGIRequestHandler):
            def log(self, *_: object) -> None:
                pass

            def log_error(self, *_: object) -> None:
                inbox.refuse(None, "something that is neither HTTP/1 nor gRPC in the clear")

        self._inbox = inbox
        super().__init__("127.0.0.1", 0, Request.application(self._answer), Handler, fd=listener.fileno())

    def _answer(self, request: Request) -> Response:
        # A vendor's SDK may put a prefix of its own before the path.
        signal = next((each for each in SIGNALS if request.path.endswith(f"/v1/{each}")), None)
        is_json = request.mimetype == _JSON
        try:
            body = _body(request)
            if request.method != "POST" or signal is None:
                if body:
                    self._inbox.keep("other", body)
                raise NotFound(f"{request.method} {request.path}")
            if request.mimetype not in (_PROTOBUF, _JSON):
                raise UnsupportedMediaType(f"the content type '{request.mimetype}'")
            try:
                self._inbox.take(signal, body, is_json=is_json)
            except Unreadable as error:
                raise BadRequest(str(error)) from error
        except HTTPException as error:
            self._inbox.refuse(signal, what := str(error.description))
            return Response(_status(what, is_json), error.code, content_type=_JSON if is_json else _PROTOBUF)
        # An empty message, in either encoding, means that everything was accepted.
        return Response(b"{}" if is_json else b"", content_type=request.mimetype)


def _body(request: Request) -> bytes:
    request.max_content_length = LARGEST
    try:
        body = request.get_data()
    except RequestEntityTooLarge as error:
        raise RequestEntityTooLarge(_TOO_LARGE) from error
    except (BadRequest, OSError) as error:
        raise BadRequest("a request that ends before its body does") from error
    encoding = (request.content_encoding or "identity").lower()
    if encoding == "identity":
        return body
    if encoding not in ("gzip", "deflate"):
        raise UnsupportedMediaType(f"the content encoding '{encoding}'")
    inflater = zlib.decompressobj(zlib.MAX_WBITS | 32)  # either header
    try:
        plain = inflater.decompress(body, LARGEST + 1)
    except zlib.error as error:
        raise BadRequest(f"damaged {encoding} ({error})") from error
    if len(plain) > LARGEST:
        raise RequestEntityTooLarge(_TOO_LARGE)
    if not inflater.eof or inflater.unused_data:
        raise BadRequest(f"{encoding} that does not end where the body does")
    return plain


def _status(message: str, is_json: bool) -> bytes:
    """A google.rpc.Status, which OTLP asks for with each refusal. Its `message` is field 2."""
    if is_json:
        return msgspec.json.encode({"message": message})
    return b"\x12" + StringValue(value=message).SerializeToString()[1:]
