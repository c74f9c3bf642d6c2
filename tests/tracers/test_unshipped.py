"""The readers on what tracers that we do not ship really sent, cut as in test_libraries.py."""

import msgspec
import pytest
from msgspec.structs import replace

from tests.tracers.sampled import changed, exported, load, wrong_fields
from tracerig.conventions import read_calls
from tracerig.model.ledger import Ledger

KIND = {"span kind"}
CHAT, RESPONSES = "laminar/sdk-tool-loop-openai-chat", "laminar/sdk-parts-openai-responses"
GEMINI, IMAGE = "laminar/sdk-tool-loop-google", "laminar/sdk-image-google"
# The fields that each really has wrong, at `llm` and at `otel`.
FAULTS = {
    CHAT: (set(), KIND),
    RESPONSES: (set(), set()),
    "laminar/sdk-stream-helper-anthropic": (set(), KIND),
    IMAGE: (set(), KIND),
    # The total of a stream counts its output twice.
    GEMINI: (set(), KIND | {"total tokens"}),
    # A stream's thoughts run into its text, and their tokens are left out.
    "laminar/sdk-reasoning-google": (
        {"text", "reasoning", "output tokens"},
        KIND | {"text", "output tokens", "total tokens"},
    ),
}


@pytest.mark.parametrize("name", FAULTS)
def test_only_the_tracers_own_faults_are_found(name):
    assert wrong_fields(load(name)) == FAULTS[name]


@pytest.mark.parametrize("name", [name for name, (found, _) in FAULTS.items() if not found])
def test_another_prompt_reply_or_model_is_found(name):
    sample = load(name)
    call = msgspec.convert(sample["ledger"], Ledger).calls[-1]
    word = call.reply.text[:8]
    for field, old, new in (
        ("messages", sample["marker"], "another"),
        ("text", word, word.upper()),
        ("model", call.model, "another"),
    ):
        assert all(field in found for found in wrong_fields(changed(sample, old, new))), field


@pytest.mark.parametrize(
    ("name", "old", "new", "fields"),
    [
        (CHAT, "Oslo", "Rome", {"tool calls", "earlier tool calls", "messages"}),
        (GEMINI, "Oslo", "Rome", {"tool calls", "earlier tool calls", "messages"}),
        (CHAT, '\\"stop\\"', '\\"length\\"', {"finish reason"}),
        (GEMINI, "STOP", "MAX_TOKENS", {"finish reason"}),
        (IMAGE, "iVBOR", "iVBOS", {"media"}),
        # Only the numbered attributes have these instructions.
        (RESPONSES, "Be brief", "Be long", {"messages"}),
    ],
)
def test_the_parts_of_each_apis_shape_are_compared(name, old, new, fields):
    assert fields <= wrong_fields(changed(load(name), old, new))[0]


def test_a_span_that_is_no_clients_is_left_out_only_beside_one():
    """Laminar's kind depends on the API, so a program that uses two has both."""
    inner, _ = exported(load(CHAT))
    (client,), _ = exported(load(RESPONSES))
    assert len(read_calls([*inner, client])) == len(inner) + 1
    around = replace(inner[0], start_ns=client.start_ns - 1, end_ns=client.end_ns + 1)
    assert [each.span for each in read_calls([around, client])] == [client]
