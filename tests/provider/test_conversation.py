"""One conversation, as each API spells it, has one neutral form."""

import base64
import hashlib

import pytest

from tracerig.model.conversation import Media, Reasoning, Text, ToolResult, ToolUse
from tracerig.provider.apis import dialect_for

IMAGE = b"\x89PNG\xfb\xff\xfe"
ENCODED = base64.b64encode(IMAGE).decode()
URL = f"data:image/png;base64,{ENCODED}"
ARGUMENTS, RESULT = '{"city":"Oslo"}', '{"sky":"clear"}'


def text(words, kind="text"):
    return {"type": kind, "text": words}


CHAT = [
    {"role": "system", "content": "Be brief."},
    {"role": "user", "content": [text("a"), text("b"), {"type": "image_url", "image_url": {"url": URL}}]},
    {
        "role": "assistant",
        "content": None,
        "reasoning_content": "hm",
        "tool_calls": [{"id": "c", "type": "function", "function": {"name": "f", "arguments": ARGUMENTS}}],
    },
    {"role": "tool", "tool_call_id": "c", "content": RESULT},
]
RESPONSES = [
    {
        "role": "user",
        "content": [
            text("a", "input_text"),
            text("b", "input_text"),
            {"type": "input_image", "image_url": URL},
        ],
    },
    {"type": "reasoning", "summary": [text("hm", "summary_text")]},
    {"type": "function_call", "call_id": "c", "name": "f", "arguments": ARGUMENTS},
    {"type": "function_call_output", "call_id": "c", "output": RESULT},
]
SOURCE = {"type": "base64", "media_type": "image/png", "data": ENCODED}
USE = {"type": "tool_use", "id": "c", "name": "f", "input": {"city": "Oslo"}}
MESSAGES = [
    {"role": "user", "content": [text("a"), text("b"), {"type": "image", "source": SOURCE}]},
    {"role": "assistant", "content": [{"type": "thinking", "thinking": "hm"}, USE]},
    {"role": "user", "content": [{"type": "tool_result", "tool_use_id": "c", "content": [text(RESULT)]}]},
]
BLOB = {"mime_type": "image/png", "data": base64.urlsafe_b64encode(IMAGE).decode().rstrip("=")}
CALL = {"functionCall": {"id": "c", "name": "f", "args": {"city": "Oslo"}}}
CONTENTS = [
    {"role": "user", "parts": [{"text": "a"}, {"text": "b"}, {"inlineData": BLOB}]},
    {"role": "model", "parts": [{"text": "hm", "thought": True}, CALL]},
    {"role": "user", "parts": [{"functionResponse": {"id": "c", "name": "f", "response": {"sky": "clear"}}}]},
]


@pytest.mark.parametrize(
    ("path", "body", "result_role"),
    [
        ("/chat/completions", {"messages": CHAT}, "tool"),
        ("/responses", {"instructions": "Be brief.", "input": RESPONSES}, "tool"),
        ("/messages", {"system": [text("Be brief.")], "messages": MESSAGES}, "user"),
        (
            "/models/m:generateContent",
            {"systemInstruction": {"parts": [{"text": "Be brief."}]}, "contents": CONTENTS},
            "user",
        ),
    ],
)
def test_every_part_is_kept_with_its_role(path, body, result_role):
    conversation = dialect_for(path).read({"model": "m"} | body, path).conversation
    assert [(turn.role, part) for turn in conversation for part in turn.parts] == [
        ("system", Text("Be brief.")),
        ("user", Text("a")),
        ("user", Text("b")),
        ("user", Media("image/png", hashlib.sha256(IMAGE).hexdigest())),
        ("assistant", Reasoning("hm")),
        ("assistant", ToolUse("f", ARGUMENTS, "c")),
        (result_role, ToolResult(RESULT, "c")),
    ]
