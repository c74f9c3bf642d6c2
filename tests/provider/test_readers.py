"""Reading real providers' replies for the ledger."""

import json
import re
import sys

import msgspec
import pytest

from tests.decode.cassettes import recordings
from tests.decode.examples import RELAYED
from tests.decode.helpers import (
    CHAT,
    GEMINI,
    IN,
    OUT,
    RESPONSES,
    chat_stream,
    chunked,
    encode,
    play,
    post,
    prompt,
    sse,
)
from tests.provider.helpers import APIS
from tracerig.errors import MissingPrerequisite
from tracerig.model.llm import Usage
from tracerig.provider import readers
from tracerig.provider.apis import dialect_for

FAILED = ("test_invalid_response.yaml #0", "test_openrouter_stream_error.yaml #0")


def comparable(reading):
    """Each reader writes a tool's JSON with its own spacing."""
    calls = [(call.id, call.name, json.loads(call.arguments or "{}")) for call in reading.reply.tool_calls]
    return (
        msgspec.structs.replace(reading.reply, tool_calls=calls),
        reading.outcome,
        reading.model,
        reading.id,
    )


def decoded(path, request, body):
    call = play([(OUT, post(path, request)), (IN, chunked(body))]).call
    return comparable(readers.Reading(call.reply, call.outcome, call.response_model, call.response_id))


def test_real_recordings_are_read_as_the_built_in_decoder_reads_them(corpus):
    answered = [each for each in recordings(corpus) if each.status == 200]
    assert len(answered) > 50
    counted = set()
    for recording in answered:
        api = dialect_for(recording.path.partition("?")[0])
        asked = api.read(json.loads(recording.request), recording.path)
        streamed = "event-stream" in recording.content_type
        reading = readers.read_pieces(api.NAME, [recording.body], streamed=streamed)
        reply = reading.reply
        assert reading.outcome == ("error" if recording.name in FAILED else "success"), recording.name
        assert asked.stream == streamed, recording.name
        assert {call.name for call in reply.tool_calls} <= set(asked.tools), recording.name
        assert comparable(reading) == decoded(recording.path, recording.request, recording.body), (
            recording.name
        )
        if reading.outcome == "success":
            assert reply.text or reply.tool_calls or reply.finish_reason == "MAX_TOKENS", recording.name
            assert reply.usage.input_tokens > 0 < reply.usage.output_tokens, recording.name
        # Every API but Anthropic's sends a total, which neither reader looks at.
        if totals := re.findall(rb'"total(?:_tokens|TokenCount)": ?(\d+)', recording.body):
            assert reply.usage.input_tokens + reply.usage.output_tokens == int(totals[-1]), recording.name
        counted.update(name for name, count in msgspec.structs.asdict(reply.usage).items() if count)
    assert counted >= {"cache_read_tokens", "reasoning_tokens"}


@pytest.mark.parametrize("name", RELAYED)
def test_each_services_own_way_is_read_as_the_decoder_reads_it(name):
    path, request, body, _ = RELAYED[name]
    api = dialect_for(path.partition("?")[0]).NAME
    read = readers.read_pieces(api, [body], streamed=body.endswith(b"\n"))
    assert comparable(read) == decoded(path, request, body)


def test_a_missing_sdk_names_the_extra(monkeypatch):
    monkeypatch.setitem(sys.modules, "anthropic", None)
    with pytest.raises(MissingPrerequisite, match=r"(?s)anthropic is not installed.*tracerig\[live\]"):
        readers.require_sdks()


@pytest.mark.parametrize("api", APIS)
def test_a_reply_that_no_sdk_can_read_is_not_a_success(api):
    with pytest.raises(readers.Unreadable):
        readers.read_reply(api, b"<html>", streamed=False)


def gemini_chunk(*parts, **ending):
    return {"candidates": [{"content": {"role": "model", "parts": list(parts)}, **ending}]}


def streamed_call(*pieces, **fields):
    arguments = [{"jsonPath": path} | value for path, value in pieces]
    return gemini_chunk({"functionCall": fields | ({"partialArgs": arguments} if pieces else {})})


def completion(**message):
    return {"choices": [{"index": 0, "message": {"role": "assistant"} | message, "finish_reason": "stop"}]}


def completed(*items):
    """A Responses stream of these items."""
    ends = [{"type": "response.output_item.done", "output_index": n, "item": x} for n, x in enumerate(items)]
    return sse(*ends, {"type": "response.completed", "response": {"status": "completed", "output": items}})


STOP = gemini_chunk({"text": "a"}, finishReason="STOP")
COUNTS = {"promptTokenCount": 10, "toolUsePromptTokenCount": 90, "candidatesTokenCount": 5}
OVERLOADED = json.dumps({"error": {"code": 503, "message": "a: {b", "status": "UNAVAILABLE"}}, indent=2)
THOUGHT = {
    "summary": [{"type": "summary_text", "text": "s"}],
    "content": [{"type": "reasoning_text", "text": "c"}],
}
RM, DELETE = {"commands": ["rm -r build"]}, {"type": "delete_file", "path": "a.txt"}
EXEC, CLICK = (
    {"type": "exec", "command": ["ls"], "env": {}},
    {"type": "click", "button": "left", "x": 1, "y": 2},
)
IN_A_CONTAINER = {"type": "container_reference", "container_id": "c"}


@pytest.mark.parametrize(
    ("path", "body", "outcome", "expected"),
    [
        (GEMINI, sse(STOP | {"usageMetadata": COUNTS}), "success", {"usage": Usage(100, 5)}),
        (GEMINI, sse(gemini_chunk({"text": "a"})) + OVERLOADED.encode(), "error", {"text": "a"}),
        (
            GEMINI,
            sse(gemini_chunk({"text": "a"})) + OVERLOADED.encode() + b"\r\n\r\n",
            "error",
            {"text": "a"},
        ),
        (CHAT, chat_stream("a") + OVERLOADED.encode() + b"\n\n", "success", {"text": "a"}),
        (
            GEMINI,
            sse(
                streamed_call(name="f", willContinue=True),
                streamed_call(("$.to.city", {"stringValue": "Os", "willContinue": True}), willContinue=True),
                streamed_call(
                    ("$.to.city", {"stringValue": "lo\r\n"}),
                    ("$.days[0].n", {"numberValue": 2}),
                    ("$.days[1].n", {"numberValue": 0.5}),
                    ("$['a.b']", {"boolValue": False}),
                    ("$.none", {"nullValue": "NULL_VALUE"}),
                    willContinue=True,
                ),
                streamed_call(),
                streamed_call(("$.x", {"stringValue": ""}), name="g"),
                STOP,
            ),
            "success",
            {
                "tool_calls": [
                    (
                        None,
                        "f",
                        {
                            "to": {"city": "Oslo\r\n"},
                            "days": [{"n": 2}, {"n": 0.5}],
                            "a.b": False,
                            "none": None,
                        },
                    ),
                    (None, "g", {"x": ""}),
                ]
            },
        ),
        (
            CHAT,
            encode(completion(content=[{"type": "text", "text": x} for x in "ab"])),
            "success",
            {"text": "ab"},
        ),
        (
            CHAT,
            encode(completion(function_call={"name": "f", "arguments": '{"a":1}'})),
            "success",
            {"tool_calls": [(None, "f", {"a": 1})]},
        ),
        (RESPONSES, completed({"type": "reasoning", "id": "r"} | THOUGHT), "success", {"reasoning": "sc"}),
        (
            RESPONSES,
            completed(
                {"type": "shell_call", "call_id": "1", "action": RM, "environment": {"type": "local"}},
                {"type": "shell_call", "call_id": "x", "action": RM, "environment": IN_A_CONTAINER},
                {"type": "local_shell_call", "call_id": "2", "action": EXEC},
                {"type": "apply_patch_call", "call_id": "3", "operation": DELETE},
                {"type": "computer_call", "call_id": "4", "action": CLICK},
                {"type": "computer_call", "call_id": "5", "actions": [CLICK]},
                {"type": "tool_search_call", "call_id": "6", "execution": "client", "arguments": {"q": "a"}},
                {"type": "tool_search_call", "execution": "server", "arguments": {"q": "a"}},
                {"type": "web_search_call", "action": {"type": "search", "query": "a"}},
            ),
            "success",
            {
                "tool_calls": [
                    ("1", "shell", RM),
                    ("2", "local_shell", EXEC),
                    ("3", "apply_patch", DELETE),
                    ("4", "computer", CLICK),
                    ("5", "computer", [CLICK]),
                    ("6", "tool_search", {"q": "a"}),
                ]
            },
        ),
    ],
    ids=lambda value: value if isinstance(value, str) else "",
)
def test_rarer_replies_are_read_alike_and_rightly(path, body, outcome, expected):
    read = readers.read_pieces(dialect_for(path).NAME, [body], streamed=body.startswith(b"data:"))
    assert comparable(read) == decoded(path, prompt(), body)
    reply, seen = comparable(read)[:2]
    assert (seen, {name: getattr(reply, name) for name in expected}) == (outcome, expected)
