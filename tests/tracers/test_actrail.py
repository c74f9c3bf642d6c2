"""The adapter, on what AcTrail v0.7.2-2-ge71e40d really printed for langgraph-openai.

actrail/ has that output, with other paths and without some fields that the adapter does not read, and the
workload's line of the same run's ledger. effects.json is cut from two runs of the tools-* cases.
"""

import json
from pathlib import Path

import msgspec
import pytest

from tracerig.checks import Subject, judge
from tracerig.model.evidence import Evidence
from tracerig.model.expect import Expect
from tracerig.model.ledger import read_ledger
from tracerig.tracers.actrail.renaming import to_evidence

SAMPLE = Path(__file__).with_name("actrail")


@pytest.fixture
def reported():
    return json.loads((SAMPLE / "reported.json").read_bytes())


def renamed(reported):
    return msgspec.convert(to_evidence(reported), Evidence)


def failures(reported):
    subject = Subject(
        ledger=read_ledger(SAMPLE / "ledger.jsonl"),
        evidence=renamed(reported),
        expect=Expect(calls=2, prints_reply=False, tool_exec="echo echoed: tool-5xsujjwe2ulb"),
        key="not-in-this-sample",
        marker="mark-qu4xcvmgkfx5",
    )
    checks = judge(subject, ["bytes", "http", "llm", "graph", "otel", "process"])
    return {check.name: check.detail for check in checks if check.verdict != "pass"}


def of_kind(reported, kind):
    return [action for action in reported["actions"] if action["kind"] == kind]


def test_all_holds_but_for_the_link_that_actrail_lacks(reported):
    assert list(failures(reported)) == ["graph"]
    assert "links no http.message" in failures(reported)["graph"]
    messages = [each for each in of_kind(reported, "http.message") if "method" in each["attributes"]]
    for request, message in zip(of_kind(reported, "llm.request"), messages, strict=True):
        ends = {"parent_action_id": request["action_id"], "child_action_id": message["action_id"]}
        reported["links"].append(ends | {"role": "llm.request.http_message", "valid": True})
    assert failures(reported) == {}


def test_no_action_or_link_is_made_up(reported):
    evidence = renamed(reported)
    assert {each.id for each in evidence.actions} <= {each["action_id"] for each in reported["actions"]}
    stored = {(each["parent_action_id"], each["child_action_id"], each["role"]) for each in reported["links"]}
    shown = {(parent, child, "action-tree.child") for parent, child in reported["tree"]}
    assert {(link.parent, link.child, link.role) for link in evidence.links} <= stored | shown


def test_an_action_that_the_tree_does_not_show_stays_unreachable(reported):
    stray = of_kind(reported, "process.exec")[0] | {"action_id": "stray"}
    reported["actions"].append(stray)
    evidence = renamed(reported)
    assert "stray" in {action.id for action in evidence.actions}
    assert "stray" not in {*evidence.roots, *(link.child for link in evidence.links)}


def test_what_actrail_withdrew_is_left_out(reported):
    of_kind(reported, "llm.response")[0]["attributes"]["actrail.action.valid"] = "false"
    assert "1 llm.response action" in failures(reported)["llm"]


def test_the_pieces_of_a_long_write_stay_together(reported):
    """A socket's second write takes the same sequence number as the second piece of its first."""
    outbound = [row for row in reported["payloads"] if row["direction"] == "outbound"]
    places = [(1, 0, 1), (1, 4095, 2), (1, 8190, 3), (2, 0, 2)]
    for row, (operation, offset, sequence) in zip(outbound, places, strict=True):
        row |= {"operation_id": operation, "operation_offset": offset, "sequence": sequence}
    reported["payloads"].reverse()
    assert "bytes" not in failures(reported)


def test_loss_that_actrail_admits_is_passed_on(reported):
    reported["payloads"][0]["truncation"] = "Truncated"
    reported["graph"]["nodes"][0]["attributes"]["health"] = "Degraded"
    of_kind(reported, "llm.call")[0] |= {"status": "error", "completeness": "partial"}
    evidence = renamed(reported)
    assert (evidence.health, evidence.rows[0].complete) == ("degraded", False)
    assert [each.status for each in evidence.actions if each.kind == "llm.call"] == ["incomplete", "success"]


def test_an_http2_frame_is_not_a_message(reported):
    of_kind(reported, "http.message")[0]["attributes"] = {"http.operation": "frame", "frame_type": "HEADERS"}
    assert [each.kind for each in renamed(reported).actions].count("http.frame") == 1


def test_an_argument_keeps_its_newline(reported):
    tool = of_kind(reported, "process.exec")[1]["attributes"]
    for name in "argv", "command_line":
        tool[name] = tool[name].replace("echoed:", "one\ntwo three")
    program = [each.program for each in renamed(reported).actions if each.program][1]
    assert program.argv == ("echo", "one\ntwo three", "tool-5xsujjwe2ulb")
    assert program.parent_pid == 4071


def test_mcp_calls_connections_and_files():
    runs = json.loads((SAMPLE / "effects.json").read_bytes())
    shout, lookup, *connections = renamed(runs["mcp"]).actions
    assert (shout.mcp.server, shout.mcp.tool, shout.status) == ("tracerig-tools", "shout", "success")
    assert shout.mcp.result == f"{shout.mcp.arguments['text'].upper()} ✓"
    assert (lookup.status, lookup.mcp.result[:17], lookup.pid) == ("error", "there is no entry", 6008)
    assert [(each.pid, each.connection.port, each.connection.outcome) for each in connections] == [
        (6008, 43703, "connected"),
        (6027, 50313, "connected"),
        (6027, 44321, "refused"),
        (6008, 43703, "connected"),
    ]
    files = [each for each in renamed(runs["mcp"] | runs["files"]).actions if each.file]
    assert [(each.pid, each.file.path, each.file.change) for each in files] == [
        (5922, "/home/user/work/new.txt", "created"),
        (5922, "/home/user/work/new.txt", None),
    ]
