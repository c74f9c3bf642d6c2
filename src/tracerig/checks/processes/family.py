"""The census, arranged for look-up: who ran what, below whom, and what of it a trace must show."""

from collections import defaultdict
from collections.abc import Iterator
from typing import NamedTuple

from tracerig.checks.trial import Trial
from tracerig.checks.truth import owners
from tracerig.model.census import Census, Exec, File, Process, kernel_name


class Ran(NamedTuple):
    """One program of one process."""

    # The process's place in the census, and the program's among its programs.
    place: int
    number: int
    process: Process
    exec: Exec

    @property
    def last(self) -> bool:
        return self.number == len(self.process.execs) - 1

    @property
    def end_ns(self) -> int | None:
        return self.process.end_ns if self.last else self.process.execs[self.number + 1].time_ns

    def __str__(self) -> str:
        return f"`{self.exec.name}` on pid {self.process.pid}"


class Family:
    """With a `gap`, it knows no process."""

    def __init__(self, trial: Trial) -> None:
        self.census = census = trial.subject.census or Census(
            version=1, command=(), gap="the run has no census"
        )
        self.helpers = _helpers(trial, census)
        self.gap = census.gap or _hidden(trial, census, self.helpers)
        self.processes = () if self.gap else census.processes
        self.programs = [
            Ran(place, number, process, each)
            for place, process in enumerate(self.processes)
            for number, each in enumerate(process.execs)
        ]
        self.places: dict[int, list[int]] = defaultdict(list)
        self.forks: dict[int | None, list[int]] = defaultdict(list)
        for place, process in enumerate(self.processes):
            self.places[process.pid].append(place)
            self.forks[process.parent].append(process.start_ns)
        self.command = next((each for each in self.programs if each.exec.command), None)
        # Indexes into `programs`: the workload's own, which a tracer may not leave out.
        self.needed = list(self._needed(self.command)) if self.command else []

    def is_stranger(self, pid: int) -> bool:
        """Whether it is known to be no process of the run, and none of the tracer's."""
        return not (self.gap or self.places.get(pid) or pid in self.helpers)

    def above(self, place: int | None) -> Iterator[Process]:
        """A process and its ancestors, nearest first."""
        while place is not None:
            yield self.processes[place]
            place = self.processes[place].parent

    def lineage(self, pid: int) -> set[int]:
        """A pid, and those of all its ancestors."""
        return {pid, *(each.pid for place in self.places.get(pid, ()) for each in self.above(place))}

    def _needed(self, command: Ran) -> Iterator[int]:
        helpers = set(map(kernel_name, self.census.helper_names))
        # For each of the workload's processes, from when and until when it is the workload's.
        spans: dict[int | None, tuple[int, float]] = {}
        over = command.process.end_ns or float("inf")
        for place, process in enumerate(self.processes):
            since, until = spans.get(process.parent, (0, 0))
            if place == command.place or since <= process.start_ns < until:
                start = command.exec.time_ns if place == command.place else process.start_ns
                turns = (each.time_ns for each in process.execs if each.name in helpers)
                spans[place] = start, min([over, *(time for time in turns if time > start)])
        for index, each in enumerate(self.programs):
            since, until = spans.get(each.place, (0, 0))
            if each.exec.ran and since <= each.exec.time_ns < until:
                yield index


def _helpers(trial: Trial, census: Census) -> set[int]:
    """The keeper and the tracer's daemon. What a daemon starts later goes by the tracer's word."""
    inside = {each.pid for each in census.processes}
    children = defaultdict(set)
    for each in trial.actions.of("process.exec"):
        if each.program and each.pid is not None and each.pid not in inside:
            children[each.program.parent_pid].add(each.pid)
    found, waiting = set(), list(census.helper_pids)
    while waiting:
        found.add(pid := waiting.pop())
        waiting += children.pop(pid, ())
    return found | ({census.keeper_pid} if census.keeper_pid else set())


def _hidden(trial: Trial, census: Census, helpers: set[int]) -> str | None:
    """The kernel reports nothing from the exec of a privileged file on, if that gave it other rights."""
    mapped = {(process.pid, each.executable) for process in census.processes for each in process.execs}
    inside = {process.pid for process in census.processes}
    for each in trial.actions.of("process.exec"):
        file = census.files.get(each.program.executable if each.program else "", File(""))
        if file.privileged and each.pid in inside and (each.pid, file.target) not in mapped:
            return f"the trace shows {file.target}, and the kernel hides what such a privileged program does"
    needed = (trial.truth.made[index].connection for index in trial.truth.needed)
    if not trial.expect.relayed and (outside := owners(needed) - inside - helpers):
        return f"pid {min(outside)} made a call, and the kernel did not report it among them"
    return None
