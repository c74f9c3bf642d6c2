"""`process`: the trace has the processes that ran, and gives each thing to the process that did it."""

from tracerig.checks.actions import name
from tracerig.checks.failure import Failure, Findings, NotJudged, count
from tracerig.checks.processes import agents, programs
from tracerig.checks.processes.family import Family, Ran
from tracerig.checks.processes.fields import exit_code_of
from tracerig.checks.processes.traffic import NO_CALLER, Traffic, listed
from tracerig.checks.trial import Trial
from tracerig.model.evidence import Action


def check(trial: Trial, findings: Findings) -> str:
    family = Family(trial)
    traffic = Traffic(trial, family, findings)
    calls = traffic.tie_calls()
    traffic.check_messages(calls)
    traffic.check_rows()
    _check_strangers(trial, family, traffic.misplaced, findings)
    tied = _check_programs(trial, family, traffic, calls, findings)
    agents.check_agents(trial, family, traffic, calls, findings)
    agents.check_tree(trial, family, findings)
    tool = [agents.check_tool(trial, calls)] if trial.expect.tool_exec is not None else []

    said, unjudged = [], _unjudged(trial, family, tied)
    if known := [call for index, call in calls.items() if traffic.callers[index]]:
        source = "the owners of the sockets show" if traffic.by_socket else "the workload reports"
        said.append(f"{count(len(known), 'call')} on {listed(each.pid for each in known)}, as {source}")
    if len(known) < len(calls):
        unjudged.append(f"who made {count(len(calls) - len(known), 'call')}, as for each {NO_CALLER}")
    if tied:
        said.append(f"{len(tied):,} process.exec, as the kernel reported")
    if not said:
        raise NotJudged("; ".join(unjudged))
    return "; ".join(filter(None, said + tool)) + (f". Not judged: {'; '.join(unjudged)}" if unjudged else "")


def _check_strangers(trial: Trial, family: Family, told: set[str], findings: Findings) -> None:
    """Whatever its kind, an action is on a process of the run. Those in `told` have their finding."""
    for each in trial.evidence.actions:
        if each.kind == "process.exec" or each.id in told:
            continue
        if each.pid is not None and family.is_stranger(each.pid):
            findings.add(
                Failure(f"{name(each)} is on pid {each.pid}, which is no process of the run", field="pid")
            )


def _check_programs(
    trial: Trial, family: Family, traffic: Traffic, calls: dict[int, Action], findings: Findings
) -> list[tuple[Action, Ran]]:
    named = {
        each.pid for each in trial.actions.of("process.exec") if each.program and each.program.executable
    }
    if not named:
        findings.add(Failure("the trace has no process.exec that names its program"))
        return []
    callers = {call.pid for index, call in calls.items() if call.pid in traffic.callers[index]}
    # A fork that ran no program of its own has no exec.
    forks = {each.pid for each in family.processes if not each.execs}
    for pid in () if trial.expect.forked else sorted(filter(None, callers - named - forks)):
        findings.add(Failure(f"no process.exec has the pid {pid}, which made a call; saw {listed(named)}"))
    if family.gap:
        programs.check_unlisted(trial, family, findings)
        return []
    return programs.tie(trial, family, findings)


def _unjudged(trial: Trial, family: Family, tied: list[tuple[Action, Ran]]) -> list[str]:
    if family.gap:
        return [f"which processes ran, and their arguments, parents and exit statuses, because {family.gap}"]
    said = [] if family.command else ["lost processes, as no exec was seen to be the case's command"]
    if unread := sum(ran.exec.arguments.whole is None for _, ran in tied):
        said.append(f"the whole arguments of {count(unread, 'program')}, which were read too late")
    if unknown := sum(ran.last and exit_code_of(ran, family, trial.subject) is None for _, ran in tied):
        said.append(f"the exit status of {count(unknown, 'program')}, which the kernel did not give")
    return said
