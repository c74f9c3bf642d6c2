"""The readers on what tracers that we do not ship really sent, cut as in test_libraries.py."""

import msgspec
import pytest
from msgspec.structs import replace

from tests.tracers.sampled import changed, exported, load, subject_of, wrong_fields
from tracerig.conventions import read_calls
from tracerig.model.conversation import Text
from tracerig.model.ledger import Ledger
from tracerig.suite.draw import draw
from tracerig.suite.unread import unread_form, unread_pieces

KIND = {"span kind"}
CHAT, RESPONSES = "laminar/sdk-tool-loop-openai-chat", "laminar/sdk-parts-openai-responses"
GEMINI, IMAGE = "laminar/sdk-tool-loop-google", "laminar/sdk-image-google"
BODIES, OWN_OPERATION = "langsmith/sdk-tool-loop-openai-chat", "langtrace/sdk-whole-openai-responses"
DROPPED, TOOL_SPANS = "agentops/sdk-long-history-google", "agentops/sdk-parallel-tools-openai-chat"
FLAT, WRAPPED = "traceai/sdk-parallel-tools-openai-chat", "langwatch/sdk-parts-openai-chat"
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
    BODIES: (set(), KIND),
    "langsmith/sdk-parts-openai-responses": (set(), KIND),
    "langsmith/sdk-parts-google": (set(), KIND),
    "langsmith/sdk-stream-anthropic": (set(), KIND),
    OWN_OPERATION: (set(), {"operation"}),
    # Its finish reasons are a string, and no list.
    "langtrace/sdk-whole-google": (set(), {"attributes"}),
    # An earlier tool call is an empty list item, and a stream's arguments are its text.
    "langtrace/sdk-parallel-tools-openai-chat": (
        {"text", "tool calls", None},
        {"text", "tool calls", "attributes"},
    ),
    "agentops/sdk-whole-anthropic": (set(), set()),
    DROPPED: ({"model", "messages"}, {"model", "messages"}),
    "genai-otel/sdk-whole-openai-chat": (set(), KIND),
    # It has the served model for the requested one, and no span for a stream.
    FLAT: ({"model", "lost call"}, KIND | {"model", "lost call", "count"}),
    # These two were renamed by their files. The first has the requested model only in the request's body.
    "judgeval/sdk-whole-anthropic": (set(), KIND),
    # It puts `openai/` before the model.
    WRAPPED: ({"model"}, KIND | {"model"}),
    TOOL_SPANS: ({"tool calls"}, {"tool calls"}),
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
        (FLAT, "Oslo", "Rome", {"tool calls", "earlier tool calls", "messages"}),
        (WRAPPED, "Be brief", "Be long", {"messages"}),
        ("judgeval/sdk-whole-anthropic", "msg_", "other_", {"response id"}),
        (BODIES, "Oslo", "Rome", {"tool calls", "earlier tool calls", "messages"}),
        ("langsmith/sdk-parts-openai-responses", "Be brief", "Be long", {"messages"}),
        ("langsmith/sdk-parts-google", "Be brief", "Be long", {"messages"}),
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


@pytest.mark.parametrize(("operation", "calls"), [("ask", 1), ("invoke_agent", 0), ("execute_tool", 0)])
def test_an_operation_may_have_any_name_but_that_of_something_else(operation, calls):
    (span,), _ = exported(load(OWN_OPERATION))
    renamed = replace(span, attributes=span.attributes | {"gen_ai.operation.name": operation})
    assert len(read_calls([renamed])) == calls


def test_an_agents_span_with_no_operation_is_not_a_call_around_one():
    inner = exported(load(CHAT))[0][0]
    agent = replace(inner, id="trace/agent", start_ns=inner.start_ns - 1, end_ns=inner.end_ns + 1)
    assert [each.span.id for each in read_calls([agent, replace(inner, parent=agent.id)])] == [inner.id]


def test_a_span_that_only_its_log_records_show_to_be_a_call():
    # Its sampler loses all the attributes that a span begins with.
    assert wrong_fields(load("edot/sdk-bad-request-openai-chat"), outcomes=("error",)) == (
        {"model"},
        {"model"},
    )


@pytest.mark.parametrize(("dropped", "unread"), [(0, True), (1, False)])
def test_a_reply_that_a_span_may_have_dropped_is_not_called_unread(dropped, unread):
    """A stand-in: a real span with its reply moved."""
    sample = changed(load(RESPONSES), "gen_ai.output.messages", "own.reply")
    sample = changed(sample, "gen_ai.completion", "own.completion")
    sample = changed(sample, '"kind": 3', f'"kind": 3, "droppedAttributesCount": {dropped}')
    assert bool(unread_form(subject_of(sample), draw(1, "any", "any"))) == unread


def test_a_shape_that_is_not_known_under_a_free_name_is_not_called_lost():
    said = unread_form(subject_of(changed(load(WRAPPED), '\\"value\\"', '\\"held\\"')), draw(1, "any", "any"))
    assert "The prompt is in: gen_ai.prompt.\nThe reply is in: gen_ai.completion." in said


def test_an_event_is_named_with_the_attribute_that_has_the_prompt():
    sample = changed(load(OWN_OPERATION), '"gen_ai.prompt"', '"question"')
    said = unread_form(subject_of(sample), draw(1, "any", "any"))
    assert "The prompt is in: question of the event gen_ai.content.prompt." in said


@pytest.mark.parametrize(
    "text",
    ['{"message": "hi"}', '{"content": "hi"}', '{"output": "hi"}', '{"city": null}', '{"parts": [1]}', "[1]"],
)
def test_a_reply_whose_text_is_json_stays_text(text):
    (span,), _ = exported(load("judgeval/sdk-whole-anthropic"))
    (call,) = read_calls([replace(span, attributes=span.attributes | {"gen_ai.completion": text})])
    assert call.answer == (Text(text),)


def test_an_empty_body_is_no_reply():
    assert wrong_fields(load("langsmith/sdk-bad-request-openai-chat"), outcomes=("error",)) == (set(), KIND)


@pytest.mark.parametrize(
    ("name", "said"),
    [
        (TOOL_SPANS, ["a tool call that the calls lack is in tool.call.id"]),
        (DROPPED, ["a span says that it dropped attributes"]),
        (GEMINI, []),
        (BODIES, []),
    ],
)
def test_a_note_says_where_a_missing_piece_went(name, said):
    notes = unread_pieces(subject_of(load(name)), draw(1, "any", "any"))
    assert all(note.startswith(opening) for note, opening in zip(notes, said, strict=True))
