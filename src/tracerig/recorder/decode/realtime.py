"""Calls in a Realtime session. The server names each, and begins one unasked when the user falls silent."""

import hashlib

from tracerig.recorder.decode import limits
from tracerig.recorder.decode.apis import Dialect
from tracerig.recorder.decode.context import Context
from tracerig.recorder.decode.jsonvalue import Object, as_object, as_text
from tracerig.recorder.decode.limits import Unreadable, too_large
from tracerig.recorder.decode.websocket import WebSocket
from tracerig.recorder.decode.websocket_framing import SocketMessage


class Realtime(WebSocket):
    """A call's request is put together: the session's settings, and the items since the call before."""

    def __init__(self, context: Context, exchange: int, dialect: type[Dialect], route: str) -> None:
        super().__init__(context, exchange, dialect, route)
        self._session: Object = {}
        self._forget()

    def _forget(self) -> None:
        self._items: list[Object] = []
        self._asked: Object = {}
        self._hash, self._size = hashlib.sha256(), 0
        self._asked_ns: int | None = None

    def _read_request(self, message: SocketMessage, body: Object) -> None:
        match body.get("type"):
            case "conversation.item.create":
                self._items.append(as_object(body.get("item")))
            case "response.create":
                self._asked, self._asked_ns = as_object(body.get("response")), message.start_ns
            case _:
                return
        self._hash.update(message.data)
        self._size += message.size
        if self._size > limits.BODY:
            raise Unreadable(too_large("the request", limits.BODY))

    def _lane_of(self, message: SocketMessage, event: Object) -> str:
        lane = as_text(event.get("response_id") or as_object(event.get("response")).get("id"))
        if event.get("type") in ("session.created", "session.updated"):
            self._session = as_object(event.get("session"))
        elif event.get("type") == "response.created":
            kept = {
                name: self._session[name]
                for name in ("model", "instructions", "tools")
                if name in self._session
            }
            start_ns = message.start_ns if self._asked_ns is None else self._asked_ns
            self._begin(
                lane, kept | {"input": self._items} | self._asked, self._hash.hexdigest(), start_ns, ""
            )
            self._forget()
        return lane
