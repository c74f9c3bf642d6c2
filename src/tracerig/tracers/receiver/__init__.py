"""An OTLP receiver that keeps all that it is sent. One port takes HTTP and gRPC."""

import contextlib
import selectors
import socket
import threading
from pathlib import Path
from typing import TYPE_CHECKING, Any

from tracerig.conventions import of_the_tracer, read_export
from tracerig.tracers.interface import TracerFault
from tracerig.tracers.receiver.inbox import Inbox

if TYPE_CHECKING:
    from tracerig.tracers.receiver.over_grpc import GrpcServer

_HTTP2 = b"PRI"
_MOST_NAMED = 5


class Receiver:
    """Serves on `listener`, and saves each body in `folder`, uncompressed so that it can be searched."""

    def __init__(self, listener: socket.socket, folder: Path) -> None:
        # Slow to import, and only some tracers send OTLP.
        from tracerig.tracers.receiver.over_http import HttpServer

        self.endpoint = f"http://127.0.0.1:{listener.getsockname()[1]}"
        self._listener, self._inbox = listener, Inbox(folder)
        self._http = HttpServer(listener, self._inbox)
        self._grpc: GrpcServer | None = None
        self._lock = threading.Lock()
        self._served: list[tuple[socket.socket, threading.Thread]] = []
        self._open, self._closed = socket.socketpair()
        self._acceptor = threading.Thread(target=self._accept, daemon=True)
        self._acceptor.start()

    def traces(self) -> dict[str, Any]:
        """All the spans as one export in OTLP's JSON encoding. Ends the receiver."""
        self.close()
        inbox = self._inbox
        export = {"resourceSpans": inbox.spans}
        if inbox.refused:
            raise _refusal("the OTLP receiver was sent", inbox.refused)
        # A tracer may also ask its own service for other things, and go on without them.
        if inbox.turned_away and not inbox.records:
            spans, _, unreadable = read_export(export)
            if not (unreadable or of_the_tracer(spans)):
                raise _refusal("the tracer sent no span, and the OTLP receiver refused", inbox.turned_away)
        return export

    def logs(self) -> dict[str, Any] | None:
        """All the log records likewise, if any came."""
        self.close()
        return {"resourceLogs": self._inbox.records} if self._inbox.records else None

    def close(self) -> None:
        self._open.close()
        self._acceptor.join()
        self._listener.close()
        self._http.server_close()
        for connection, thread in self._served:
            # What has arrived is still read.
            with contextlib.suppress(OSError):
                connection.shutdown(socket.SHUT_RD)
            thread.join()
        if self._grpc:
            self._grpc.close()

    def _accept(self) -> None:
        waiting = selectors.PollSelector()
        for each in self._listener, self._closed:
            waiting.register(each, selectors.EVENT_READ)
        # A connection that is waiting when the receiver is closed is still served.
        with self._closed, contextlib.suppress(OSError):
            while any(key.fileobj is self._listener for key, _ in waiting.select()):
                connection, _ = self._listener.accept()
                thread = threading.Thread(target=self._serve, args=[connection], daemon=True)
                self._served.append((connection, thread))
                thread.start()

    def _serve(self, connection: socket.socket) -> None:
        with connection, contextlib.suppress(OSError):
            if connection.recv(len(_HTTP2), socket.MSG_PEEK | socket.MSG_WAITALL) == _HTTP2:
                self._started_grpc().serve(connection)
            else:
                self._http.finish_request(connection, connection.getsockname())

    def _started_grpc(self) -> "GrpcServer":
        from tracerig.tracers.receiver.over_grpc import GrpcServer

        with self._lock:
            self._grpc = self._grpc or GrpcServer(self._inbox)
            return self._grpc


def _refusal(opening: str, requests: list[str]) -> TracerFault:
    return TracerFault(
        f"{opening} {'; '.join(list(dict.fromkeys(requests))[:_MOST_NAMED])}.",
        "It takes OTLP over gRPC, or at /v1/traces as protobuf or JSON, and saves each body in the run's "
        "tracer/otlp/. For a tracer with a protocol of its own, see docs/troubleshooting.md.",
    )
