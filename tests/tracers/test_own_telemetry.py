"""The readers for the CLIs' own telemetry, the AI SDK's and LiteLLM's, on what those really sent.

Each sample is one run's ledger and export. On both sides a long text, such as a vendor's system prompt, is
replaced by its hash. Bytes, schemas, and spans, records and attributes that no reader looks at are left out.
"""

import msgspec
import pytest

from tests.tracers.sampled import changed, exported, load, wrong_fields
from tracerig.conventions import read_calls
from tracerig.model.ledger import Ledger

CLAUDE, CODEX = "claude-code-otel/claude-code", "codex-otel/codex-rustls"
GEMINI, VERCEL = "gemini-otel/gemini-cli", "vercel-ai/sdk-tool-loop"
GATEWAY_OPENAI, GATEWAY_ANTHROPIC = "litellm/openai-python", "litellm/sdk-tool-loop-anthropic"
GEMINI_FAULTS = {"server", "server port", "earlier tool calls"}
# The fields that each really has wrong, at `llm` and at `otel`. None is a finding about no one field.
FAULTS = {
    CLAUDE: (set(), {"span kind"}),
    CODEX: ({"messages", None}, {None}),
    GEMINI: ({*GEMINI_FAULTS, None}, {*GEMINI_FAULTS, "attributes"}),
    VERCEL: (set(), set()),
    GATEWAY_OPENAI: (set(), set()),
    GATEWAY_ANTHROPIC: ({"served model"}, {"served model"}),
}


@pytest.mark.parametrize("name", FAULTS)
def test_only_the_tracers_own_faults_are_found(name):
    assert wrong_fields(load(name)) == FAULTS[name]


@pytest.mark.parametrize("name", FAULTS)
def test_another_reply_in_the_export_is_found(name):
    sample = load(name)
    word = msgspec.convert(sample["ledger"], Ledger).calls[-1].reply.text[:3]
    assert "text" in wrong_fields(changed(sample, word, word.upper()))[0]


@pytest.mark.parametrize("name", [CLAUDE, GEMINI, VERCEL, GATEWAY_OPENAI, GATEWAY_ANTHROPIC])
def test_another_prompt_in_the_export_is_found(name):
    sample = load(name)
    assert "messages" in wrong_fields(changed(sample, sample["marker"], "another"))[0]


def test_only_a_deferred_tool_may_be_left_out_of_those_on_offer():
    sample = load(CLAUDE)
    for exchange in (
        each for connection in sample["ledger"]["connections"] for each in connection["exchanges"]
    ):
        for tool in (each for call in exchange["calls"] for each in call["body"]["tools"]):
            tool.pop("defer_loading", None)
    assert "offered tools" in wrong_fields(sample)[1]


@pytest.mark.parametrize("name", [CLAUDE, CODEX, GEMINI])
def test_records_find_their_calls_in_any_order(name):
    spans, records = exported(load(name))
    assert read_calls(spans, records[::-1]) == read_calls(spans, records)


def test_a_call_of_claude_codes_that_got_no_reply_keeps_its_request():
    spans, records = exported(load(CLAUDE))
    unanswered = read_calls(spans, [each for each in records if each.name != "api_response_body"])
    assert [each.answer for each in unanswered] == [None, None]
    assert [each.conversation for each in unanswered] == [
        each.conversation for each in read_calls(spans, records)
    ]


def test_a_body_that_claude_code_cut_short_is_named():
    spans, records = exported(load(CLAUDE))
    for record in (each for each in records if each.name == "api_request_body"):
        record.attributes["body"] = record.attributes["body"][:100]
    call = read_calls(spans, records)[0]
    assert call.conversation is None
    assert call.problems[0].startswith("`api_request_body` cannot be read")
