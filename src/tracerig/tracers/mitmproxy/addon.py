"""A mitmproxy addon that streams every response, and writes its flows as tracerig evidence on exit.

It runs in mitmproxy's own virtualenv and imports nothing of tracerig's. It keeps no header, so no key.
"""

import json
from collections.abc import Iterator
from pathlib import Path
from typing import Any

import llm_replies  # type: ignore[import-not-found, unused-ignore]
from mitmproxy import ctx, http  # type: ignore[import-not-found]
from mitmproxy.net import encoding  # type: ignore[import-not-found]
from OpenSSL import crypto  # type: ignore[import-not-found, unused-ignore]

Json = dict[str, Any]


class Evidence:
    def __init__(self) -> None:
        self._flows: list[http.HTTPFlow] = []
        self._bodies: dict[str, bytearray] = {}

    def load(self, loader: Any) -> None:
        loader.add_option("evidence_file", str, "evidence.json", "Where to write the evidence on exit.")

    def running(self) -> None:
        # For clients that take their CA as SSL_CERT_DIR.
        folder = Path(ctx.options.confdir).expanduser()
        pem = (folder / "mitmproxy-ca-cert.pem").read_bytes()
        name = crypto.load_certificate(crypto.FILETYPE_PEM, pem).subject_name_hash()
        (folder / "hashed").mkdir(exist_ok=True)
        (folder / "hashed" / f"{name:08x}.0").write_bytes(pem)
        print("addon ready", flush=True)

    def request(self, flow: http.HTTPFlow) -> None:
        self._flows.append(flow)

    def responseheaders(self, flow: http.HTTPFlow) -> None:
        # By default mitmproxy holds a response back until it is whole, which stalls an agent.
        body = self._bodies[flow.id] = bytearray()

        def keep(chunk: bytes) -> bytes:
            body.extend(chunk)
            return chunk

        if flow.response.status_code != 101:
            flow.response.stream = keep

    def done(self) -> None:
        actions: list[Json] = []
        links: list[Json] = []
        for flow in self._flows:
            actions += _messages(flow)
            for number, (body, response, more) in enumerate(self._calls(flow)):
                own, linking = llm_replies.call(
                    f"{flow.id}.call{number}", _path(flow), body, response, **more
                )
                actions += own
                links += linking
        errors = [f"flow {flow.id}: {flow.error.msg}" for flow in self._flows if flow.error]
        evidence = {"version": 1, "diagnostics": errors, "actions": actions, "links": links}
        Path(ctx.options.evidence_file).write_text(json.dumps(evidence))

    def _calls(self, flow: http.HTTPFlow) -> Iterator[tuple[Json, Json, Json]]:
        """Each call of a flow: its request's body, its response, and what HTTP tells of it."""
        read = llm_replies.reader_for(_path(flow))
        if read is None:
            return
        if flow.websocket:
            for body, events in _turns(flow.websocket.messages):
                yield body, read(events), {}
        elif flow.request.method == "POST":
            status = flow.response and flow.response.status_code
            ended = (flow.response and flow.response.timestamp_end) or (flow.error and flow.error.timestamp)
            seconds = {"start_ns": flow.request.timestamp_start, "end_ns": ended}
            more = {"http_status": status} | {key: int(at * 1e9) for key, at in seconds.items() if at}
            for body in llm_replies.objects([flow.request.get_content(strict=False)]):
                yield body, {"status": "error"} if (status or 0) >= 400 else read(self._events(flow)), more

    def _events(self, flow: http.HTTPFlow) -> list[Json]:
        if not flow.response:
            return []
        headers = flow.response.headers
        try:
            body = encoding.decode(bytes(self._bodies[flow.id]), headers.get("content-encoding", "identity"))
        except ValueError:  # compressed, and cut
            return []
        streamed = "text/event-stream" in headers.get("content-type", "")
        return list(llm_replies.objects(llm_replies.event_data(body) if streamed else [body]))


def _path(flow: http.HTTPFlow) -> str:
    """Without the query, which may hold a key."""
    return str(flow.request.path).partition("?")[0]


def _messages(flow: http.HTTPFlow) -> Iterator[Json]:
    request = {"direction": "outbound", "method": flow.request.method, "path": _path(flow)}
    yield {"id": f"{flow.id}.request", "kind": "http.message", "http": request}
    if flow.response:
        response = {"direction": "inbound", "status": flow.response.status_code}
        yield {"id": f"{flow.id}.response", "kind": "http.message", "http": response}


def _turns(messages: list[Any]) -> list[tuple[Json, list[Json]]]:
    """On a WebSocket, each `response.create` with the events that follow it."""
    turns: list[tuple[Json, list[Json]]] = []
    for message in messages:
        for event in llm_replies.objects([message.content]):
            if message.from_client and event.get("type") == "response.create":
                turns.append((event, []))
            elif turns and not message.from_client:
                turns[-1][1].append(event)
    return turns


addons = [Evidence()]
