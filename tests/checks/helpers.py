"""A made-up run in real wire formats, with the evidence that a faultless tracer would give for it."""

import hashlib
import itertools
import json

import h2.config
import h2.connection
from msgspec.structs import replace

from tracerig.checks import Subject, judge
from tracerig.model.evidence import Action, Evidence, Http, Link, Program, Request, Row
from tracerig.model.expect import Expect
from tracerig.model.ledger import Call, Connection, Exchange, Ledger, Owner, Stream, fingerprint
from tracerig.model.llm import Message, Reply, ToolCall, Usage
from tracerig.model.masking import mask

KEY = "sk-9fQ2xLw7Zr0aVb5NcY8uHd3KtP6mEj1GsR4oWi"
OTHER_KEY = "sk-Bv7Tn1Ye5Ul9Cq3Mx8Dh2Ks6Fz0Ja4PwGr7Ot"
MARKER, OTHER_MARKER = "MARK-5d1c9e07a3b2", "MARK-e84f60b7c125"
PID, TOOL_PID, OTHER_PID = 4100, 4107, 5200
PATH = "/v1/chat/completions?beta=true"
PROTOCOLS = ["http/1.1", "h2"]


def sha256(data):
    return hashlib.sha256(data).hexdigest()


def call(index=0, prompt=f"Say {MARKER}", text=None, outcome="success", tool_calls=(), **more):
    reply = Reply(
        text=f"{sha256(f'{prompt}{index}'.encode())[:24]} 안녕\nover" if text is None else text,
        reasoning="thinking",
        tool_calls=tool_calls,
        usage=Usage(10 + index, 20 + index),
    )
    made = Call(
        index=index,
        api="openai-chat",
        model="some-model",
        body={"model": "some-model", "temperature": 1.0, "messages": [{"role": "user", "content": prompt}]},
        messages=(Message("user", prompt),),
        reply=Reply() if outcome == "error" else reply,
        outcome=outcome,
        streamed=True,
        request_sha256="",
        response_sha256="",
        **more,
    )
    request, events = bodies(made)
    return replace(made, request_sha256=sha256(request), response_sha256=sha256(b"".join(events)))


def tool_turn():
    tool = ToolCall("call_1", "shell", '{"command": "echo ran", "wait": 1}')
    return [call(0, text="", tool_calls=(tool,)), call(1, f"Say {MARKER} after ran", tool_results=("ran\n",))]


def bodies(made):
    text = made.reply.text
    events = [f"data: {json.dumps({'delta': text[at : at + 9]})}\n\n" for at in range(0, len(text), 9)]
    return json.dumps(made.body).encode(), [each.encode() for each in (*events, 'data: {"done": true}\n\n')]


def status(made):
    return 429 if made.outcome == "error" else 200


def http1_writes(calls, key):
    """Each write as (direction, bytes, whether a client must see it)."""
    for made in calls:
        body, events = bodies(made)
        head = f"POST {PATH} HTTP/1.1\r\nHost: localhost\r\nauthorization: Bearer {key}\r\n"
        yield "outbound", f"{head}Content-Length: {len(body)}\r\n\r\n".encode(), True
        yield "outbound", body, True
        yield "inbound", b"HTTP/1.1 %d \r\nTransfer-Encoding: chunked\r\n\r\n" % status(made), True
        for event in events:
            yield "inbound", b"%x\r\n%s\r\n" % (len(event), event), True
        yield "inbound", b"0\r\n\r\n", False


def http2_writes(calls, key):
    client, server = (h2.connection.H2Connection(h2.config.H2Configuration(side)) for side in (True, False))

    def flush(sender, required=True):
        data = sender.data_to_send()
        (server if sender is client else client).receive_data(data)
        return "outbound" if sender is client else "inbound", data, required

    client.initiate_connection()
    server.initiate_connection()
    yield flush(client)
    yield flush(server)
    for stream, made in zip(itertools.count(1, 2), calls):
        body, events = bodies(made)
        target = [(":method", "POST"), (":scheme", "https"), (":authority", "localhost"), (":path", PATH)]
        client.send_headers(stream, [*target, ("authorization", f"Bearer {key}")])
        yield flush(client)
        client.send_data(stream, body, end_stream=True)
        yield flush(client)
        server.send_headers(stream, [(":status", str(status(made)))])
        yield flush(server)
        for event in events:
            server.send_data(stream, event)
            yield flush(server)
        server.end_stream(stream)
        yield flush(server, required=False)
    client.increment_flow_control_window(100)
    yield flush(client, required=False)


def converse(number, calls, protocol="http/1.1", tls=True, key=KEY, pid=PID):
    """The ledger's entry for one connection, and its rows with the key masked."""
    write = http2_writes if protocol == "h2" else http1_writes
    data, required = {"outbound": b"", "inbound": b""}, {"outbound": 0, "inbound": 0}
    for direction, chunk, needed in write(calls, key):
        data[direction] += chunk
        if needed:
            required[direction] = len(data[direction])
    outbound, inbound = mask(data["outbound"], data["inbound"])
    connection = Connection(
        id=number,
        tls=tls,
        protocol=protocol,
        outbound=Stream(outbound.data, outbound.offset(required["outbound"])),
        inbound=Stream(inbound.data, inbound.offset(required["inbound"])),
        exchanges=tuple(Exchange(method="POST", path=PATH, status=status(c), calls=(c,)) for c in calls),
        client=fingerprint(key),
        owners=(Owner(pid, "/usr/bin/agent"),),
    )
    return connection, rows_of(write(calls, "hidden"), f"s{number}", tls, pid)


def rows_of(writes, stream, tls=True, pid=PID):
    source, library = ("TlsUserSpace", "openssl") if tls else ("Syscall", "socket-syscall")
    return [
        Row(stream=stream, direction=direction, source=source, library=library, data=data, pid=pid)
        for direction, data, *_ in writes
    ]


def actions_of(calls):
    actions = [
        Action(id="exec", kind="process.exec", pid=PID, program=Program(executable="/usr/bin/agent")),
        Action(id="agent", kind="agent.invocation", pid=PID),
        Action(
            id="tool",
            kind="process.exec",
            pid=TOOL_PID,
            program=Program(executable="/bin/sh", argv=("sh", "-c", "echo ran")),
        ),
    ]
    links = [("exec", "agent", "agent.invocation.exec"), ("agent", "tool", "agent.performed_action")]
    for made in calls:
        n, outcome = made.index, made.outcome
        sent = Http(direction="outbound", method="POST", path=PATH, body_sha256=made.request_sha256)
        received = Http(direction="inbound", status=status(made), body_sha256=made.response_sha256)
        actions += [
            Action(id=f"call{n}", kind="llm.call", pid=PID, status=outcome),
            Action(id=f"request{n}", kind="llm.request", pid=PID, request=Request(body=made.body)),
            Action(id=f"response{n}", kind="llm.response", pid=PID, status=outcome, response=made.reply),
            Action(id=f"sent{n}", kind="http.message", pid=PID, http=sent),
            Action(id=f"received{n}", kind="http.message", pid=PID, http=received),
        ]
        links += [
            ("agent", f"call{n}", "agent.performed_action"),
            (f"call{n}", f"request{n}", "llm.call.request"),
            (f"call{n}", f"response{n}", "llm.call.response"),
            (f"request{n}", f"sent{n}", "llm.request.http_message"),
            (f"response{n}", f"received{n}", "llm.response.http_message"),
            (f"request{n}", f"response{n}", "llm.request.llm_response"),
        ]
    return tuple(actions), tuple(Link(parent=parent, child=child, role=role) for parent, child, role in links)


def span_id(action):
    return sha256(action.encode())[:16]


def attributes(values):
    return [
        {"key": key, "value": {"intValue" if isinstance(value, int) else "stringValue": str(value)}}
        for key, value in values.items()
        if value is not None
    ]


def otlp_of(calls, actions, links):
    parents = {link.child: link.parent for link in reversed(links)}
    by_action = {f"call{made.index}": made for made in calls}
    spans = []
    for action in actions:
        values = {"tracerig.action.kind": action.kind, "tracerig.action.id": action.id}
        if made := by_action.get(action.id):
            values |= {
                "gen_ai.operation.name": "chat",
                "gen_ai.request.model": made.model,
                "gen_ai.usage.input_tokens": made.reply.usage.input_tokens,
                "gen_ai.usage.output_tokens": made.reply.usage.output_tokens,
            }
        span = {
            "traceId": "ab" * 16,
            "spanId": span_id(action.id),
            "parentSpanId": span_id(parents[action.id]) if action.id in parents else "",
            "name": action.id,
            "kind": 3 if made else 1,
            "startTimeUnixNano": "1000",
            "endTimeUnixNano": "2000",
            "status": {"code": 0 if action.status == "success" else 2},
            "attributes": attributes(values),
        }
        spans.append(span)
    return otlp(spans)


def otlp(spans):
    return {"resourceSpans": [{"scopeSpans": [{"scope": {"name": "test"}, "spans": spans}]}]}


def run(*conversations, protocol="http/1.1", tls=True, **expect):
    """A subject that passes. Each argument is the calls of one connection."""
    conversations = conversations or ([call()],)
    made = [converse(number, calls, protocol, tls) for number, calls in enumerate(conversations)]
    calls = [each for calls in conversations for each in calls]
    theirs = call(len(calls), f"Say {OTHER_MARKER}")
    bystander, _ = converse(len(made), [theirs], protocol, tls, OTHER_KEY, OTHER_PID)
    actions, links = actions_of(calls)
    return Subject(
        ledger=Ledger((*(connection for connection, _ in made), bystander)),
        evidence=Evidence(
            version=1,
            rows=tuple(row for _, rows in made for row in rows),
            actions=actions,
            links=links,
            roots=("exec",),
            otlp=otlp_of(calls, actions, links),
        ),
        expect=Expect(**expect),
        key=KEY,
        marker=MARKER,
        bystander_key=OTHER_KEY,
        bystander_marker=OTHER_MARKER,
        stdout="\n".join(each.reply.text for each in calls).encode(),
        files={"log": b"started\n"},
    )


def claiming(subject, **fields):
    """The subject with these fields of its evidence replaced."""
    return replace(subject, evidence=replace(subject.evidence, **{k: _frozen(v) for k, v in fields.items()}))


def _frozen(value):
    return tuple(value) if isinstance(value, list) else value


def action(subject, name):
    return next(each for each in subject.evidence.actions if each.id == name)


def changing(subject, name, **fields):
    actions = [replace(each, **fields) if each.id == name else each for each in subject.evidence.actions]
    return claiming(subject, actions=actions)


def without(subject, *names):
    evidence = subject.evidence
    return claiming(
        subject,
        actions=[each for each in evidence.actions if each.id not in names],
        links=[each for each in evidence.links if not {each.parent, each.child} & set(names)],
    )


def swapping(subject, one, other):
    """Two actions take each other's places as children."""
    names = {one: other, other: one}
    links = [replace(link, child=names.get(link.child, link.child)) for link in subject.evidence.links]
    return claiming(subject, links=links)


def where(subject, number=0, **fields):
    """The subject with these fields of one ledger connection replaced."""
    connections = [
        replace(each, **fields) if each.id == number else each for each in subject.ledger.connections
    ]
    return replace(subject, ledger=Ledger(tuple(connections)))


def passes(subject, level):
    [check] = judge(subject, [level])
    assert check.verdict == "pass", check.detail
    return check.detail


def fails(subject, level, *words):
    [check] = judge(subject, [level])
    assert check.verdict == "fail", check.detail
    for each in words:
        assert each in check.detail
    return check
