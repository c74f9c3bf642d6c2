"""The same facts, written another way, in real saved evidence."""

import base64
import json
import re

import pytest

from tests.checks.rewriting import attribute, packed, spans, unpacked
from tracerig.checks import judge

REWRITES = []


def rewrite(change):
    REWRITES.append(change)
    return change


def of(tree, kind):
    return [action for action in tree["actions"] if action["kind"] == kind]


def set_attribute(span, key, value):
    kept = [each for each in span["attributes"] if each["key"] != key]
    span["attributes"] = kept + ([{"key": key, "value": value}] if value else [])


@rewrite
def other_names(tree):
    for row in tree["rows"]:
        row["stream"] = f"socket:[{row['stream']}]"
        row["library"] = row["library"].replace("openssl", "OpenSSL 3")
    for action in tree["actions"]:
        action["id"] = f"a/{action['id']}"
    for link in tree["links"]:
        link["parent"], link["child"] = f"a/{link['parent']}", f"a/{link['child']}"
    tree["roots"] = [f"a/{root}" for root in tree["roots"]]
    for span in spans(tree):
        if named := attribute(span, "tracerig.action.id"):
            named["stringValue"] = f"a/{named['stringValue']}"
        for each in span["attributes"]:
            each["key"] = each["key"].replace("tracerig.", "acme.")


@rewrite
def another_order(tree):
    for part in "actions", "links":
        tree[part].reverse()
    tree["rows"].sort(key=lambda row: (row["direction"] == "inbound", row["stream"]))
    for scope in tree["otlp"]["resourceSpans"][0]["scopeSpans"]:
        scope["spans"].reverse()


@rewrite
def smaller_rows(tree):
    pieces = [(row, base64.b64decode(row["data"])) for row in tree["rows"]]
    tree["rows"] = [
        row | {"data": base64.b64encode(data[at : at + 50]).decode()}
        for row, data in pieces
        for at in range(0, len(data), 50)
    ]


@rewrite
def hex_in_upper_case(tree):
    for message in of(tree, "http.message"):
        message["http"]["body_sha256"] = (message["http"]["body_sha256"] or "").upper() or None
    for span in spans(tree):
        span |= {key: span[key].upper() for key in ("traceId", "spanId") if key in span}


@rewrite
def credential_headers_in_another_case(tree):
    for row in tree["rows"]:
        data = re.sub(
            rb"(?im)^(authorization|x-api-key):", lambda m: m[0].upper(), base64.b64decode(row["data"])
        )
        row["data"] = base64.b64encode(data).decode()


@rewrite
def otlp_as_other_senders_write_it(tree):
    tree["otlp"]["sentBy"] = "acme"
    for span in spans(tree):
        kind = {1: "SPAN_KIND_INTERNAL", 3: "SPAN_KIND_CLIENT"}.get(span["kind"], span["kind"])
        span |= {"kind": kind, "startTimeUnixNano": int(span["startTimeUnixNano"]), "colour": "red"}
        set_attribute(span, "acme.cost", {"doubleValue": 0.5})
        for each in span["attributes"]:
            if "intValue" in each["value"]:
                each["value"]["intValue"] = int(each["value"]["intValue"])


@rewrite
def whole_milliseconds(tree):
    for action in tree["actions"]:
        for key, step in ("start_ns", 0), ("end_ns", 1):
            if action.get(key):
                action[key] = (action[key] // 10**6 + step) * 10**6
    for span in spans(tree):
        for key, step in ("startTimeUnixNano", 0), ("endTimeUnixNano", 1):
            span[key] = str((int(span[key]) // 10**6 + step) * 10**6)


@rewrite
def other_words_for_a_reply(tree):
    words = {"tool_calls": "tool_call", "tool_use": "tool_call", "stop": "STOP", "end_turn": "stop"}
    for action in of(tree, "llm.response"):
        reply = action["response"]
        reply["finish_reason"] = words.get(reply.get("finish_reason"), reply.get("finish_reason"))
        for tool in reply.get("tool_calls", ()):
            tool["arguments"] = json.dumps(json.loads(tool["arguments"]), indent=2, sort_keys=True)


@rewrite
def a_message_for_each_part(tree):
    for action in of(tree, "llm.request"):
        request = action["request"]
        request["body"] = request["conversation"] = None
        request["messages"] = [
            {"role": each["role"], "text": part}
            for each in request["messages"]
            for part in each["text"].split(" ", 1)
        ]


@rewrite
def a_tool_result_under_its_wire_role(tree):
    for action in of(tree, "llm.request"):
        if '"tool_result"' in json.dumps(action["request"]["body"]):
            for each in action["request"]["messages"]:
                each["role"] = each["role"].replace("tool", "user")


@rewrite
def the_server_by_its_address(tree):
    for action in tree["actions"]:
        if (action.get("server") or {}).get("host"):
            action["server"]["host"] = "::1"
    for span in spans(tree):
        if attribute(span, "server.address"):
            set_attribute(span, "server.address", {"stringValue": "::1"})


@rewrite
def nothing_that_is_optional(tree):
    for row in tree["rows"]:
        del row["server_port"], row["symbol"], row["pid"]
    for action in tree["actions"]:
        for key in "start_ns", "end_ns", "server", "response_model", "response_id", "http_status":
            action.pop(key, None)
        if reply := action.get("response"):
            reply["finish_reason"] = None
            reply["usage"] = {key: reply["usage"].get(key) for key in ("input_tokens", "output_tokens")}


@pytest.mark.parametrize("change", REWRITES, ids=lambda change: change.__name__)
def test_it_still_passes(real_runs, change):
    altered = 0
    for name, (subject, levels) in real_runs.items():
        change(tree := unpacked(subject))
        altered += tree != unpacked(subject)
        for check in judge(packed(subject, tree), levels):
            assert check.verdict == "pass", f"{name}, {check.name}: {check.detail}"
    assert altered


def test_what_is_left_out_is_listed(real_runs):
    subject, _ = real_runs["builtin/sdk-tool-loop/anthropic"]
    nothing_that_is_optional(tree := unpacked(subject))
    [before], [after] = (judge(each, ["llm"]) for each in (subject, packed(subject, tree)))
    left_out = {
        "times",
        "server",
        "server port",
        "finish reason",
        "served model",
        "HTTP status",
        "response id",
    }
    assert left_out <= set(after.not_reported) - set(before.not_reported)
