"""One `process.exec` beside one program that really ran."""

from tracerig.checks.actions import name
from tracerig.checks.circumstances import Clock
from tracerig.checks.comparison import Comparison
from tracerig.checks.processes.family import Family, Ran
from tracerig.checks.processes.spelling import names_program, same_arguments
from tracerig.checks.subject import Subject
from tracerig.model.census import Arguments
from tracerig.model.evidence import Action, Program

# How long a tracer may take to hear of an exec or an exit, and a process to end after it has called exit.
NOTICE_NS = 2_000_000_000
# /proc gives the start of a process in ticks of this length.
_TICK_NS = 10_000_000
NO_PROGRAM = Program(executable="")


def identity(action: Action, ran: Ran, family: Family) -> Comparison:
    """The fields that say which program it is."""
    into, holder, program = Comparison(), name(action), action.program or NO_PROGRAM
    truth, executable = ran.exec, program.executable
    same = names_program(executable, truth, family.census.files)
    into.offer(holder, "executable", truth.executable or truth.name, executable or None, same)
    compare_arguments(into, action, truth.arguments)
    return into


def compare(action: Action, ran: Ran, family: Family, subject: Subject) -> Comparison:
    into = identity(action, ran, family)
    into.offer(name(action), "pid of a process", ran.process.pid, action.pid)
    _compare_parent(into, action, ran, family)
    compare_exit(into, action, exit_code_of(ran, family, subject), last=ran.last)
    _compare_times(into, action, ran, family, subject)
    return into


def exit_code_of(ran: Ran, family: Family, subject: Subject) -> int | None:
    if ran.process.exit_code is None and family.command and family.command.place == ran.place:
        return passed_on(subject.exit_code)
    return ran.process.exit_code


def passed_on(exit_code: int) -> int:
    """A wrapper may pass a signal on as 128 plus its number, so both forms are right for the run's status."""
    return 128 - exit_code if 128 < exit_code <= 128 + 64 else exit_code


def compare_arguments(into: Comparison, action: Action, truth: Arguments) -> None:
    argv = (action.program or NO_PROGRAM).argv
    if not argv:
        into.unreported.append("arguments")
    elif truth.whole is not None:
        into.require(name(action), "arguments", truth.whole, argv, same_arguments(argv, truth))
    elif not same_arguments(argv, truth):
        known = [f"hold `{'`, `'.join(truth.some)}`"] if truth.some else []
        known += [f"take {truth.size:,} bytes with a NUL after each"] if truth.size else []
        into.fault(name(action), "arguments", f"should {' and '.join(known)}, but is `{' '.join(argv)}`")


def compare_exit(into: Comparison, action: Action, truth: int | None, *, last: bool = True) -> None:
    seen = (action.program or NO_PROGRAM).exit_code
    if seen is None and last:
        into.unreported.append("exit status")
    if truth is None:
        return
    if seen is not None:
        into.require(name(action), "exit status", truth, seen, truth < 0 and seen == 128 - truth)
    # `success` may say no more than that the exec itself worked.
    if action.status == "error" and truth == 0:
        into.fault(name(action), "status", "is `error`, but the process exited 0")


def compare_life(clock: Clock, start_ns: int | None, end_ns: int | None) -> None:
    """Nothing that a process does lies outside its life."""
    clock.not_before("start", start_ns and start_ns - _TICK_NS, "the process could have begun it")
    clock.not_after("start", end_ns, "it had ended", NOTICE_NS)
    clock.not_after("end", end_ns, "the process had ended", NOTICE_NS)


def _compare_parent(into: Comparison, action: Action, ran: Ran, family: Family) -> None:
    process, seen = ran.process, (action.program or NO_PROGRAM).parent_pid
    # The command's own parent is outside the workload.
    if seen is None and family.command and family.command.place == ran.place:
        return
    parents: list[int | None] = []
    for each in family.above(process.parent):
        parents.append(each.pid)
        # An orphan goes to an ancestor that adopts, and at last to the keeper.
        if (each.end_ns or float("inf")) > (process.end_ns or float("inf")):
            break
    else:
        parents.append(family.census.keeper_pid)
    same = seen in parents or seen == process.last_parent_pid
    into.offer(name(action), "parent pid", parents[0], seen, same)


def _compare_times(into: Comparison, action: Action, ran: Ran, family: Family, subject: Subject) -> None:
    process, clock = ran.process, Clock(into, name(action), (action.start_ns, action.end_ns))
    if action.start_ns is None or action.end_ns is None:
        into.unreported.append("times of a process")
    # The first process was there before the census began.
    forked = None if process.parent is None else process.start_ns
    compare_life(clock, process.execs[ran.number - 1].time_ns if ran.number else forked, process.end_ns)
    clock.not_after("start", ran.exec.time_ns, "the exec", NOTICE_NS)
    # With no exit status, the end may be that of the exec itself.
    if (action.program or NO_PROGRAM).exit_code is not None and ran.last:
        clock.not_before("end", max(family.forks[ran.place], default=None), "the process forked")
        if process.end_ns and action.end_ns is not None and action.end_ns < process.end_ns - NOTICE_NS:
            clock.not_before("end", process.end_ns, "the process ended")
    clock.within(subject.window)
