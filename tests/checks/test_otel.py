import base64

import pytest

from tests.checks.helpers import attributes, call, claiming, fails, otlp, passes, run, span_id
from tracerig.checks import judge


def spans_of(subject):
    return {
        span["name"]: span for span in subject.evidence.otlp["resourceSpans"][0]["scopeSpans"][0]["spans"]
    }


def two():
    return run([call(0, "Refuse this", outcome="error")], [call(1)])


def exporting(spans):
    return claiming(two(), otlp=otlp(list(spans.values())))


def only(prefix, rename=lambda key: key):
    """The spans with just the attributes of one convention."""
    spans = spans_of(two())
    for span in spans.values():
        kept = [each for each in span["attributes"] if each["key"].startswith(prefix)]
        span["attributes"] = [each | {"key": rename(each["key"])} for each in kept]
    return spans


def genai():
    return {name: span | {"parentSpanId": ""} for name, span in only("gen_ai").items() if span["attributes"]}


def actrail():
    spans = only("tracerig", lambda key: key.replace("tracerig", "actrail"))
    return {
        n: s | {"kind": "SPAN_KIND_CLIENT", "status": {"code": "STATUS_CODE_OK"}} for n, s in spans.items()
    }


def test_either_form_is_enough():
    assert "2 GenAI client spans" in passes(exporting(genai()), "otel")
    assert "under each of 2 calls" in passes(exporting(actrail()), "otel")


def test_neither_form():
    fails(claiming(two(), otlp=None), "otel", "no OTLP")
    fails(claiming(two(), otlp={}), "otel", "no GenAI client span")
    fails(
        exporting({name: span | {"kind": 1} for name, span in genai().items()}),
        "otel",
        "`span kind`",
    )


@pytest.mark.parametrize(
    ("fields", "words"),
    [
        ({"traceId": base64.b64encode(b"\xab" * 16).decode()}, "32 hex digits"),
        ({"traceId": "0" * 32}, "no valid traceId"),
        ({"traceId": "cd" * 16}, "not in its trace"),
        ({"spanId": 5}, "16 hex digits"),
        ({"spanId": ""}, "no valid spanId"),
        ({"spanId": span_id("agent")}, "has the id of"),
        ({"parentSpanId": "12" * 8}, "not in its trace"),
        ({"parentSpanId": span_id("tool")}, "its own ancestor"),
        ({"name": ""}, "no name"),
        ({"kind": "CLIENT"}, "not valid"),
        ({"kind": 17}, "kind"),
        ({"startTimeUnixNano": "0"}, "no start time"),
        ({"endTimeUnixNano": "1"}, "ends before"),
        ({"attributes": {"a": "b"}}, "not valid"),
        ({"attributes": [{"key": "a", "value": "b"}]}, "not valid"),
        ({"attributes": attributes({"a": 1}) * 2}, "two attributes"),
        ({"links": [7]}, "not valid"),
    ],
)
def test_an_invalid_span(fields, words):
    spans = spans_of(two())
    spans["tool"] |= fields
    fails(exporting(spans), "otel", words)


@pytest.mark.parametrize(
    "export", [{"resourceSpans": 1}, {"resourceSpans": [[]]}, {"resourceSpans": [None]}, {"a": 1}]
)
def test_an_export_of_the_wrong_shape(export):
    fails(claiming(two(), otlp=export), "otel")


@pytest.mark.parametrize(
    "change",
    [
        {"gen_ai.request.model": "other"},
        {"gen_ai.usage.input_tokens": 12},
        {"gen_ai.usage.output_tokens": None},
        {"gen_ai.usage.output_tokens": "21"},
    ],
)
@pytest.mark.parametrize("form", [genai, lambda: spans_of(two())])
def test_a_genai_span_with_the_wrong_facts(form, change):
    spans = form()
    kept = [each for each in spans["call1"]["attributes"] if each["key"] not in change]
    spans["call1"]["attributes"] = kept + attributes(change)
    assert "ledger call 1" in fails(exporting(spans), "otel").difference.where


def test_one_genai_span_for_each_call_with_its_outcome():
    spans = genai()
    fails(exporting({"call1": spans["call1"]}), "otel", "1 GenAI client span")
    fails(exporting(spans | {"again": spans["call1"] | {"spanId": "12" * 8}}), "otel", "3 GenAI client spans")
    fails(exporting(spans | {"call0": spans["call0"] | {"status": {}}}), "otel", "`outcome`")


def test_one_span_may_cover_a_call_and_its_retries():
    subject = run([call(0, outcome="error"), call(1)])
    spans = [span | {"parentSpanId": ""} for span in genai().values()]
    [check] = judge(claiming(subject, otlp=otlp(spans[1:])), ["otel"])
    assert (check.verdict, "attempts that were retried" in check.not_reported) == ("pass", True)
    fails(claiming(subject, otlp=otlp(spans[:1])), "otel", "no GenAI client span stands for ledger call 1")


def test_a_field_that_otlp_does_not_have_is_ignored():
    spans = spans_of(two())
    spans["tool"] |= {"colour": "red"}
    passes(exporting(spans), "otel")


def test_parents_agree_with_the_calls():
    def under(**parents):
        spans = actrail()
        for child, parent in parents.items():
            spans[child]["parentSpanId"] = span_id(parent) if parent else ""
        return spans

    fails(exporting(under(request0=None)), "otel", "is under nothing")
    fails(exporting(under(request0="agent")), "otel", "should be under")
    fails(exporting(under(response1="call0")), "otel", "two llm.response spans")
    fails(exporting(under(response0="call1", response1="call0")), "otel", "instead")
    linked = under(request0="agent")
    linked["request0"]["links"] = [{"traceId": "ab" * 16, "spanId": span_id("call0")}]
    passes(exporting(linked), "otel")


def test_a_span_for_each_request_and_response():
    spans = actrail()
    del spans["received1"], spans["response1"]
    fails(exporting(spans), "otel", "1 llm.response span")
    spans = actrail()
    spans["response1"]["attributes"] = spans["response0"]["attributes"]
    fails(exporting(spans), "otel", "has two spans")


def test_a_prewarm_s_spans_do_not_stand_for_a_call_s():
    subject = run([call(0, "warm", text="", prewarm=True), call(1), call(2, "Say more")])

    def dropping(number):
        spans = [span for name, span in spans_of(subject).items() if not name.endswith(number)]
        return claiming(subject, otlp=otlp(spans))

    passes(dropping("0"), "otel")
    fails(dropping("2"), "otel", "llm.call call2 has no span")
