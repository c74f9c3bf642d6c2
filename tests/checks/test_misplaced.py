"""True values in the wrong place: on another call, or at a moment that cause and effect rule out."""

import copy

import pytest

from tests.checks.helpers import attributes, fails, passes
from tests.checks.rewriting import attribute, packed, spans, unpacked
from tracerig.checks import judge

TOGETHER, LOOP = "builtin/hard-h2-streams/main", "otel/sdk-tool-loop/openai-chat"
MS = 10**6


def opened(real_runs, name):
    subject, _ = real_runs[name]
    return subject, unpacked(subject)


def of(tree, kind):
    return [action for action in tree["actions"] if action["kind"] == kind]


def calls(tree):
    found = [span for span in spans(tree) if attribute(span, "gen_ai.request.model")]
    return sorted(found, key=lambda span: int(span["startTimeUnixNano"]))


def own_calls(subject):
    return [call for call in subject.ledger.calls if subject.marker in str(call.body)]


@pytest.mark.parametrize("key", ["gen_ai.response.id", "gen_ai.input.messages", "gen_ai.output.messages"])
def test_two_concurrent_spans_trade_one_attribute(real_runs, key):
    subject, tree = opened(real_runs, TOGETHER)
    one, other = (attribute(span, key) for span in calls(tree)[:2])
    was = dict(one)
    one.update(other), other.update(was)
    assert len({finding.call for finding in fails(packed(subject, tree), "otel").findings}) == 2


def test_two_concurrent_spans_trade_their_actions(real_runs):
    subject, tree = opened(real_runs, TOGETHER)
    one, other = calls(tree)[:2]
    theirs = [
        [each for each in span["attributes"] if each["key"].startswith("gen_ai.")] for span in (other, one)
    ]
    for span, taken in zip((one, other), theirs, strict=True):
        span["attributes"] = [
            each for each in span["attributes"] if not each["key"].startswith("gen_ai.")
        ] + taken
    fails(packed(subject, tree), "otel", "`text`")


def test_every_call_and_field_that_differs_is_listed(real_runs):
    subject, tree = opened(real_runs, TOGETHER)
    lost = of(tree, "llm.call")[-1]["id"]
    gone = {lost, *(link["child"] for link in tree["links"] if link["parent"] == lost)}
    tree["actions"] = [action for action in tree["actions"] if action["id"] not in gone]
    for response in of(tree, "llm.response")[:3]:
        response["response"]["usage"]["input_tokens"] += 1
        response["response"]["finish_reason"] = "length"
    fields = [finding.field for finding in fails(packed(subject, tree), "llm").findings]
    assert sorted(fields) == ["finish reason"] * 3 + ["input tokens"] * 3 + ["lost call"]


@pytest.mark.parametrize(
    ("key", "moment", "words"),
    [
        (
            "startTimeUnixNano",
            lambda made: made[0].times.reply_began - 5 * MS,
            "the reply that its request quotes",
        ),
        (
            "endTimeUnixNano",
            lambda made: made[1].times.reply_ended - 3 * MS,
            "`end time`|ends before it starts",
        ),
    ],
)
def test_the_second_call_of_a_loop_is_too_early(real_runs, key, moment, words):
    subject, tree = opened(real_runs, LOOP)
    calls(tree)[1][key] = str(moment(own_calls(subject)))
    detail = fails(packed(subject, tree), "otel").detail
    assert any(each in detail for each in words.split("|"))


def test_a_call_s_span_is_not_under_another_s(real_runs):
    subject, tree = opened(real_runs, LOOP)
    first, second = calls(tree)[:2]
    second |= {"traceId": first["traceId"], "parentSpanId": first["spanId"]}
    fails(packed(subject, tree), "otel", "which is another call")


def beside(subject, tree, values, **fields):
    """With one more span, which lasts as long as the second call."""
    tree = copy.deepcopy(tree)
    extra = calls(tree)[1] | {"spanId": "77" * 8, "kind": 1, "attributes": attributes(values)} | fields
    tree["otlp"]["resourceSpans"][0]["scopeSpans"][0]["spans"].append(extra)
    return packed(subject, tree)


def test_a_tool_s_span_is_of_a_tool_that_was_asked_for(real_runs):
    subject, tree = opened(real_runs, LOOP)
    [tool] = own_calls(subject)[0].reply.tool_calls
    right = {"gen_ai.operation.name": "execute_tool", "gen_ai.tool.name": tool.name}
    right |= {"gen_ai.tool.call.id": tool.id, "gen_ai.tool.call.arguments": f" {tool.arguments}"}
    passes(beside(subject, tree, right), "otel")
    for key, field in (
        ("name", "tool name"),
        ("call.id", "tool call id"),
        ("call.arguments", "tool arguments"),
    ):
        fails(beside(subject, tree, right | {f"gen_ai.tool.{key}": "other"}), "otel", f"`{field}`")
    early = str(own_calls(subject)[0].times.reply_began - 5 * MS)
    fails(
        beside(subject, tree, right, startTimeUnixNano=early), "otel", "before the provider began its reply"
    )


def test_an_agent_s_span_begins_before_its_calls(real_runs):
    subject, tree = opened(real_runs, LOOP)
    first = calls(tree)[0]
    first |= {"traceId": calls(tree)[1]["traceId"], "parentSpanId": "77" * 8}
    agent = {"gen_ai.operation.name": "invoke_agent"}
    passes(beside(subject, tree, agent, startTimeUnixNano=first["startTimeUnixNano"]), "otel")
    fails(beside(subject, tree, agent), "otel", "which is under it")


def test_an_http_span_is_of_an_exchange(real_runs):
    subject, tree = opened(real_runs, LOOP)
    url = f"https://127.0.0.1:{subject.ledger.connections[0].server_port}/v1/chat/completions"
    right = {"http.request.method": "POST", "url.full": url, "http.response.status_code": 200}
    passes(beside(subject, tree, right, kind=3), "otel")
    fails(beside(subject, tree, right | {"http.response.status_code": 500}, kind=3), "otel", "got 500")


@pytest.mark.parametrize("kind", ["process.exec", "agent.invocation", "http.message"])
def test_the_spans_of_one_kind_are_gone(real_runs, kind):
    subject, tree = opened(real_runs, TOGETHER)
    gone = {s["spanId"] for s in spans(tree) if attribute(s, "tracerig.action.kind")["stringValue"] == kind}
    scope = tree["otlp"]["resourceSpans"][0]["scopeSpans"][0]
    scope["spans"] = [span for span in scope["spans"] if span["spanId"] not in gone]
    for span in scope["spans"]:
        if span.get("parentSpanId") in gone:
            del span["parentSpanId"]
    fails(packed(subject, tree), "otel", kind, "has no span")


def test_spans_are_timed_by_the_ledger_when_their_actions_have_no_times(real_runs):
    subject, tree = opened(real_runs, TOGETHER)
    for action in tree["actions"]:
        action["start_ns"] = action["end_ns"] = None
    [response, *_] = (s for s in spans(tree) if s["name"].startswith("llm.response"))
    passes(packed(subject, tree), "otel")
    response["startTimeUnixNano"] = str(subject.window[0])
    fails(packed(subject, tree), "otel", "before the provider began its reply")


@pytest.mark.parametrize("name", [TOGETHER, "builtin/hard-retry-429/main"])
def test_a_reply_comes_before_its_request(real_runs, name):
    subject, tree = opened(real_runs, name)
    tree["rows"].sort(key=lambda row: row["direction"] == "outbound")
    [check] = judge(packed(subject, tree), ["bytes"])
    assert {finding.field for finding in check.findings} == {"order"}


@pytest.mark.parametrize(
    ("version", "right"), [("2", True), ("h2", True), ("HTTP/2", True), ("http/1.1", False)]
)
def test_the_version_of_http_counts_and_its_spelling_does_not(real_runs, version, right):
    subject, tree = opened(real_runs, TOGETHER)
    for value in filter(None, (attribute(span, "network.protocol.version") for span in spans(tree))):
        value["stringValue"] = version
    (check,) = judge(packed(subject, tree), ["otel"])
    assert (check.verdict == "pass") == right, check.detail
