"""`mcp`: each call that the suite's MCP server answered is reported, with its arguments, result and flag."""

from collections.abc import Iterator

import msgspec

from tracerig.checks.actions import name
from tracerig.checks.doers import effects_of
from tracerig.checks.failure import Failure, Findings, NotJudged, count, differ
from tracerig.checks.trial import Trial
from tracerig.model.effects import McpCall
from tracerig.model.evidence import Action


def check(trial: Trial, findings: Findings) -> str:
    calls = effects_of(trial).mcp_calls
    claims = [each for each in trial.evidence.actions if each.mcp]
    unmatched = []
    for call in calls:
        if right := next((each for each in claims if not any(_faults(call, each))), None):
            claims.remove(right)
        else:
            unmatched.append(call)
    for call in unmatched:
        if same := [each for each in claims if each.mcp and each.mcp.tool == call.tool]:
            claims.remove(nearest := min(same, key=lambda each: len([*_faults(call, each)])))
            findings.add(*_faults(call, nearest))
        else:
            findings.add(Failure(f"no mcp.tool_call stands for the call of {call.tool}", field="mcp call"))
    findings.add(
        *(Failure(f"{name(each)} stands for no call of the MCP server", field="mcp call") for each in claims)
    )
    if any(each.mcp and each.mcp.server is None for each in trial.evidence.actions):
        findings.miss("MCP server's name")
    if not calls:
        raise NotJudged("the suite's MCP server answered no call")
    return f"{count(len(calls), 'tool call')}, {sum(call.failed for call in calls)} of them failed"


def _faults(call: McpCall, action: Action) -> Iterator[Failure]:
    claim = action.mcp
    assert claim
    status = action.status if action.states_status or not call.failed else None
    for field, truth, said in (
        ("tool", call.tool, claim.tool),
        ("arguments", _sorted(call.arguments), claim.arguments is not None and _sorted(claim.arguments)),
        ("result", call.result, claim.result),
        ("status", "error" if call.failed else "success", status),
        ("server", call.server, claim.server or call.server),
    ):
        if truth != said:
            yield differ(f"the {field} of {name(action)}", truth, said or None, field=f"mcp {field}")


def _sorted(value: object) -> str:
    return msgspec.json.encode(value, order="sorted").decode()
