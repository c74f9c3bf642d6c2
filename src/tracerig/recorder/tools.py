"""Tool calls, and what each one caused.

No system call says which tool it serves, so every link to a tool call is inferred. A thing goes under the
call whose arguments name it. Failing that it goes under the only call that was open, or else under none.
"""

from collections import OrderedDict, deque
from collections.abc import Iterator, Sequence
from typing import NamedTuple

from msgspec import Struct
from msgspec.structs import replace

from tracerig.model import llm
from tracerig.model.conversation import Text, ToolResult, ToolUse, Turn
from tracerig.recorder.masking import Secrets
from tracerig.recorder.naming import Clue, Request
from tracerig.recorder.processes import PERFORMED, Process
from tracerig.tracefile.kinds.http import split_authority
from tracerig.tracefile.kinds.mcp import McpToolCall
from tracerig.tracefile.kinds.net import Connection
from tracerig.tracefile.kinds.process import Exec
from tracerig.tracefile.kinds.tool import DURING, NAMED, ToolCall
from tracerig.tracefile.records import Action, Link
from tracerig.tracefile.writer import Writer

_MOST_TOOLS, _MOST_DEEDS = 256, 1024
# A shorter text could be the first message of any conversation.
_SHORTEST_TASK = 12


class Deed(NamedTuple):
    """An action that a tool call may have caused."""

    action: Action
    process: Process
    clue: Clue
    # The agent would have done it with or without a tool, as when it writes its own log.
    routine: bool = False


class Asked(NamedTuple):
    """The request of an LLM call, as far as it bears on tools."""

    call: Action
    process: Process
    conversation: Sequence[Turn]
    # By id, where the API has a flag for it.
    failed: dict[str, bool]
    authority: str | None


class _Tool(Struct, eq=False):
    action: Action
    call: llm.ToolCall
    request: Request
    agent: Process
    # The first thing that the user told the conversation that asked for it.
    opening: tuple[str, ...]
    # The model's.
    authority: str | None
    flagged: bool | None = None
    named: list[Deed] = []
    # What happened while it was the only one. It is settled at the end, when all that is named is known.
    during: list[Deed] = []


class Tools:
    def __init__(self, writer: Writer, secrets: Secrets) -> None:
        # It changes whenever a tool call begins or ends.
        self.turn = 0
        self._writer = writer
        self._mask = secrets.known.mask_record
        self._open: list[_Tool] = []
        # A sub-agent in the background outlives its call, and an end can be seen after the result.
        self._recent: deque[_Tool] = deque(maxlen=_MOST_TOOLS)
        # An agent may start a tool while the reply that asks for it is still streaming.
        self._loose: deque[Deed] = deque(maxlen=_MOST_DEEDS)
        self._flying = 0
        # It may even send the result before it has read that reply to its end.
        self._early: OrderedDict[str, tuple[Asked, ToolResult]] = OrderedDict()

    def did(self, deed: Deed) -> None:
        """Its action has been stored under its process."""
        if not self._attribute(deed) and self._flying:
            self._loose.append(deed)

    def ended(self, action: Action) -> None:
        """A process or an MCP call has, and may say how its tool fared."""
        for tool in self._recent if action.role == NAMED else ():
            if tool.action.id == action.parent:
                self._store(tool)

    def asked(self, asked: Asked) -> None:
        """Ends the tool calls whose results it carries. Call it before the call's action is stored."""
        self._flying += 1
        answered = [tool for tool, result in self._results(asked) if self._close(tool, asked, result)]
        if answered:
            above, inferred = answered[0].action.parent, answered[0].action.inferred
        else:
            starter = self._starter(asked)
            above, inferred = starter.action.id if starter else None, starter is not None
        if inferred:
            asked.call.parent, asked.call.role, asked.call.inferred = above, NAMED, True

    def replied(self, asked: Asked, calls: Sequence[llm.ToolCall], began_ns: int) -> None:
        """The call has ended. Its reply had begun at `began_ns`."""
        origin, tools = asked.call, []
        self._flying -= 1
        for call in calls:
            detail = ToolCall(id=call.id, name=call.name, arguments=call.arguments, asked_by=origin.id)
            action = Action(
                id=self._writer.next_id(),
                parent=origin.parent,
                role=origin.role or PERFORMED,
                inferred=origin.inferred,
                pid=origin.pid,
                start_ns=origin.end_ns or began_ns,
                detail=self._mask(detail),
            )
            self._writer.add_action(action)
            opening = _opening(asked.conversation)
            tools.append(_Tool(action, call, Request(call), asked.process, opening, asked.authority))
        self.turn += bool(tools)
        self._open = [*self._open, *tools][-_MOST_TOOLS:]
        self._recent += tools
        for deed in self._loose if tools else ():
            if deed.action.start_ns >= began_ns and not deed.action.inferred:
                self._attribute(deed._replace(routine=True))
        if not self._flying:
            self._loose.clear()
        for tool in tools:
            if early := self._early.pop(tool.call.id or "", None):
                self._close(tool, *early)

    def _results(self, asked: Asked) -> Iterator[tuple[_Tool, ToolResult]]:
        """By id or, where the reply gave none, by the order of the calls that the request repeats."""
        parts = [part for turn in asked.conversation[-_MOST_TOOLS:] for part in turn.parts]
        uses = [part for part in parts if isinstance(part, ToolUse)]
        results = [part for part in parts if isinstance(part, ToolResult)]
        known = {tool.call.id for tool in self._recent}
        fresh = next((at for at, part in enumerate(reversed(parts)) if isinstance(part, ToolUse)), len(parts))
        latest = [part for part in parts[len(parts) - fresh :] if isinstance(part, ToolResult)]
        names = [use.name for use in uses[-len(latest) :]] if latest else []
        # A service may give the same id in every reply, so only the newest result of an id counts.
        by_id = {result.id: result for result in results if result.id}
        for tool in list(self._open):
            if tool.call.id in by_id:
                yield tool, by_id[tool.call.id]
        for at, result in enumerate(latest):
            name = names[at] if len(names) == len(latest) else None
            unnamed = (tool for tool in self._open if not tool.call.id or not result.id)
            if found := next((each for each in unnamed if name in (None, each.call.name)), None):
                yield found, result
            elif result.id and result.id not in known:
                self._early[result.id] = asked._replace(conversation=()), result
                if len(self._early) > _MOST_TOOLS:
                    self._early.popitem(last=False)

    def _starter(self, asked: Asked) -> _Tool | None:
        """The tool call that gave this conversation its task, which makes it a sub-agent's."""
        opening = _opening(asked.conversation)
        for tool in reversed(self._recent):
            if tool.agent is not asked.process or tool.opening == opening:
                continue
            for task in (text.strip() for text in tool.request.texts if len(text) >= _SHORTEST_TASK):
                # A call that makes a title quotes the user, and so may the tool's arguments.
                quoted = tool in self._open and not any(task in text for text in tool.opening)
                if any(task == text or (quoted and task in text) for text in opening):
                    return tool
        return None

    def _close(self, tool: _Tool, asked: Asked, result: ToolResult) -> bool:
        self.turn += 1
        self._open.remove(tool)
        tool.flagged = asked.failed.get(result.id or "", asked.failed.get(tool.call.name))
        tool.action.end_ns = max(asked.call.start_ns, tool.action.start_ns)
        answer = {"answered_by": asked.call.id, "result": self._mask(result.text)}
        tool.action.detail = replace(tool.action.detail, **answer)
        # Beside what the call names, the agent's other programs and connections are its housekeeping.
        explained = bool(tool.named)
        during = [deed for deed in tool.during if not (deed.action.inferred or _leads_to_model(deed, tool))]
        tool.during = []
        # The agent started a shell for this command, so no shell that was there before ran it.
        if tool.request.command and any(_last_program(x) and _actor(x) is tool.agent for x in tool.named):
            during = []
        for deed in during:
            if not (explained and deed.clue.sort != "file" and _actor(deed) is tool.agent):
                self._move(deed, tool, DURING)
        self._store(tool, during if not explained else [])
        return True

    def _store(self, tool: _Tool, during: Sequence[Deed] = ()) -> None:
        details = [(deed.action.status, deed.action.detail) for deed in (*tool.named, *during)]
        codes = [each.returncode for deed in (*tool.named, *during) if (each := _last_program(deed))]
        served = [(status, each) for status, each in details if isinstance(each, McpToolCall)]
        # Of several processes, the last one has the last word.
        code = codes[-1] if codes else None
        signs = [tool.flagged, None if code is None else code != 0]
        signs += (status == "error" for status, _ in served if status != "incomplete")
        failed = any(signs) if set(signs) != {None} else None
        server = next((each.server for _, each in served), None)
        tool.action.detail = replace(tool.action.detail, failed=failed, exit_code=code, mcp_server=server)
        if tool.action.end_ns is not None:
            tool.action.status = "error" if failed else "success"
        self._writer.end_action(tool.action)

    def _attribute(self, deed: Deed) -> bool:
        """Whether it is now under a tool call, if only through its process."""
        agents = {tool.agent for tool in self._open}
        for above in deed.process.lineage() if agents else ():
            if above in agents and not (above is deed.process and deed.clue.sort == "process"):
                break
            # A server that an earlier tool started serves the later ones too.
            if above.caused and deed.clue.sort != "mcp":
                return True
        else:
            return False
        tools = [tool for tool in self._open if tool.agent is above]
        if _leads_to_model(deed, tools[-1]):
            return False

        def fitness(tool: _Tool) -> tuple[int, bool]:
            return tool.request.score(deed.clue), all(each.clue.sort != deed.clue.sort for each in tool.named)

        if fitness(best := max(tools, key=fitness))[0]:
            if deed.clue.sort != "file" or not best.named:
                best.named.append(deed)
            self._move(deed, best, NAMED)
            return True
        outer = {tool.action.parent for tool in tools}
        (only, *others), actor = [tool for tool in tools if tool.action.id not in outer], _actor(deed)
        # A shell tool runs nothing but its command, unless a shell that was there before does it.
        serves = not only.request.command if actor is above else actor.start_ns < only.action.start_ns
        if serves and not others and not deed.routine and len(only.during) < _MOST_DEEDS:
            only.during.append(deed)
        return False

    def _move(self, deed: Deed, tool: _Tool, role: str) -> None:
        action = deed.action
        if deed.clue.sort == "process":
            deed.process.caused = True
            action.parent, action.role, action.inferred = tool.action.id, role, True
            action = deed.process.top or action
        action.parent, action.role, action.inferred = tool.action.id, role, True
        self._writer.move(Link(tool.action.id, action.id, role, inferred=True))


def _actor(deed: Deed) -> Process:
    return deed.process.launcher if deed.clue.sort == "process" else deed.process.program


def _leads_to_model(deed: Deed, tool: _Tool) -> bool:
    """As the connection does that is opened to carry the tool's result."""
    detail, (host, port) = deed.action.detail, split_authority(tool.authority)
    return isinstance(detail, Connection) and (
        detail.port == port if port else host in (detail.host, detail.address)
    )


def _last_program(deed: Deed) -> Exec | None:
    """A shell may become the command that it was given."""
    return deed.process.last_program() if deed.clue.sort == "process" else None


def _opening(conversation: Sequence[Turn]) -> tuple[str, ...]:
    """The user's texts before the first reply."""
    texts: list[str] = []
    for turn in conversation:
        if turn.role == "assistant":
            break
        texts += (part.text.strip() for part in turn.parts if isinstance(part, Text) and turn.role == "user")
    return tuple(texts)
