"""Turns JSON-RPC messages, from pipes and from HTTP, into mcp.tool_call actions."""

from collections.abc import Hashable
from typing import NamedTuple

from msgspec.structs import replace

from tracerig.model.llm import Outcome
from tracerig.recorder.capture import events
from tracerig.recorder.decode import Rpc, RpcEnded, limits
from tracerig.recorder.decode.jsonvalue import Object, as_object, as_text
from tracerig.recorder.decode.rpc import RpcLines
from tracerig.recorder.masking import Secrets
from tracerig.recorder.naming import Clue
from tracerig.recorder.processes import Process
from tracerig.recorder.tools import Deed, Tools
from tracerig.tracefile.kinds.mcp import McpToolCall
from tracerig.tracefile.records import Action, Diagnostic
from tracerig.tracefile.writer import Writer

# Since protocol 2026-07-28 there is no handshake, and each message says this in its `_meta`.
_SERVER, _VERSION = "io.modelcontextprotocol/serverInfo", "io.modelcontextprotocol/protocolVersion"


class _Route(NamedTuple):
    server: Hashable
    # Within which a request's id is unique.
    scope: Hashable
    authority: str | None = None
    version: str | None = None


class Mcp:
    def __init__(self, writer: Writer, secrets: Secrets, tools: Tools) -> None:
        self._writer, self._tools = writer, tools
        self._mask = secrets.known.mask_record
        self._pipes: dict[int, tuple[int, dict[bool, RpcLines]]] = {}
        # Each server's name and protocol version.
        self._servers: dict[Hashable, tuple[str | None, str | None]] = {}
        self._open: dict[tuple[Hashable, str], Action] = {}

    def piped(self, event: events.Piped, process: Process) -> None:
        """`process` is the server."""
        _, sides = self._pipes.setdefault(event.pipe, (event.pid, {False: RpcLines(), True: RpcLines()}))
        try:
            for message in sides[event.written].feed(event.data):
                route = _Route(event.pipe, event.pipe)
                self._read(message, route, process, event.time_ns, from_server=event.written)
        except limits.Unreadable as error:
            self._writer.add_diagnostic(
                Diagnostic(event.time_ns, event.pid, "undecoded", f"MCP: {error}", True)
            )

    def exited(self, pid: int, time_ns: int) -> None:
        for pipe in [pipe for pipe, (server, _) in self._pipes.items() if server == pid]:
            del self._pipes[pipe]
            self._servers.pop(pipe, None)
            self._give_up(pipe, time_ns, "incomplete", "the server ended before it answered")

    def over_http(self, event: Rpc | RpcEnded, stream: int, process: Process) -> None:
        """`process` is the client."""
        scope = event.session or (stream, event.exchange)
        if isinstance(event, Rpc):
            route = _Route((event.authority, event.route), scope, event.authority or "?", event.version)
            self._read(event.message, route, process, event.time_ns, from_server=event.from_server)
        elif event.status and event.status >= 400:
            self._give_up(scope, event.time_ns, "error", f"HTTP {event.status}", event.ids, event.status)
        # In a session, a stream that broke can be taken up again by another request.
        elif not event.session:
            self._give_up(scope, event.time_ns, "incomplete", "the response ended before the result")

    def _read(
        self, message: Object, route: _Route, process: Process, time_ns: int, *, from_server: bool
    ) -> None:
        method, params = message.get("method"), as_object(message.get("params"))
        if from_server and method is None:
            self._answered(message, route, time_ns)
        elif not from_server and method == "tools/call" and "id" in message:
            self._called(str(message["id"]), params, route, process, time_ns)
        elif not from_server and method == "notifications/cancelled":
            ids = (str(params.get("requestId")),)
            self._give_up(route.scope, time_ns, "incomplete", "the client cancelled it", ids)

    def _called(self, id: str, params: Object, route: _Route, process: Process, time_ns: int) -> None:
        server, version = self._servers.get(route.server, (None, None))
        detail = McpToolCall(
            server=server,
            authority=route.authority,
            protocol_version=as_text(as_object(params.get("_meta")).get(_VERSION))
            or route.version
            or version,
            request_id=id,
            tool=as_text(params.get("name")),
            arguments=as_object(params.get("arguments")),
        )
        action = process.child(time_ns, self._mask(detail), "command.contains_mcp_tool_call")
        self._writer.add_action(action)
        self._open[route.scope, id] = action
        if len(self._open) > limits.OPEN_EXCHANGES:
            del self._open[next(iter(self._open))]
        self._tools.did(Deed(action, process, Clue("mcp", (detail.tool,), detail.arguments)))

    def _answered(self, message: Object, route: _Route, time_ns: int) -> None:
        result, error = as_object(message.get("result")), as_object(message.get("error"))
        about = as_object(result.get("serverInfo") or as_object(result.get("_meta")).get(_SERVER))
        if name := as_text(about.get("name")):
            self._servers[route.server] = name, as_text(result.get("protocolVersion")) or None
            # A client need not wait for the handshake.
            for (scope, _), waiting in self._open.items():
                if scope == route.scope:
                    waiting.detail = replace(waiting.detail, server=self._mask(name))
        if not (action := self._open.pop((route.scope, str(message.get("id"))), None)):
            return
        if "result" in message:
            self._end(action, time_ns, "error" if result.get("isError") else "success", result=result)
        else:
            code = error.get("code") if type(error.get("code")) is int else None
            self._end(action, time_ns, "error", reason=as_text(error.get("message")), code=code)

    def _give_up(
        self,
        scope: Hashable,
        time_ns: int,
        status: Outcome,
        reason: str,
        ids: tuple[str, ...] | None = None,
        code: int | None = None,
    ) -> None:
        for key in [key for key in self._open if key[0] == scope and (ids is None or key[1] in ids)]:
            self._end(self._open.pop(key), time_ns, status, reason=reason, code=code)

    def _end(self, action: Action, time_ns: int, status: Outcome, **fields: object) -> None:
        action.end_ns, action.status = time_ns, status
        action.detail = replace(action.detail, **self._mask(fields))
        self._writer.end_action(action)
        self._tools.ended(action)
