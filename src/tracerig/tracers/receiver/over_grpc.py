"""OTLP over gRPC.

grpcio listens only in the network of its own process, so each connection is passed on to a Unix socket.
"""

import contextlib
import functools
import socket
import tempfile
import threading
from concurrent.futures import ThreadPoolExecutor

import grpc

from tracerig.tracers.receiver.inbox import LARGEST, Inbox, Unreadable

_SERVICES = {
    "traces": "trace.v1.TraceService",
    "logs": "logs.v1.LogsService",
    "metrics": "metrics.v1.MetricsService",
}
_GRACE_SECONDS = 5


class GrpcServer:
    def __init__(self, inbox: Inbox) -> None:
        self._inbox = inbox
        self._stack = contextlib.ExitStack()
        self._path = f"{self._stack.enter_context(tempfile.TemporaryDirectory(prefix='tracerig-'))}/otlp"
        handlers = [
            grpc.method_handlers_generic_handler(
                f"opentelemetry.proto.collector.{service}",
                {"Export": grpc.unary_unary_rpc_method_handler(functools.partial(self._export, signal))},
            )
            for signal, service in _SERVICES.items()
        ]
        pool = self._stack.enter_context(ThreadPoolExecutor(2))
        self._server = grpc.server(pool, handlers, options=[("grpc.max_receive_message_length", LARGEST)])
        self._server.add_insecure_port(f"unix:{self._path}")
        self._server.start()

    def serve(self, client: socket.socket) -> None:
        with socket.socket(socket.AF_UNIX) as server:
            server.connect(self._path)
            answers = threading.Thread(target=_copy, args=[server, client], daemon=True)
            answers.start()
            _copy(client, server)
            server.shutdown(socket.SHUT_RDWR)
            answers.join()

    def close(self) -> None:
        self._server.stop(_GRACE_SECONDS).wait()
        self._stack.close()

    def _export(self, signal: str, body: bytes, context: grpc.ServicerContext) -> bytes:
        try:
            self._inbox.take(signal, body, is_json=False)
        except Unreadable as error:
            self._inbox.refuse(signal, str(error))
            context.abort(grpc.StatusCode.INVALID_ARGUMENT, str(error))
        return b""


def _copy(source: socket.socket, target: socket.socket) -> None:
    with contextlib.suppress(OSError):
        while data := source.recv(2**16):
            target.sendall(data)
