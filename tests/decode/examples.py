"""Small exchanges in each API, and what they mean. The shapes are those of the vendors' SDK types."""

import base64
import json
from typing import NamedTuple

from tests.decode.helpers import CHAT, MESSAGES, RESPONSES, delta, encode, sse
from tracerig.model.llm import Usage
from tracerig.provider.apis.base import Event
from tracerig.provider.apis.framings import AMAZON

ASKED = {"model": "m", "messages": [{"role": "user", "content": "hi"}]}
INPUT = {"model": "m", "input": "hi"}
CONTENTS = {"contents": [{"role": "user", "parts": [{"text": "hi"}]}]}
BLOCKS = {"messages": [{"role": "user", "content": [{"text": "hi"}]}]}
VERTEX = "/v1/projects/p/locations/global/publishers/google/models/g:streamGenerateContent"
CALL = {"id": "t", "type": "function", "function": {"name": "f", "arguments": '{"k":1}'}}
CALLED = [("t", "f", {"k": 1})]


class Example(NamedTuple):
    path: str
    request: dict
    reply: bytes
    # Fields of the call. Its status is `success` unless it is given.
    means: dict


def chat(finish="stop", usage=None, **message):
    choice = {"index": 0, "message": {"role": "assistant", **message}, "finish_reason": finish}
    return encode({"id": "c", "model": "m", "choices": [choice], "usage": usage})


def responded(*output, status="completed", **members):
    return encode({"id": "resp_1", "model": "m", "status": status, "output": output, **members})


def said(kind, **members):
    return {"type": "message", "id": "i", "role": "assistant", "content": [{"type": kind, **members}]}


def candidate(part, **ending):
    return {"candidates": [{"content": {"role": "model", "parts": [part]}, **ending}]}


def argument(piece, **more):
    return candidate(
        {"functionCall": {"partialArgs": [{"jsonPath": "$.city", "stringValue": piece, **more}]}}
    )


def lines(*events):
    return b"".join(encode(event) + b"\n" for event in events)


def amazon(*events):
    return b"".join(AMAZON.frame(Event(data, name)) for name, data in events)


def invoked(*events):
    return amazon(*(("chunk", {"bytes": base64.b64encode(encode(each)).decode()}) for each in events))


def block(index, **piece):
    return "contentBlockDelta", {"contentBlockIndex": index, "delta": piece}


def cohere(kind, **message):
    return {"type": kind, "index": 0, "delta": {"message": message}}


def counts(given, made, **more):
    return {"prompt_tokens": given, "completion_tokens": made, "total_tokens": given + made} | more


THOUGHT = {"text": "4", "reasoning": "two and two"}
PARTS = [
    {"type": "thinking", "thinking": [{"type": "text", "text": "two and two"}]},
    {"type": "text", "text": "4"},
]
DETAILS = [{"type": "reasoning.text", "index": 0, "text": "two and two"}]
PASSES = [
    {"type": "compaction", "input_tokens": 60000, "output_tokens": 500},
    {"type": "message", "input_tokens": 200, "output_tokens": 10},
]
COMPACTED = {
    "id": "a",
    "type": "message",
    "content": [{"type": "compaction", "content": "so far"}, {"type": "text", "text": "ok"}],
    "stop_reason": "end_turn",
    "usage": {"input_tokens": 200, "output_tokens": 10, "iterations": PASSES},
}
SHELL = {"type": "local_shell_call", "id": "i", "call_id": "t", "action": {"type": "exec", "command": ["ls"]}}
OLLAMA_END = {"model": "m", "done": True, "done_reason": "stop", "prompt_eval_count": 9, "eval_count": 2}
INTERACTION = {
    "id": "a",
    "status": "completed",
    "usage": {"total_input_tokens": 4, "total_output_tokens": 1, "total_thought_tokens": 20},
}
METRICS = {"amazon-bedrock-invocationMetrics": {"inputTokenCount": 9, "outputTokenCount": 2}}
BILLED = {"billed_units": {"input_tokens": 9.0, "output_tokens": 2}}

# Forward mode has a reader for these too.
RELAYED = {
    "thinking-parts": Example(CHAT, ASKED, chat(content=PARTS), THOUGHT),
    "thinking-parts-streamed": Example(
        CHAT, ASKED, sse(*(delta([p]) for p in PARTS), delta(finish="stop")), THOUGHT
    ),
    "reasoning-details-only": Example(CHAT, ASKED, chat(content="4", reasoning_details=DETAILS), THOUGHT),
    "reasoning-in-two-places": Example(
        CHAT,
        ASKED,
        sse(delta(reasoning="two and two", reasoning_details=DETAILS), delta("4", "stop")),
        THOUGHT,
    ),
    "refusal": Example(
        CHAT,
        ASKED,
        sse(delta(refusal="I "), delta(refusal="decline."), delta(finish="stop")),
        {"text": "I decline."},
    ),
    "text-beside-the-delta": Example(
        CHAT,
        ASKED,
        sse({"choices": [{"index": 0, "text": "ok", "delta": {"content": "ok"}, "finish_reason": "stop"}]}),
        {"text": "ok"},
    ),
    "citations": Example(
        CHAT,
        ASKED,
        sse(*[delta("ok", annotations=[{"type": "url_citation"}])] * 2, delta(finish="stop")),
        {"text": "okok"},
    ),
    "spoken": Example(
        CHAT, ASKED, chat(audio={"id": "a", "data": "AAAA", "transcript": "ok"}), {"text": "ok"}
    ),
    "finish-reason-error": Example(
        CHAT,
        ASKED,
        chat("error", {"prompt_tokens": None, "completion_tokens": None, "total_tokens": 0}, content="par"),
        {"status": "error", "text": "par", "usage": Usage()},
    ),
    "reasoning-beside-the-completion": Example(
        CHAT,
        ASKED,
        chat(
            usage=counts(9, 2, total_tokens=311, completion_tokens_details={"reasoning_tokens": 300}),
            content="ok",
        ),
        {"usage": Usage(9, 302, reasoning_tokens=300)},
    ),
    "groq-usage": Example(
        CHAT, ASKED, sse(delta("ok", "stop") | {"x_groq": {"usage": counts(9, 2)}}), {"usage": Usage(9, 2)}
    ),
    "deepseek-cache": Example(
        CHAT,
        ASKED,
        chat(usage=counts(9, 2, prompt_cache_hit_tokens=4), content="ok"),
        {"usage": Usage(9, 2, 4)},
    ),
    "blank-function-call": Example(
        CHAT,
        ASKED,
        chat("", content="", function_call={"name": "", "arguments": ""}, tool_calls=[CALL]),
        {"tool_calls": CALLED},
    ),
    "compaction-iterations": Example(
        MESSAGES, ASKED, encode(COMPACTED), {"text": "ok", "usage": Usage(60200, 510)}
    ),
    "local-shell": Example(
        RESPONSES, INPUT, responded(SHELL), {"tool_calls": [("t", "local_shell", SHELL["action"])]}
    ),
    "responses-refusal": Example(
        RESPONSES, INPUT, responded(said("refusal", refusal="No.")), {"text": "No."}
    ),
    "partial-arguments": Example(
        f"{VERTEX}?alt=sse",
        CONTENTS,
        sse(
            candidate({"functionCall": {"name": "f", "willContinue": True}}),
            argument("Os", willContinue=True),
            argument("lo"),
            candidate({"functionCall": {}}, finishReason="STOP"),
        ),
        {"tool_calls": [(None, "f", {"city": "Oslo"})]},
    ),
    "ollama": Example(
        "/api/chat",
        ASKED,
        lines(
            {"model": "m", "message": {"role": "assistant", "content": "o", "thinking": "hm"}, "done": False},
            {
                "message": {
                    "role": "assistant",
                    "content": "k",
                    "tool_calls": [CALL | {"function": {"name": "f", "arguments": {"k": 1}}}],
                }
            },
            OLLAMA_END | {"message": {"role": "assistant", "content": ""}},
        ),
        {"api": "ollama", "text": "ok", "reasoning": "hm", "tool_calls": CALLED, "usage": Usage(9, 2)},
    ),
    "ollama-fails": Example(
        "/api/chat",
        ASKED,
        lines({"model": "m", "message": {"role": "assistant", "content": "o"}}, {"error": "out of memory"}),
        {"status": "error", "text": "o"},
    ),
    "embeddings": Example(
        "/v1/embeddings",
        INPUT,
        encode(
            {"data": [{"embedding": [0.5]}], "model": "m-1", "usage": {"prompt_tokens": 3, "total_tokens": 3}}
        ),
        {"operation": "embeddings", "response_model": "m-1", "usage": Usage(3)},
    ),
    "ollama-embeddings": Example(
        "/api/embed", INPUT, encode({"embeddings": [[0.5]], "prompt_eval_count": 3}), {"usage": Usage(3)}
    ),
}
EXAMPLES = RELAYED | {
    "enums-as-numbers": Example(
        f"{VERTEX}?%24alt=json%3Benum-encoding%3Dint",
        CONTENTS,
        encode([candidate({"text": "ok"}, finishReason=1)]),
        {"text": "ok", "finish_reason": "STOP"},
    ),
    "responses-compact": Example(
        f"{RESPONSES}/compact",
        INPUT,
        encode(
            {
                "id": "r",
                "output": [{"type": "compaction"}],
                "usage": {"input_tokens": 50000, "output_tokens": 400},
            }
        ),
        {"usage": Usage(50000, 400)},
    ),
    "interactions": Example(
        "/v1beta/interactions",
        INPUT,
        encode(
            INTERACTION | {"steps": [{"type": "model_output", "content": [{"type": "text", "text": "ok"}]}]}
        ),
        {"api": "gemini-interactions", "text": "ok", "usage": Usage(4, 21, reasoning_tokens=20)},
    ),
    "interactions-streamed": Example(
        "/v1beta/interactions",
        INPUT,
        sse(
            {
                "event_type": "step.start",
                "index": 0,
                "step": {"type": "function_call", "id": "t", "name": "f"},
            },
            {
                "event_type": "step.delta",
                "index": 0,
                "delta": {"type": "arguments_delta", "arguments": '{"k":1}'},
            },
            {"event_type": "interaction.completed", "interaction": INTERACTION},
        ),
        {"tool_calls": CALLED},
    ),
    "converse-stream": Example(
        "/model/us.maker.m-v1%3A0/converse-stream",
        BLOCKS,
        amazon(
            ("messageStart", {"role": "assistant"}),
            block(0, text="ok"),
            ("messageStop", {"stopReason": "end_turn"}),
            ("metadata", {"usage": {"inputTokens": 9, "outputTokens": 2, "cacheReadInputTokens": 100}}),
        ),
        {"model": "us.maker.m-v1:0", "text": "ok", "usage": Usage(109, 2, 100)},
    ),
    "converse-throttled": Example(
        "/model/m/converse-stream",
        BLOCKS,
        amazon(block(0, text="o"), ("throttlingException", {"message": "Slow down"})),
        {"status": "error", "text": "o", "reason": "Slow down"},
    ),
    "invoke-llama": Example(
        "/model/meta.m/invoke-with-response-stream",
        {"prompt": "hi"},
        invoked({"generation": "o"}, {"generation": "k", "stop_reason": "stop"} | METRICS),
        {"operation": "text_completion", "text": "ok", "usage": Usage(9, 2)},
    ),
    "invoke-titan-embeddings": Example(
        "/model/amazon.titan-embed-text-v2:0/invoke",
        {"inputText": "hi"},
        encode({"embedding": [0.5], "inputTextTokenCount": 3}),
        {"operation": "embeddings", "usage": Usage(3)},
    ),
    "ollama-generate": Example(
        "/api/generate",
        {"model": "m", "prompt": "hi"},
        lines({"response": "ok"}, OLLAMA_END),
        {"operation": "text_completion", "text": "ok"},
    ),
    "cohere": Example(
        "/v2/chat",
        ASKED,
        sse(
            cohere("content-delta", content={"text": "ok"}),
            cohere("tool-call-start", tool_calls=CALL | {"function": {"name": "f", "arguments": ""}}),
            cohere("tool-call-delta", tool_calls={"function": {"arguments": '{"k":1}'}}),
            {"type": "message-end", "delta": {"finish_reason": "TOOL_CALL", "usage": BILLED}},
        ),
        {"api": "cohere-chat", "text": "ok", "tool_calls": CALLED, "usage": Usage(9, 2)},
    ),
    "cohere-1": Example(
        "/v1/chat",
        {"model": "m", "message": "hi"},
        encode({"text": "ok", "finish_reason": "COMPLETE", "meta": BILLED}),
        {"text": "ok", "usage": Usage(9, 2)},
    ),
    "legacy-completion": Example(
        "/v1/completions",
        {"model": "m", "prompt": "hi"},
        encode({"choices": [{"index": 0, "text": "ok", "finish_reason": "length"}], "usage": counts(9, 2)}),
        {"operation": "text_completion", "text": "ok", "usage": Usage(9, 2)},
    ),
    "gemini-embeddings": Example(
        "/v1beta/models/e:embedContent",
        {"content": {"parts": [{"text": "hi"}]}},
        encode({"embedding": {"values": [0.5]}}),
        {"model": "e", "operation": "embeddings"},
    ),
}

REALTIME = [
    ("inbound", {"type": "session.created", "session": {"model": "m", "instructions": "s"}}),
    ("outbound", {"type": "conversation.item.create", "item": {"role": "user", "content": [{"text": "hi"}]}}),
    ("outbound", {"type": "response.create"}),
    ("inbound", {"type": "response.created", "response": {"id": "r"}}),
    ("inbound", {"type": "response.output_audio_transcript.delta", "response_id": "r", "delta": "ok"}),
    (
        "inbound",
        {
            "type": "response.done",
            "response": {
                "id": "r",
                "status": "completed",
                "output": [said("output_audio", transcript="ok")],
                "usage": {"input_tokens": 9, "output_tokens": 2, "input_token_details": {"cached_tokens": 4}},
            },
        },
    ),
]


def by_value(tool_calls):
    return [(call.id, call.name, json.loads(call.arguments)) for call in tool_calls]
