import json

import pytest

from tests.decode.helpers import (
    CHAT,
    GEMINI,
    IN,
    MESSAGES,
    OUT,
    RESPONSES,
    call_to,
    chat_stream,
    chunked,
    decode,
    delta,
    encode,
    post,
    prompt,
    response_events,
    sse,
)
from tracerig.model.llm import Message, ToolCall, Usage


def started(path, body):
    (call,) = decode((OUT, post(path, body))).started
    return call


@pytest.mark.parametrize(
    ("path", "body", "api", "model"),
    [
        ("/gateway/v1/messages?beta=true", prompt(), "anthropic-messages", "m"),
        ("/chat/completions/", prompt(), "openai-chat", "m"),
        ("/openai/deployments/d/chat/completions?api-version=1", {"messages": []}, "openai-chat", "d"),
        ("/backend-api/codex/responses", {"model": "m", "input": []}, "openai-responses", "m"),
        (GEMINI + "?alt=sse", {"contents": []}, "gemini", "gemini-x"),
        ("/v1/projects/p/publishers/google/models/g%3AgenerateContent", {"contents": []}, "gemini", "g"),
        (
            "/v1/projects/p/publishers/anthropic/models/c@1:streamRawPredict",
            {"anthropic_version": "1", "messages": []},
            "anthropic-messages",
            "c@1",
        ),
    ],
)
def test_the_path_names_the_api_whatever_the_host(path, body, api, model):
    call = started(path, body)
    assert (call.api, call.model) == (api, model)


TEXTS = [{"type": "text", "text": "a"}, {"type": "image"}, {"type": "text", "text": "b"}]
CONVERSATIONS = {
    CHAT: {
        "messages": [
            {"role": "system", "content": "s"},
            {"role": "user", "content": TEXTS},
            {"role": "assistant", "content": "c"},
            {"role": "tool", "content": "r"},
        ]
    },
    MESSAGES: {
        "system": [{"type": "text", "text": "s"}],
        "messages": [
            {"role": "user", "content": TEXTS},
            {"role": "assistant", "content": "c"},
            {"role": "user", "content": [{"type": "tool_result", "content": "r"}]},
        ],
    },
    RESPONSES: {
        "instructions": "s",
        "input": [
            {"role": "user", "content": TEXTS},
            {"type": "message", "role": "assistant", "content": "c"},
            {"type": "function_call", "name": "f"},
            {"type": "function_call_output", "output": "r"},
        ],
    },
    GEMINI: {
        "system_instruction": {"parts": {"text": "s"}},
        "contents": [
            {"parts": TEXTS},
            {"role": "model", "parts": [{"text": "c"}]},
            {"role": "user", "parts": [{"functionResponse": {"response": "r"}}]},
        ],
    },
}


@pytest.mark.parametrize("path", CONVERSATIONS)
def test_every_api_gives_the_same_messages(path):
    assert started(path, {"model": "m", **CONVERSATIONS[path]}).messages == (
        Message("system", "s"),
        Message("user", "a\nb"),
        Message("assistant", "c"),
        Message("tool", "r"),
    )


def tool_delta(arguments, name=None, **members):
    return delta(tool_calls=[{"function": {"name": name, "arguments": arguments}, **members}])


@pytest.mark.parametrize("index", [{"index": 0}, {}])
def test_tool_calls_with_different_ids_and_the_same_index_or_none(index):
    body = sse(
        tool_delta('{"x":', "f", id="a", **index),
        tool_delta("1}", **index),
        tool_delta('{"y":', "g", id="b", **index),
        tool_delta("2}", **index),
    )
    assert call_to(CHAT, body).reply.tool_calls == (
        ToolCall("a", "f", '{"x":1}'),
        ToolCall("b", "g", '{"y":2}'),
    )


def test_interleaved_tool_calls():
    body = sse(
        tool_delta("[", "f", id="a", index=0),
        tool_delta("{", "g", id="b", index=1),
        tool_delta("]", index=0),
        tool_delta("}", id="b", index=1),
    )
    assert call_to(CHAT, body).reply.tool_calls == (ToolCall("a", "f", "[]"), ToolCall("b", "g", "{}"))


def test_usage_in_a_chunk_with_no_choices():
    usage = {"choices": [], "usage": {"prompt_tokens": 7, "completion_tokens": 0}}
    assert call_to(CHAT, chat_stream("a") + sse(usage)).reply.usage == Usage(7, 0)
    assert call_to(CHAT, chat_stream("a")).reply.usage == Usage(None, None)


def test_the_text_is_the_first_choices_and_every_choice_must_end():
    def second(finish):
        return {"choices": [{"index": 1, "delta": {"content": "other"}, "finish_reason": finish}]}

    start = sse(second(None)) + chat_stream("a")
    assert decode((OUT, post()), (IN, chunked(start, end=False))).outcomes == [("incomplete", "a")]
    call = call_to(CHAT, start + sse(second("length")))
    assert (call.outcome, call.reply.text, call.reply.finish_reason) == ("success", "a", "stop")


def test_anthropic_usage_is_a_running_total_and_cached_input_is_input():
    counts = {"input_tokens": 9, "cache_read_input_tokens": 100, "output_tokens": 1}
    start = {"type": "message_start", "message": {"usage": counts}}
    for repeated in (counts, {}, {"input_tokens": None}):
        end = {"type": "message_delta", "delta": {}, "usage": repeated | {"output_tokens": 16}}
        assert call_to(MESSAGES, sse(start, end, {"type": "message_stop"})).reply.usage == Usage(109, 16, 100)


def test_an_anthropic_error_event():
    body = sse(
        {"type": "content_block_delta", "index": 0, "delta": {"type": "text_delta", "text": "ab"}},
        {"type": "error", "error": {"type": "overloaded_error", "message": "Overloaded"}},
    )
    call = call_to(MESSAGES, body)
    assert (call.outcome, call.reason, call.reply.text) == ("error", "Overloaded", "ab")


def test_a_long_error_is_not_cut_inside_a_key():
    reply = {"error": {"message": "x " * 490 + "sk-0123456789abcdefghijklmnopqrstuvwxyz"}}
    assert call_to(CHAT, reply).reason == "x " * 490 + "…"


def test_an_anthropic_stream_that_ends_with_its_stop_reason():
    body = sse({"type": "message_delta", "delta": {"stop_reason": "end_turn"}})
    assert call_to(MESSAGES, body).outcome == "success"
    assert decode((OUT, post(MESSAGES)), (IN, chunked(body, end=False))).call.outcome == "incomplete"


def item_done(item, **members):
    return {"type": "response.output_item.done", "item": item, **members}


def said(text, **members):
    return {"type": "message", "content": [{"type": "output_text", "text": text}], **members}


def test_responses_items_outlive_an_empty_final_output():
    final = {"id": "r", "output": [], "usage": {"input_tokens": 5, "output_tokens": 6}}
    body = sse(
        item_done(said("a")),
        item_done(said("b")),
        item_done({"type": "custom_tool_call", "call_id": "c", "name": "exec", "input": "ls()"}),
        {"type": "response.completed", "response": final},
    )
    call = call_to(RESPONSES, body)
    assert (call.outcome, call.response_id, call.reply.finish_reason) == ("success", "r", "completed")
    assert (call.reply.text, call.reply.usage) == ("ab", Usage(5, 6))
    assert call.reply.tool_calls == (ToolCall("c", "exec", "ls()"),)


@pytest.mark.parametrize("in_delta", [{}, {"item_id": "i"}, {"output_index": 0}])
@pytest.mark.parametrize("in_done", [{}, {"output_index": 0}])
def test_responses_text_is_not_counted_twice(in_delta, in_done):
    piece = {"type": "response.output_text.delta", "delta": "a", **in_delta}
    assert call_to(RESPONSES, sse(piece, piece, item_done(said("aa", id="i"), **in_done))).reply.text == "aa"


def test_responses_tool_calls_that_interleave_and_are_cut():
    def added(index):
        item = {"type": "function_call", "call_id": f"c{index}", "name": "f", "arguments": ""}
        return {"type": "response.output_item.added", "output_index": index, "item": item}

    def piece(index, text):
        return {"type": "response.function_call_arguments.delta", "output_index": index, "delta": text}

    reply = call_to(RESPONSES, sse(added(0), added(1), piece(0, "["), piece(1, "{"), piece(0, "1"))).reply
    assert reply.tool_calls == (ToolCall("c0", "f", "[1"), ToolCall("c1", "f", "{"))


@pytest.mark.parametrize(
    ("ending", "expected"),
    [
        ({"type": "response.failed", "response": {"error": {"message": "no"}}}, ("error", "no", "failed")),
        ({"type": "error", "code": "server_error", "message": "no"}, ("error", "no", None)),
        (
            {
                "type": "response.incomplete",
                "response": {"incomplete_details": {"reason": "max_output_tokens"}},
            },
            ("success", "", "max_output_tokens"),
        ),
    ],
)
def test_responses_endings(ending, expected):
    call = call_to(RESPONSES, sse(response_events("a")[0], ending))
    assert (call.outcome, call.reason, call.reply.finish_reason, call.reply.text) == (*expected, "a")


def candidate(text, **members):
    return {"candidates": [{"content": {"parts": [{"text": text}]}, **members}]}


def test_gemini_as_events_as_an_array_and_whole():
    counts = {"promptTokenCount": 10, "cachedContentTokenCount": 4, "candidatesTokenCount": 2}
    usage = {"usageMetadata": counts | {"thoughtsTokenCount": 30}}
    chunks = [candidate("a"), candidate("b", finishReason="STOP") | usage]
    for body in (sse(*chunks), chunks, encode(chunks)[:-1], candidate("ab", finishReason="STOP") | usage):
        call = call_to(GEMINI, body)
        assert (call.outcome, call.reply.text, call.reply.usage) == (
            "success",
            "ab",
            Usage(10, 32, 4, None, 30),
        )


def test_a_gemini_array_that_is_cut():
    call = call_to(GEMINI, encode([candidate("a]"), candidate("b"), candidate("c")])[:-9])
    assert (call.outcome, call.reply.text) == ("incomplete", "a]b")


def test_a_gemini_error_outside_any_event():
    call = call_to(
        GEMINI, sse(candidate("a")) + b'{\r\n  "error": {\r\n    "message": "busy: {"\r\n  }\r\n}\r\n'
    )
    assert (call.outcome, call.reason, call.reply.text) == ("error", "busy: {", "a")


@pytest.mark.parametrize("path", ["a", "$", "$.a[", "$[0]", "$.a[999999999]", "$.text.b", "$" + ".a" * 201])
def test_a_streamed_gemini_argument_that_has_no_place_is_not_a_success(path):
    pieces = [{"jsonPath": "$.text", "stringValue": "x"}, {"jsonPath": path, "numberValue": 1}]
    content = {"parts": [{"functionCall": {"name": "f", "partialArgs": pieces}}]}
    events = decode(
        (OUT, post(GEMINI)),
        (IN, chunked(sse({"candidates": [{"content": content}]}, candidate("", finishReason="STOP")))),
    )
    assert events.call.outcome == "incomplete"
    assert "a streamed argument" in events.diagnostics[0].message
    assert json.loads(events.call.reply.tool_calls[0].arguments)["text"] == "x"


def test_a_blocked_gemini_prompt():
    call = call_to(GEMINI, {"promptFeedback": {"blockReason": "SAFETY"}})
    assert (call.outcome, call.reply.finish_reason) == ("success", "SAFETY")


@pytest.mark.parametrize(
    ("path", "event"),
    [
        (RESPONSES, response_events("a")[0]),
        (MESSAGES, {"type": "content_block_delta", "delta": {"type": "text_delta", "text": "a"}}),
        (GEMINI, candidate("a")),
    ],
)
def test_a_gateways_done_does_not_stand_in_for_the_terminal_event(path, event):
    call = call_to(path, sse(event, b"[DONE]"))
    assert (call.outcome, call.reply.text) == ("incomplete", "a")


def test_gemini_in_the_envelope_of_code_assist():
    asked = {"model": "g", "request": {"contents": [{"role": "user", "parts": [{"text": "hi"}]}]}}
    path = "/v1internal:streamGenerateContent?alt=sse"
    assert (started(path, asked).model, started(path, asked).messages) == ("g", (Message("user", "hi"),))
    streamed = sse({"response": candidate("a")}, {"response": candidate("b", finishReason="STOP")})
    for body in (streamed, {"response": candidate("ab")}):
        call = call_to(path, body, asked)
        assert (call.outcome, call.reply.text) == ("success", "ab")
