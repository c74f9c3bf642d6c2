"""The agents of a trace, and what hangs below them."""

from tracerig.checks.actions import name
from tracerig.checks.circumstances import Clock
from tracerig.checks.comparison import Comparison
from tracerig.checks.failure import Failure, Findings
from tracerig.checks.processes.family import Family
from tracerig.checks.processes.fields import compare_life
from tracerig.checks.processes.programs import report
from tracerig.checks.processes.traffic import Traffic, listed
from tracerig.checks.trial import Trial
from tracerig.model.evidence import Action

KINDS = ("agent.invocation", "agent.identity")


def agents_of(trial: Trial) -> list[Action]:
    return [each for kind in KINDS for each in trial.actions.of(kind)]


def check_agents(
    trial: Trial, family: Family, traffic: Traffic, calls: dict[int, Action], findings: Findings
) -> None:
    """An agent is a process that made calls, or one that started such a process."""
    agents = agents_of(trial)
    if not agents:
        findings.add(Failure("the trace has no agent.invocation and no agent.identity"))
        return
    below, pids = trial.actions.under(each.id for each in agents), {each.pid for each in agents}
    for call in calls.values():
        if call.pid not in pids and call.id not in below:
            said = f"{name(call)} is under no agent, and no agent has its pid {call.pid}; saw {listed(pids)}"
            findings.add(Failure(said))
    # With no list of processes, any program but the tool's may have started a caller. One that was given the
    # prompt only quotes the tool's command.
    starters = {each.pid for each in trial.actions.of("process.exec") if family.gap}
    starters -= {each.pid for each in _tools(trial, calls) if trial.subject.marker not in _line(each)}
    index_of = {call.id: index for index, call in calls.items()}
    anyone = [set[int]().union(*traffic.callers)] if all(traffic.callers) and not trial.peers.allowed else []
    for agent in agents:
        into = Comparison()
        clock = Clock(into, name(agent), (agent.start_ns, agent.end_ns))
        if agent.pid is None:
            findings.miss("pid of an agent")
        elif not family.is_stranger(agent.pid) and agent.pid not in starters:
            own = [
                traffic.callers[index_of[each]]
                for each in trial.actions.under([agent.id])
                if each in index_of
            ]
            for callers in dict.fromkeys(frozenset(each) for each in own or anyone if each):
                if not any(agent.pid in family.lineage(pid) for pid in callers):
                    because = f"is neither the caller, {listed(callers)}, nor a process that started it"
                    into.fault(name(agent), "pid", because)
            if places := family.places.get(agent.pid):
                first, last = family.processes[places[0]], family.processes[places[-1]]
                compare_life(clock, None if first.parent is None else first.start_ns, last.end_ns)
        clock.within(trial.subject.window)
        report(into, f"pid {agent.pid}", findings)


def check_tree(trial: Trial, family: Family, findings: Findings) -> None:
    """A program hangs below its own process or one of its ancestors."""
    for parent in () if family.gap else (*trial.actions.of("process.exec"), *agents_of(trial)):
        for child in map(trial.actions.by_id.__getitem__, dict.fromkeys(trial.actions.children[parent.id])):
            if child.kind != "process.exec" or parent.pid is None or child.pid is None:
                continue
            known = family.places.get(parent.pid) and family.places.get(child.pid)
            # An agent may hold the programs of its launcher too.
            launcher = parent.kind in KINDS and child.pid in family.lineage(parent.pid)
            if known and not launcher and parent.pid not in family.lineage(child.pid):
                because = f"pid {parent.pid} did not start pid {child.pid}"
                findings.add(Failure(f"{name(child)} is under {name(parent)}, but {because}", field="parent"))


def check_tool(trial: Trial, calls: dict[int, Action]) -> str:
    if not (tools := _tools(trial, calls)):
        text = trial.expect.tool_exec
        raise Failure(f"no process.exec besides the caller's has `{text}` in its arguments")
    made = [(index, trial.truth.made[index].call) for index in trial.truth.needed]
    asking = [index for index, call in made if call.reply.tool_calls]
    following = [index for index, call in made if call.tool_results and asking and index > asking[0]]
    if not following:
        raise Failure("expect.tool_exec is set, but the ledger has no tool call followed by its result")
    if asking[0] not in calls or following[0] not in calls:
        return ""  # a lost call has its own finding
    turn = [calls[asking[0]], calls[following[0]]]
    for agent in agents_of(trial):
        below = trial.actions.under([agent.id])
        if all(call.id in below for call in turn) and any(tool.id in below for tool in tools):
            return f"the tool's process.exec and both its calls are under {name(agent)}"
    raise Failure(f"{name(turn[0])}, the tool's {name(tools[0])} and {name(turn[1])} are not under one agent")


def _tools(trial: Trial, calls: dict[int, Action]) -> list[Action]:
    text, callers = trial.expect.tool_exec, {call.pid for call in calls.values()}
    return [
        each
        for each in trial.actions.of("process.exec")
        if text is not None and each.pid not in callers and text in _line(each)
    ]


def _line(action: Action) -> str:
    return " ".join(action.program.argv if action.program else ())
