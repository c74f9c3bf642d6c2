import hashlib
import json
import ssl

import openai
import pytest
from websockets.exceptions import ConnectionClosedError, InvalidStatus
from websockets.sync.client import connect

from tests.provider.helpers import AUTH, KEY, SCHEMA, client, only, trust

ENDINGS = ("response.completed", "response.failed", "error")
CLOSE_FRAME = b"\x88\x02\x03\xe8"


def open_socket(provider, **options):
    url = provider.tls_base_url.replace("https", "wss") + "/v1/responses"
    context = trust(provider)
    # This client reads on one thread and writes on another, and can hang on TLS 1.3's late session tickets.
    context.maximum_version = ssl.TLSVersion.TLSv1_2
    return connect(url, ssl=context, additional_headers=AUTH, proxy=None, **options)


def create(socket, **fields):
    """The messages of one response."""
    socket.send(json.dumps({"type": "response.create", "model": "m"} | fields))
    messages = [socket.recv(60)]
    while json.loads(messages[-1])["type"] not in ENDINGS:
        messages.append(socket.recv(60))
    return messages


@pytest.mark.parametrize("compression", ["deflate", None])
def test_a_prewarm_and_a_tool_turn_on_one_socket(start, compression):
    provider = start(commands=["echo hi"], faults=[{"kind": "cut", "call": 3}])
    with open_socket(provider, compression=compression) as socket:
        assert bool(socket.protocol.extensions) == bool(compression)
        tools = [{"type": "function", "name": "bash", "parameters": SCHEMA}]
        read = [create(socket, generate=False, tools=tools, input=[])]
        for given in ("x" * 70_000, [{"type": "function_call_output", "call_id": "c", "output": "hi"}]):
            previous = json.loads(read[-1][-1])["response"]["id"]
            read.append(create(socket, previous_response_id=previous, input=given))
        assert socket.ping().wait(60)
    connection = only(provider.ledger().connections)
    exchange = only(connection.exchanges)
    assert (exchange.method, exchange.status, exchange.websocket) == ("GET", 101, True)
    assert [(call.prewarm, call.outcome) for call in exchange.calls] == [(True, "success")] + [
        (False, "success")
    ] * 2
    assert [call.response_sha256 for call in exchange.calls] == [
        hashlib.sha256("".join(messages).encode()).hexdigest() for messages in read
    ]
    assert only(exchange.calls[1].reply.tool_calls).arguments == '{"command":"echo hi"}'
    assert (
        exchange.calls[2].reply.text == json.loads(read[2][-1])["response"]["output"][0]["content"][0]["text"]
    )
    assert (b"response.completed" in connection.inbound.data) == (compression is None)
    # After the last request come a masked ping and close; after the last event, a pong and a close.
    outbound, inbound = (each.data[each.required :] for each in (connection.outbound, connection.inbound))
    assert (outbound[:2], len(outbound)) == (b"\x89\x84", 10 + 8)
    assert (inbound[:2], inbound[6:]) == (b"\x8a\x04", CLOSE_FRAME)


def test_the_openai_sdk_reads_the_ledgers_text(start):
    provider = start()
    sdk, text = openai.OpenAI(api_key=KEY, websocket_base_url=f"ws://{provider.host}:{provider.port}/v1"), ""
    with sdk.responses.connect() as socket:
        socket.response.create(model="m", input="hi")
        while (event := socket.recv()).type != "response.completed":
            text += getattr(event, "delta", "")
    call = only(provider.ledger().calls)
    assert text == event.response.output_text == call.reply.text
    assert event.response.usage.input_tokens == call.reply.usage.input_tokens


def test_faults_and_bad_messages(start):
    faults = [
        {"kind": "status", "status": 429, "call": 1},
        {"kind": "error-event", "call": 2},
        {"kind": "cut"},
    ]
    provider = start(text="abcdefgh", faults=faults)
    with open_socket(provider) as socket:
        assert json.loads(only(create(socket, type="session.update")))["status"] == 400
        refusal = json.loads(only(create(socket, input="hi")))
        assert (refusal["status"], refusal["error"]["code"]) == (429, "rate_limit_exceeded")
        assert json.loads(create(socket, input="hi")[-1])["type"] == "response.failed"
        with pytest.raises(ConnectionClosedError):
            create(socket, input="hi")
    assert [(call.outcome, call.reply.text) for call in provider.ledger().calls] == [
        ("error", ""),
        ("error", "ab"),
        ("incomplete", "ab"),
    ]


def test_a_close_is_answered_during_a_stall(start):
    provider = start(faults=[{"kind": "stall"}])
    with open_socket(provider) as socket:
        socket.send(json.dumps({"type": "response.create", "model": "m", "input": "hi"}))
        assert provider.wait_for_stall(60)
    assert socket.close_code == 1000
    assert only(provider.ledger().calls).outcome == "incomplete"


def test_a_bad_handshake_gets_400(start):
    provider = start()
    upgrade = {"upgrade": "websocket", "connection": "upgrade", "sec-websocket-version": "13"}
    keyed = upgrade | {"sec-websocket-key": "dHJhY2VyaWctdGVzdC1rZXk="}
    for headers in (
        upgrade,
        keyed | {"sec-websocket-extensions": "permessage-deflate; server_max_window_bits=x"},
    ):
        with client(provider) as http:
            assert http.get("/v1/responses", headers=headers).status_code == 400


def test_the_script_can_refuse_the_upgrade(start):
    provider = start(websocket=False)
    with pytest.raises(InvalidStatus, match="426"), open_socket(provider):
        pass
    exchange = only(provider.ledger().exchanges)
    assert (exchange.status, exchange.websocket) == (426, False)
