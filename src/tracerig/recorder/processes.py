"""Who did what: the process.exec and agent.invocation actions, under which all others hang.

A process becomes an agent with its first LLM call. Its agent.invocation then takes the place of its
process.exec in the tree, and holds that exec, the calls, and the execs of the process's children.
"""

from collections.abc import Iterator

import msgspec

from tracerig.tracefile.kinds.base import Detail
from tracerig.tracefile.kinds.process import Exec, Invocation
from tracerig.tracefile.records import Action, Link
from tracerig.tracefile.writer import Writer

PERFORMED = "agent.performed_action"
_CONTAINS_EXEC = "command.contains_process_exec"
_CONTAINS_INVOCATION = "command.contains_command_invocation"
_INVOCATION_EXEC = "agent.invocation.exec"


class Process:
    """One process, for as long as it runs one program."""

    def __init__(
        self, writer: Writer, pid: int, start_ns: int, parent: "Process | None", parent_pid: int | None = None
    ) -> None:
        self.pid = pid
        self._parent_pid = parent_pid
        self._writer = writer
        self.start_ns = start_ns
        # What it was forked from, or what it was before its exec.
        self._parent = parent
        self._exec: Action | None = None
        self._invocation: Action | None = None
        self._ended: tuple[int, int | None] | None = None
        self._successor: Process | None = None
        # It has been put under a tool call.
        self.caused = False

    @property
    def top(self) -> Action | None:
        """The action that stands for it in the tree."""
        return self._invocation or self._exec

    @property
    def program(self) -> "Process":
        """Itself or, for a fork that has run no program of its own, the one whose code it runs."""
        return next((each for each in self.lineage() if each.top), self)

    @property
    def launcher(self) -> "Process":
        """The program that started this one."""
        return (self._parent or self).program

    def lineage(self) -> Iterator["Process"]:
        process: Process | None = self
        while process:
            yield process
            process = process._parent

    def last_program(self) -> Exec | None:
        """That of its pid, after all its execs so far."""
        process = self
        while process._successor:
            process = process._successor
        return process._exec.detail if process._exec and isinstance(process._exec.detail, Exec) else None

    def first_caused(self) -> Action | None:
        """The exec by which its pid came under a tool call."""
        own = (each for each in self.lineage() if each.pid == self.pid)
        return next((each._exec for each in own if each.caused), None)

    def holder(self) -> int | None:
        """The action under which this process's doings go."""
        return top.id if (top := self.program.top) else None

    def invocation(self) -> int:
        """Its agent.invocation, which the first use creates."""
        if self._invocation is None:
            self._invocation = self._become_agent()
            if self._ended:  # a request can be found to be a call as late as the close of its connection
                self._end(self._invocation, *self._ended)
        return self._invocation.id

    def execute(self, time_ns: int, program: Exec) -> "Process":
        self.end(time_ns, None)
        self._successor = successor = Process(self._writer, self.pid, time_ns, self, self._parent_pid)
        program = msgspec.structs.replace(program, parent_pid=self._parent_pid)
        successor._exec = self.child(time_ns, program, _CONTAINS_EXEC)
        self._writer.add_action(successor._exec)
        return successor

    def end(self, time_ns: int, returncode: int | None) -> None:
        self._ended = time_ns, returncode
        for action in filter(None, (self._exec, self._invocation)):
            self._end(action, time_ns, returncode)

    def _end(self, action: Action, time_ns: int, returncode: int | None) -> None:
        action.end_ns, action.status = time_ns, "error" if returncode else "success"
        if isinstance(action.detail, Exec):
            action.detail = msgspec.structs.replace(action.detail, returncode=returncode)
        self._writer.end_action(action)

    def _become_agent(self) -> Action:
        detail = Invocation(executable=self._executable())
        if self._exec is None or self._parent is None:  # a fork that never ran another program
            invocation = self.child(self.start_ns, detail, _CONTAINS_INVOCATION)
        else:
            invocation = self._parent.child(self.start_ns, detail, _CONTAINS_INVOCATION)
            if self.caused:
                invocation.parent, invocation.role = self._exec.parent, self._exec.role
                invocation.inferred = True
            self._writer.move_children(self._exec.id, invocation.id, PERFORMED)
            self._writer.move(Link(invocation.id, self._exec.id, _INVOCATION_EXEC))
        self._writer.add_action(invocation)
        return invocation

    def child(self, time_ns: int, detail: Detail, role: str) -> Action:
        """A new action under its holder. `role` applies unless that is an agent."""
        owner = self.program
        return Action(
            id=self._writer.next_id(),
            parent=self.holder(),
            role=None if owner.top is None else PERFORMED if owner._invocation else role,
            pid=self.pid,
            start_ns=time_ns,
            detail=detail,
        )

    def _executable(self) -> str:
        action = self.program.top
        return action.detail.executable if action and isinstance(action.detail, Exec | Invocation) else ""
