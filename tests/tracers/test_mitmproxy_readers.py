"""The addon's readers, held to what the provider says that it sent."""

import httpx
import msgspec
import pytest

from tracerig.checks.calls.values import by_value
from tracerig.model.llm import Reply
from tracerig.model.script import Script
from tracerig.provider import Provider
from tracerig.tracers.mitmproxy import llm_replies

ASKED = [{"role": "user", "content": "ping"}]
TOOL = {"type": "function", "name": "echo", "parameters": {}}
GEMINI = "/v1beta/models/m:generateContent"
REQUESTS = {
    "/v1/chat/completions": ({"messages": ASKED}, {"type": "function", "function": TOOL}),
    "/v1/responses": ({"input": ASKED}, TOOL),
    "/v1/messages": ({"messages": ASKED, "max_tokens": 9}, {"name": "echo", "input_schema": {}}),
    GEMINI: ({"contents": [{"role": "user", "parts": [{"text": "ping"}]}]}, {"functionDeclarations": [TOOL]}),
}


def response_facts(outcome, reply, *names):
    tools = [(each.name, each.id, by_value(each.arguments)) for each in reply.tool_calls]
    return outcome, reply.text, reply.reasoning, tools, reply.usage, reply.finish_reason, names


def read(client, path, body):
    received = bytearray()
    if path == GEMINI and body["stream"]:
        path = path.replace(":generate", ":streamGenerate")
    with client.stream("POST", path, json=body, params={"alt": "sse"} if body["stream"] else {}) as response:
        try:
            for chunk in response.iter_bytes():
                received += chunk
        except httpx.TransportError:
            assert received
    texts = llm_replies.event_data(bytes(received)) if body["stream"] else [received]
    said = llm_replies.reader_for(path)(list(llm_replies.objects(texts)))
    reply = msgspec.convert(said["response"], Reply)
    return response_facts(said["status"], reply, said["response_model"], said["response_id"])


@pytest.mark.parametrize(
    ("fault", "outcome"), [(None, "success"), ("cut", "incomplete"), ("error-event", "error")]
)
def test_each_api_is_read_as_the_ledger_has_it(tmp_path, fault, outcome):
    script = {"reasoning_deltas": 2, "tools": [{"name": "echo", "arguments": {"text": "안녕"}}]}
    script["faults"] = [{"kind": fault, "after_deltas": 4}] if fault else []
    with (
        Provider(msgspec.convert(script, Script), tmp_path) as provider,
        httpx.Client(base_url=provider.base_url, trust_env=False, verify=False) as client,
    ):
        claimed = [
            read(client, path, body | tools | {"model": "m", "stream": stream})
            for path, (body, tool) in REQUESTS.items()
            for tools in ({}, {"tools": [tool]})
            for stream in ([True] if fault else [True, False])
        ]
    calls = provider.ledger().calls
    assert claimed == [
        response_facts(call.outcome, call.reply, call.response_model, call.response_id) for call in calls
    ]
    assert {call.outcome for call in calls} == {outcome}
    assert sum(bool(call.reply.tool_calls) for call in calls) == len(calls) // 2
