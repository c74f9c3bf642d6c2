"""Each vendor's lines as events, and its error texts as categories."""

import json

import pytest
from hypothesis import given
from hypothesis import strategies as st

from tracerig.agents import stream
from tracerig.agents.categories import CATEGORIES, categorise
from tracerig.agents.stream import Events, Lines
from tracerig.agents.vendors import Endpoint, Event, find_vendor, vendor_names
from tracerig.toolchains import recipes


def read(vendor, *records):
    parser = Events(find_vendor(vendor))
    lines = (record if isinstance(record, bytes) else json.dumps(record).encode() for record in records)
    return [*(event for line in lines for event in parser.feed(line)), *parser.flush()]


def blocks(role, **block):
    return {"type": role, "message": {"content": [block]}}


def part(kind, **fields):
    return {"type": kind, "sessionID": "s", "part": fields}


COMMAND = {"id": "t", "type": "command_execution", "command": "ls"}
# A turn in which a tool fails and the model then says "done".
TURNS = {
    "claude": [
        {"type": "system", "subtype": "init", "session_id": "s"},
        {"type": "rate_limit_event", "rate_limit_info": {"status": "allowed"}},
        blocks("assistant", type="tool_use", id="t", name="Bash", input={"command": "ls"}),
        blocks("user", type="tool_result", tool_use_id="t", content=[{"text": "no"}], is_error=True),
        blocks("assistant", type="text", text="done"),
        {"type": "result", "subtype": "success", "is_error": False, "num_turns": 2},
    ],
    "codex": [
        {"type": "thread.started", "thread_id": "s"},
        {"type": "turn.started"},
        {"type": "item.started", "item": COMMAND},
        {"type": "item.completed", "item": COMMAND | {"aggregated_output": "no", "status": "failed"}},
        {"type": "item.completed", "item": {"type": "agent_message", "text": "done"}},
        {"type": "turn.completed"},
    ],
    "gemini": [
        {"type": "init", "session_id": "s"},
        {"type": "message", "role": "user", "content": "the prompt"},
        {"type": "tool_use", "tool_id": "t", "tool_name": "shell", "parameters": {"command": "ls"}},
        {"type": "tool_result", "tool_id": "t", "status": "error", "output": "no"},
        {"type": "message", "role": "assistant", "content": "do"},
        {"type": "message", "role": "assistant", "content": "ne"},
        {"type": "result", "status": "success"},
    ],
    "kimi": [
        {"role": "assistant", "tool_calls": [{"id": "t", "function": {"name": "Bash", "arguments": "ls"}}]},
        {"role": "tool", "tool_call_id": "t", "content": "no\nCommand failed with exit code: 1."},
        {"role": "assistant", "content": "done"},
        {"role": "meta", "type": "session.resume_hint", "session_id": "s"},
    ],
    "opencode": [
        part("step_start"),
        part("tool_use", tool="bash", callID="t", state={"status": "error", "input": "ls", "error": "no"}),
        part("step_finish", reason="tool-calls"),
        part("step_start"),
        part("text", text="done"),
        part("step_finish", reason="stop"),
    ],
}
RATE_LIMITS = {
    "claude": {"type": "result", "subtype": "success", "is_error": True, "api_error_status": 429},
    "codex": {"type": "turn.failed", "error": {"message": "last status: 429"}},
    "gemini": {"type": "result", "status": "error", "error": {"message": "Too Many Requests"}},
    "kimi": {"role": "meta", "type": "turn.step.retrying", "status_code": 429},
    "opencode": {"type": "error", "error": {"name": "APIError", "data": {"statusCode": 429}}},
}


@pytest.mark.parametrize("vendor", vendor_names())
def test_every_vendor_tells_the_same_story(vendor):
    events = read(vendor, *TURNS[vendor])
    (session,) = (event for event in events if event.kind == "session")
    call, result, text, end = (each for each in events if not each.kind.startswith(("turn_", "session")))
    assert (session.id, text, end) == ("s", Event("text", "done"), Event("end"))
    assert (call.kind, call.id, "ls" in call.text) == ("tool_call", "t", True)
    assert (result.kind, result.id, result.text[:2], result.ok) == ("tool_result", "t", "no", False)
    assert {each.kind for each in events} & {"turn_start", "turn_end"} == find_vendor(vendor).reports


@pytest.mark.parametrize("vendor", vendor_names())
def test_a_rate_limit_is_never_a_successful_end(vendor):
    first, *rest = read(vendor, RATE_LIMITS[vendor])
    assert first.kind == "rate_limit"
    assert rest in ([], [Event("end", ok=False)])


@pytest.mark.parametrize("vendor", vendor_names())
def test_a_vendor_has_a_recipe_and_keeps_its_key_out_of_files_and_arguments(vendor, tmp_path):
    offline = find_vendor(vendor).offline(Endpoint("https://127.0.0.1:1", "sk-dummy", tmp_path))
    assert vendor in recipes()
    assert "sk-dummy" in offline.env.values()
    assert "sk-dummy" not in repr((offline.files, offline.args))


@pytest.mark.parametrize(
    "line",
    [
        b"Update available",
        b'{"type": "assistant", "mess',
        b'{"type": "system", "subtype": "init"}',
        b'{"type": "system", "subtype": "init", "session_id": 7}',
        b"[1]",
        b'"\xff"',
        pytest.param(b"[" * 100_000, id="deep"),
    ],
)
def test_an_unreadable_line_is_a_gap(line):
    assert [event.kind for event in read("claude", line)] == ["gap"]


def test_a_blank_line_or_a_new_type_of_event_is_no_gap():
    assert read("claude", b"\r", {"type": "something_new"}) == []


def test_a_character_split_between_two_deltas_is_joined_and_half_of_one_is_replaced():
    deltas = [{"type": "message", "role": "assistant", "content": half} for half in "\ud83e\udd80\ud83e"]
    assert read("gemini", *deltas) == [Event("text", "🦀\ufffd")]


@given(st.lists(st.text("a\n\r\x85\u2028", min_size=1).map(str.encode)))
def test_lines_end_at_lf_however_they_are_read(pieces):
    lines, whole = Lines(), b"".join(pieces)
    expected = whole.removesuffix(b"\n").split(b"\n") if whole else []
    assert [line for piece in (*pieces, b"") for line in lines.feed(piece)] == expected


def test_an_endless_line_is_not_kept_for_ever(monkeypatch):
    monkeypatch.setattr(stream, "MAX_LINE_BYTES", 4)
    lines = Lines()
    assert [list(lines.feed(b"abc")) for _ in range(2)] == [[], [b"abcabc"]]


SAYINGS = {
    "Invalid API key · Please run /login": ("authentication", "login"),
    "unexpected status 401": ("authentication",),
    "Invalid session identifier": ("invalid-session",),
    "No conversation found with session ID: 1": ("session-not-found", "conversation"),
    "\x1b[1mError: \x1b[0mSession not found": ("session-not-found", "not-found"),
    "thread/resume failed: no rollout found for thread id 1": ("session-not-found", "resume"),
    "The model does not exist": ("does-not-exist",),
    "thread 1 already has an active writer": ("in-use",),
    "Your token has expired": ("expired",),
    "connect ECONNREFUSED 127.0.0.1:1": ("network",),
    "You appear to be offline": ("offline",),
    "503 Service Unavailable": ("unavailable",),
    "provider.overloaded: 529": ("overloaded",),
    "Too Many Requests. Wait, or switch to another /auth method": ("rate-limit",),
    "Incomplete response returned, reason: max_output_tokens": ("output-limit",),
    "Incomplete response returned, reason: content_filter": ("content-filter",),
    "not running in a trusted directory": ("permission",),
    "This model is not supported": ("unsupported",),
    "Unknown arguments: x\nOptions:\n  --resume  Resume a session\n  --yolo  Needs no permission": (
        "unknown-option",
    ),
    "failed at https://127.0.0.1:429/login, id 401\n    at rateLimit (/opt/network.js:503)": (
        "unclassified",
    ),
    "": ("unclassified",),
}


@pytest.mark.parametrize(("said", "categories"), SAYINGS.items())
def test_categories(said, categories):
    assert categorise([said]) == categories


def test_every_category_has_an_example():
    assert {name for names in SAYINGS.values() for name in names} == set(CATEGORIES)
