"""The readers for the Python libraries' conventions, on what those really sent.

The samples are without the ledger's bytes, events for single chunks, and attributes that no reader looks at.
"""

import copy
from types import SimpleNamespace

import msgspec
import pytest

from tests.tracers.sampled import changed, exported, load, wrong_fields
from tracerig.conventions import read_calls
from tracerig.model.ledger import Ledger
from tracerig.model.result import Check, Finding, RunResult
from tracerig.suite.known import faults
from tracerig.tracers.genai import from_spans

OPENINFERENCE, ONE_MODEL = "openinference/sdk-tool-loop-anthropic", "openinference/sdk-stream-google"
LANGFUSE, IMAGE = "langfuse/sdk-tool-loop-openai-responses", "langfuse/sdk-image-openai-chat"
LOGFIRE = "logfire/sdk-async-anthropic"
NUMBERED, EVENTS = "openllmetry/0.52.1-sdk-tool-loop-openai-chat", "openai-v2/2.3b0-sdk-tool-loop-openai-chat"
RIGHT = [
    OPENINFERENCE,
    ONE_MODEL,
    "openinference/sdk-stream-openai-responses",
    LANGFUSE,
    IMAGE,
    LOGFIRE,
    NUMBERED,
]
NOTHING = (set(), set())


def spans_of(sample):
    groups = sample["otlp"]["resourceSpans"]
    return [span for group in groups for scoped in group["scopeSpans"] for span in scoped["spans"]]


@pytest.mark.parametrize("name", RIGHT)
def test_a_true_export_passes(name):
    assert wrong_fields(load(name)) == NOTHING


@pytest.mark.parametrize("name", RIGHT)
def test_another_prompt_reply_count_or_model_is_found(name):
    sample = load(name)
    call = msgspec.convert(sample["ledger"], Ledger).calls[-1]
    word, count = call.reply.text[:8], call.reply.usage.input_tokens
    # Langfuse's counts are inside JSON.
    before = ": " if name.startswith("langfuse") else '"'
    for field, old, new in (
        ("messages", sample["marker"], "another"),
        ("text", word, word.upper()),
        ("input tokens", f"{before}{count}", f"{before}{count + 1}"),
        ("model", call.model, "another"),
    ):
        assert all(field in found for found in wrong_fields(changed(sample, old, new))), field


@pytest.mark.parametrize("name", [OPENINFERENCE, LANGFUSE, NUMBERED, EVENTS])
def test_other_arguments_of_a_tool_are_found(name):
    found, _ = wrong_fields(changed(load(name), "Oslo", "Rome"))
    assert {"tool calls", "earlier tool calls"} <= found


def test_an_image_is_compared_by_its_bytes():
    assert wrong_fields(changed(load(IMAGE), "base64,iVBOR", "base64,iVBOS")) == ({"media"}, {"media"})


def test_the_served_model_stands_for_the_asked_one_only_where_there_is_one_place():
    for name, found in (LANGFUSE, set()), (ONE_MODEL, set()), (NUMBERED, {"model"}):
        sample = load(name)
        call = msgspec.convert(sample["ledger"], Ledger).calls[0]
        if found:
            sample = changed(sample, f'"{call.model}"', f'"{call.response_model}"')
        assert {each.model for each in read_calls(*exported(sample))} == {call.response_model}
        assert wrong_fields(sample) == (found, found)


def test_a_cut_stream_is_judged_by_the_status_that_the_tracer_gave():
    def found(tracer):
        return wrong_fields(load(f"{tracer}/sdk-cut-stream-openai-chat"), outcomes=("incomplete",))

    # Logfire has the error on its second span only, and Langfuse has it nowhere.
    assert found("logfire") == NOTHING
    assert found("langfuse") == ({"outcome"}, {"outcome"})


def test_logfires_two_spans_are_one_call_in_any_order():
    spans, _ = exported(load(LOGFIRE))
    calls = read_calls(spans[::-1])
    assert sorted(len(each.also) for each in calls) == [0, 0, 1, 1]
    by_id = {span.id: span for span in spans}
    for call in (each for each in calls if each.also):
        first, second = by_id[call.span.id], by_id[call.also[0]]
        assert first.attributes["gen_ai.input.messages"] == second.attributes["gen_ai.input.messages"]
        assert (call.span.start_ns, call.span.end_ns) == (first.start_ns, second.end_ns)


def test_a_stream_that_lacks_logfires_second_span_has_no_reply():
    spans, _ = exported(load(LOGFIRE))
    calls = read_calls([each for each in spans if each.attributes.get("logfire.span_type") != "log"])
    assert sorted(each.answer is None for each in calls) == [False, False, True, True]


def test_the_spans_of_anthropics_sdk_are_neither_extra_calls_nor_the_tracers():
    beside = load(LOGFIRE)
    assert sum(each.scope == "com.anthropic.sdk.python" for each in exported(beside)[0]) == 4
    assert all("extra call" in each for each in wrong_fields(changed(beside, "com.anthropic.sdk", "other")))
    # This release fails to load its instrumentations, which leaves the SDK's spans alone.
    alone = load("openllmetry/0.47.3-sdk-tool-loop-anthropic")
    assert len(spans_of(alone)) == 5
    assert wrong_fields(alone) == ({"lost call"}, {None})


def test_a_tool_call_that_is_numbered_and_among_the_parts_counts_once():
    # This release loses the two streams.
    found = wrong_fields(load("openllmetry/0.52.1-sdk-tool-loop-anthropic"))
    assert found == ({"lost call"}, {"lost call", "count"})


def test_several_results_in_one_message_are_compared_by_value():
    # Its JSON has other spacing and escapes than the request's. What is left is this release's own.
    sample = load("openllmetry/sdk-parallel-tools-google")
    assert wrong_fields(sample)[0] == {"served model", "text", "tool calls"}
    assert "messages" in wrong_fields(changed(sample, "over Oslo", "over Rome"))[0]


def test_reasoning_is_read_under_anthropics_word():
    sample = load("logfire/sdk-reasoning-anthropic")
    assert wrong_fields(sample) == NOTHING
    assert wrong_fields(changed(sample, "thinking", "other"))[0] == {"reasoning"}


def test_a_retry_in_one_span_is_not_miscounted_beside_another_fault():
    assert wrong_fields(load("mlflow/sdk-retry-openai-chat")) == ({"model"}, {"model"})


def test_an_event_for_each_message_is_read_from_log_records():
    # This release drops the text of an earlier reply that also called a tool.
    sample = load(EVENTS)
    assert wrong_fields(sample) == ({"messages"}, {"messages"})
    calls = zip(read_calls(*exported(sample)), msgspec.convert(sample["ledger"], Ledger).calls, strict=True)
    for seen, sent in calls:
        assert [turn.role for turn in seen.conversation] == [turn.role for turn in sent.conversation]
        assert seen.conversation[-1] == sent.conversation[-1]


def test_the_same_events_are_read_from_their_span():
    """A stand-in: the real log records, each made an event with its body in an attribute."""
    sample = load(EVENTS)
    moved = copy.deepcopy(sample)
    spans = {span["spanId"]: span for span in spans_of(moved)}
    for record in exported(sample)[1]:
        body = {
            "key": "gen_ai.event.content",
            "value": {"stringValue": msgspec.json.encode(record.body).decode()},
        }
        events = spans[record.span.partition("/")[2]].setdefault("events", [])
        events.append({"name": record.name, "attributes": [body]})
    assert from_spans(moved["otlp"]).actions == from_spans(sample["otlp"], sample["otlp_logs"]).actions
    assert from_spans(moved["otlp"]).actions != from_spans(sample["otlp"]).actions


@pytest.mark.parametrize("name", [*RIGHT, EVENTS])
@pytest.mark.parametrize(
    "junk", [{"intValue": "7"}, {"stringValue": "[{}, 1]"}, {"stringValue": '{"role": []}'}]
)
def test_an_attribute_of_any_other_type_breaks_no_reader(name, junk):
    sample = load(name)
    whole = len(read_calls(*exported(sample)))
    for attribute in spans_of(sample)[-1]["attributes"]:
        attribute["value"], kept = junk, attribute["value"]
        assert abs(len(read_calls(*exported(sample))) - whole) <= 1
        attribute["value"] = kept


@pytest.mark.parametrize(("fields", "kept"), [(["end time", "text"], "text"), (["end time"], "end time")])
def test_a_time_is_a_known_failure_only_by_itself(fields, kept):
    check = Check(
        name="llm", verdict="fail", detail="", findings=tuple(Finding(detail="", field=f) for f in fields)
    )
    run = RunResult(name="main", coverage="real", seconds=1, verdict="fail", checks=(check,))
    assert faults(SimpleNamespace(runs=[run])) == {f"main: llm: {kept}"}
