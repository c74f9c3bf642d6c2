"""`process`: each call belongs to the process that made it, and that process is in the trace."""

import re

from tracerig.checks.actions import name
from tracerig.checks.calls import NONE, group
from tracerig.checks.failure import Failure, Findings, count
from tracerig.checks.pairing import pair
from tracerig.checks.trial import Trial
from tracerig.checks.truth import Made, owners
from tracerig.model.evidence import Action

_PID_LINE = re.compile(rb"^pid=(\d{1,10})\b", re.M)


def check(trial: Trial, findings: Findings) -> str:
    calls = _attribute(trial)
    callers = {call.pid for call in calls.values()}
    execs = [each for each in trial.actions.of("process.exec") if each.program and each.program.executable]
    if not execs:
        raise Failure("the trace has no process.exec that names its program")
    if not trial.expect.forked and (unseen := callers - {each.pid for each in execs}):
        raise Failure(f"no process.exec has the pid {unseen.pop()}, which made a call; saw {_pids(execs)}")
    agents = trial.actions.of("agent.invocation") + trial.actions.of("agent.identity")
    if not agents:
        raise Failure("the trace has no agent.invocation and no agent.identity")
    below, agent_pids = trial.actions.under(each.id for each in agents), {each.pid for each in agents}
    for call in calls.values():
        if call.pid not in agent_pids and call.id not in below:
            raise Failure(
                f"{name(call)} is under no agent, and no agent has its pid {call.pid}; saw {_pids(agents)}"
            )
    by_socket = all(_holders(trial, trial.truth.made[index]) for index in calls)
    detail = (
        f"{count(len(calls), 'call')} on {_pids(list(calls.values()))}, as "
        f"{'the owners of the sockets show' if by_socket else 'the workload reports'}; "
        f"{len(execs):,} process.exec and {len(agents):,} {agents[0].kind}"
    )
    if trial.expect.tool_exec is not None:
        tools = [each for each in execs if each.pid not in callers]
        detail += "; " + _check_tool(trial, trial.expect.tool_exec, calls, tools, agents)
    return detail


def _pids(actions: list[Action]) -> str:
    pids = list(dict.fromkeys(str(each.pid) for each in actions))
    return f"pid {', '.join(pids[:5])}" + (f" and {len(pids) - 5:,} more" if len(pids) > 5 else "")


def _holders(trial: Trial, made: Made) -> set[int]:
    return set() if trial.expect.relayed else owners([made.connection])


def _attribute(trial: Trial) -> dict[int, Action]:
    """The `llm.call` of each ledger call, which is on a pid that made that call."""
    made, whole = trial.truth.made, trial.actions.of("llm.call")
    reported = {int(pid) for pid in _PID_LINE.findall(trial.subject.stdout)}
    pids = [_holders(trial, each) or reported for each in made]
    for index in trial.truth.needed:
        if not pids[index]:
            raise Failure(
                f"nothing shows who made {made[index]}: the owner of its socket is unknown or a relay, "
                "and the workload printed no `pid=N` line"
            )
    by_pid: dict[int | None, frozenset[int]] = group(pids)
    halves = [trial.actions.halves(call) for call in whole]
    claims = [
        (
            trial.calls.recognised(*both) or trial.calls.all,
            frozenset([call.pid, *(half.pid for half in both if half and half.pid is not None)]),
        )
        for call, both in zip(whole, halves, strict=True)
    ]
    pairing = pair(
        claims,
        lambda claim: claim[0].intersection(*(by_pid.get(pid, NONE) for pid in claim[1])),
        trial.truth.needed,
    )
    for index in pairing.extra:
        fits, claimed = claims[index]
        if not (free := fits - set(pairing.truth_of.values())):
            raise Failure(f"{name(whole[index])} stands for a call that another llm.call stands for")
        expected, seen = (" or ".join(sorted(map(str, each))) for each in (pids[min(free)], claimed))
        raise Failure(
            f"{made[min(free)]} was made by pid {expected}, but {name(whole[index])} is on pid {seen}"
        )
    for index in pairing.missing:
        raise Failure(f"no llm.call stands for {made[index]}, made by pid {min(pids[index])}")
    return {truth: whole[claim] for claim, truth in sorted(pairing.truth_of.items())}


def _check_tool(
    trial: Trial, text: str, calls: dict[int, Action], execs: list[Action], agents: list[Action]
) -> str:
    tools = [each for each in execs if each.program and text in " ".join(each.program.argv)]
    if not tools:
        raise Failure(
            f"none of {len(execs):,} process.exec besides the caller's has `{text}` in its arguments"
        )
    made = [(index, trial.truth.made[index].call) for index in trial.truth.needed]
    asking = [index for index, call in made if call.reply.tool_calls]
    following = [index for index, call in made if call.tool_results and asking and index > asking[0]]
    if not following:
        raise Failure("expect.tool_exec is set, but the ledger has no tool call followed by its result")
    turn = [calls[asking[0]], calls[following[0]]]
    for agent in agents:
        below = trial.actions.under([agent.id])
        if all(call.id in below for call in turn) and any(tool.id in below for tool in tools):
            return f"the tool's process.exec and both its calls are under {name(agent)}"
    raise Failure(f"{name(turn[0])}, the tool's {name(tools[0])} and {name(turn[1])} are not under one agent")
