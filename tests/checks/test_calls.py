"""The `http`, `llm` and `graph` levels."""

import pytest
from msgspec.structs import replace

from tests.checks.helpers import (
    action,
    actions_of,
    call,
    changing,
    claiming,
    fails,
    passes,
    run,
    swapping,
    tool_turn,
    where,
    without,
)
from tracerig.model.evidence import Action, Http, Link, Request
from tracerig.model.ledger import Exchange, Tunnel
from tracerig.model.llm import Message, ToolCall, Usage


def two():
    return run([call(0), call(1, "Say more")])


def adding(subject, *actions, links=()):
    links = [Link(parent=parent, child=child, role=role) for parent, child, role in links]
    evidence = subject.evidence
    return claiming(subject, actions=[*evidence.actions, *actions], links=[*evidence.links, *links])


def http(name, direction, **detail):
    return Action(id=name, kind="http.message", http=Http(direction=direction, **detail))


def asking(subject, **fields):
    return changing(subject, "sent0", http=replace(action(subject, "sent0").http, **fields))


def answering(subject, **fields):
    return changing(subject, "response0", response=replace(action(subject, "response0").response, **fields))


def websocket():
    """A prewarm and two calls on one upgrade, which the trace has in full."""
    calls = call(0, "warm", text="", prewarm=True), call(1), call(2, "Say more")
    exchange = Exchange(method="GET", path="/ws", status=101, websocket=True, calls=calls)
    subject = without(
        where(run(calls), exchanges=(exchange,)), *(f"{a}{n}" for a in ("sent", "received") for n in "012")
    )
    links = [(f"request{n}", "up", "llm.request.http_message") for n in "012"]
    links += [("agent", "down", "agent.performed_action")]
    return adding(
        subject,
        http("up", "outbound", method="GET", path="/ws"),
        http("down", "inbound", status=101),
        links=links,
    )


@pytest.mark.parametrize(
    "fields",
    [{"method": "GET"}, {"path": "/v1/chat"}, {"path": "/v1/chat/completions?beta=no"}, {"path": None}],
)
def test_http_the_wrong_request(fields):
    assert "POST /v1/chat/completions" in fails(asking(run(), **fields), "http").difference.expected


def test_http_a_query_may_be_left_out_or_masked():
    passes(asking(run(), path="/v1/chat/completions"), "http")
    subject = run()
    keyed = replace(subject.ledger.connections[0].exchanges[0], path="/a?key=***")
    passes(asking(where(subject, exchanges=(keyed,)), path="/a?key=<redacted>"), "http")


def test_http_one_message_each():
    fails(without(two(), "received1"), "http", "no http.message for the response 200")
    fails(adding(two(), http("again", "inbound", status=200)), "http", "one too many")
    fails(changing(two(), "sent1", http=None), "http")


def test_http_connect_and_continue_are_optional():
    connect = http("c", "outbound", method="CONNECT", path="localhost:1"), http("ok", "inbound", status=200)
    tunnelled = where(
        run(), tunnel=Tunnel(b"CONNECT localhost:1 HTTP/1.1\r\n\r\n", b"HTTP/1.1 200 OK\r\n\r\n")
    )
    passes(tunnelled, "http")
    passes(adding(tunnelled, *connect, http("go-on", "inbound", status=100)), "http")
    fails(adding(run(), *connect), "http")
    fails(adding(run(), http("invented", "outbound", method="GET", path="/", status=100)), "http", "too many")


@pytest.mark.parametrize(
    ("fields", "part"),
    [
        ({"text": "said"}, "text"),
        ({"reasoning": ""}, "reasoning"),
        ({"usage": Usage(10, None)}, "output tokens"),
        ({"usage": Usage(0, 20)}, "input tokens"),
        ({"tool_calls": ()}, "tool calls"),
        ({"tool_calls": (ToolCall("call_2", "shell", '{"command": "echo ran", "wait": 1}'),)}, "tool calls"),
        (
            {"tool_calls": (ToolCall("call_1", "shell", '{"command": "echo ran", "wait": true}'),)},
            "tool calls",
        ),
        ({"tool_calls": (ToolCall("call_1", "shell", '{"command": "echo ran"'),)}, "tool calls"),
    ],
)
def test_llm_the_wrong_reply(fields, part):
    fails(
        answering(run(tool_turn()), **fields), "llm", f"`{part}` in llm.response response0, for ledger call 0"
    )


def test_llm_json_may_be_written_another_way():
    subject = answering(
        run(tool_turn()), tool_calls=(ToolCall("call_1", "shell", '{"wait":1.0,"command":"echo\\u0020ran"}'),)
    )
    body = dict(reversed(action(subject, "request0").request.body.items())) | {"temperature": 1}
    passes(changing(subject, "request0", request=Request(body=body)), "llm")


def test_llm_compares_the_whole_body_when_there_is_one():
    made = call()
    for body in made.body | {"temperature": True}, made.body | {"extra": 1}, {"model": made.model}:
        fails(
            changing(run(), "request0", request=Request(body=body, messages=made.messages)), "llm", "`body`"
        )
    fails(changing(run(), "request0", request=Request(model="other", body=made.body)), "llm", "`model`")


def test_llm_compares_messages_when_there_is_no_body():
    def with_messages(*messages, model="some-model"):
        return changing(run(), "request0", request=Request(model=model, messages=messages))

    [message] = call().messages
    assert "request messages" in passes(with_messages(message, Message("assistant", "")), "llm")
    fails(with_messages(replace(message, role="system")), "llm", "`messages`")
    fails(with_messages(message, message), "llm", "`messages`")
    fails(with_messages(), "llm", "`messages`")
    fails(with_messages(message, model=None), "llm", "`model`")
    fails(changing(run(), "request0", request=None), "llm")


@pytest.mark.parametrize("outcome", ["error", "incomplete"])
@pytest.mark.parametrize("name", ["call0", "response0"])
def test_llm_a_cut_or_refused_call_is_reported_as_such(outcome, name):
    subject = run([call(0, outcome=outcome)], [call(1)])
    assert f"1 {outcome}, 1 success" in passes(subject, "llm")
    fails(changing(subject, name, status="success"), "llm", "outcome", outcome)


@pytest.mark.parametrize("name", ["call0", "request0", "response0"])
def test_llm_a_whole_call_is_not_reported_as_cut(name):
    fails(changing(run(), name, status="incomplete"), "llm", "incomplete")


def test_llm_one_call_twice_does_not_stand_for_two():
    subject = two()
    fails(changing(subject, "request1", request=action(subject, "request0").request), "llm", "ledger call 1")
    fails(
        changing(subject, "response1", response=action(subject, "response0").response), "llm", "ledger call 1"
    )


def test_llm_needs_no_links_but_believes_those_it_has():
    passes(claiming(two(), links=[]), "llm")
    fails(swapping(two(), "response0", "response1"), "llm", "the response of another")


@pytest.mark.parametrize("level", ["http", "llm", "graph", "process"])
def test_a_prewarm_is_optional(level):
    passes(websocket(), level)
    passes(without(websocket(), "call0", "request0", "response0"), level)


@pytest.mark.parametrize("level", ["llm", "graph", "process"])
def test_a_prewarm_does_not_stand_for_a_call(level):
    fails(without(websocket(), "call1", "request1", "response1"), level, "ledger call 1")


def test_llm_a_prewarm_is_whole_or_absent():
    fails(without(websocket(), "response0"), "llm", "2 llm.response actions")


def test_graph_needs_every_link_but_the_shortcut():
    subject = two()
    for cut in subject.evidence.links:
        damaged = claiming(subject, links=[link for link in subject.evidence.links if link != cut])
        (passes if cut.role == "llm.request.llm_response" else fails)(damaged, "graph")


@pytest.mark.parametrize("kind", ["request", "response", "sent", "received"])
def test_graph_a_call_links_its_own(kind):
    fails(swapping(two(), f"{kind}0", f"{kind}1"), "graph")


def test_graph_without_body_hashes():
    subject = run([call(0, outcome="error"), call(1), call(2, "Say more")])
    bare = [
        replace(a, http=replace(a.http, body_sha256=None)) if a.http else a for a in subject.evidence.actions
    ]
    subject = claiming(subject, actions=bare)
    passes(subject, "graph")
    fails(swapping(subject, "received0", "received1"), "graph", "response 429")
    fails(swapping(subject, "sent1", "received1"), "graph")
    shared = adding(without(subject, "sent2"), links=[("request2", "sent1", "llm.request.http_message")])
    fails(shared, "graph", "another call too")


@pytest.mark.parametrize(
    ("link", "words"),
    [
        (("call0", "nowhere", "x"), "dangles"),
        (("sent0", "agent", "x"), "cycle"),
        (("tool", "tool", "x"), "cycle"),
        (("call0", "request1", "llm.call.request"), "should link one llm.request"),
        (("request0", "response1", "llm.request.llm_response"), "its call has"),
    ],
)
def test_graph_a_link_too_many(link, words):
    fails(adding(two(), links=[link]), "graph", words)


def test_graph_the_tree():
    fails(claiming(run(), roots=[]), "graph", "cannot be reached")
    fails(claiming(run(), roots=["exec", "gone"]), "graph", "gone is no action")
    fails(adding(run(), Action(id="alone", kind="file.read")), "graph", "file.read alone")
    fails(adding(run(), Action(id="tool", kind="file.read")), "graph", "2 actions have the id tool")


def test_graph_of_an_invented_call():
    actions, links = actions_of([call(0, "Something else")])
    fails(claiming(run(), actions=actions, links=links), "graph", "no call in the ledger")
