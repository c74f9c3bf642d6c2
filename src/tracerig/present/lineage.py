"""What stands above an action: the tool call that caused it, or the housekeeping that it is part of."""

from collections import Counter, defaultdict
from collections.abc import Iterator, Sequence

from tracerig.present.text import plural
from tracerig.tracefile.kinds.file import BulkRead, FileAccess, is_under
from tracerig.tracefile.kinds.http import HttpMessage
from tracerig.tracefile.kinds.llm import LlmCall
from tracerig.tracefile.kinds.net import Connection
from tracerig.tracefile.kinds.process import Exec
from tracerig.tracefile.kinds.tool import NAMED
from tracerig.tracefile.reader import Trace
from tracerig.tracefile.records import Action, Run

# Fewer than this are as quickly read as a line that counts them.
_FEWEST_FOLDED = 3
_CHORES = ("process.exec", "net.connection", "http.message", "file.read", "file.write", "file.modify")
_NOUNS = {"process": "process", "file": "file", "net": "connection", "http": "HTTP message"}


class Lineage:
    def __init__(self, trace: Trace) -> None:
        self._trace = trace
        self._parents = {
            link.child: link.parent for link in trace.links() if link.role != "llm.request.llm_response"
        }
        self.tools = {action.id: action for action in trace.actions("tool.call")}

    def above(self, action: Action) -> Iterator[int]:
        parent = action.parent
        for _ in range(len(self._parents)):  # a damaged file may hold a cycle
            if parent is None:
                return
            yield parent
            parent = self._parents.get(parent)

    def tools_above(self, action: Action) -> Iterator[Action]:
        return (
            (self.tools[each] for each in self.above(action) if each in self.tools)
            if self.tools
            else iter(())
        )

    def tool_of(self, action: Action) -> Action | None:
        return next(self.tools_above(action), None)

    def housekeeping(self) -> dict[int, list[Action]]:
        """For each action, those of its children that are folded away."""
        trace, agents = self._trace, self._agents_with_tools()
        chores, notable = [], set[int]()
        for kind in (*_CHORES, "file.bulk_read", "llm.call", "mcp.tool_call"):
            for action in trace.actions(kind):
                if is_routine(action, trace.run) or (action.parent in agents and is_chore(action)):
                    chores.append(action)
                elif kind not in ("process.exec", "http.message"):
                    for each in self.above(action):
                        if each in notable:
                            break
                        notable.add(each)
        folded: defaultdict[int, list[Action]] = defaultdict(list)
        for action in chores:
            if action.parent is not None and action.id not in notable:
                folded[action.parent].append(action)
        return {parent: group for parent, group in folded.items() if len(group) >= _FEWEST_FOLDED}

    def _agents_with_tools(self) -> set[int | None]:
        """What an agent with no tools runs is its work."""
        first = {action.parent: action.detail for action in reversed(list(self._trace.actions("llm.call")))}
        return {tool.parent for tool in self.tools.values() if not tool.inferred} | {
            agent
            for agent, call in first.items()
            if agent not in self.tools
            and isinstance(call, LlmCall)
            and "tool.call" in self._trace.run.captured
            and (call.asked(self._trace).body or {}).get("tools")
        }


def is_routine(action: Action, run: Run) -> bool:
    """Wherever it stands: a program loads its libraries, or writes its own log."""
    detail = action.detail
    if isinstance(detail, FileAccess) and action.role != NAMED:
        if detail.change == "read":
            return detail.error == "ENOENT" or not is_under(detail.path, run.folder)
        return run.keeps_own(detail.path)
    return isinstance(detail, BulkRead)


def is_chore(action: Action) -> bool:
    """If an agent does it outside any tool call."""
    detail = action.detail
    if isinstance(detail, Exec):
        return action.role != "agent.invocation.exec"
    if isinstance(detail, Connection):
        return not detail.error
    return isinstance(detail, HttpMessage) or (isinstance(detail, FileAccess) and detail.change == "read")


def counted(group: Sequence[Action]) -> str:
    """Such as `3 processes (git, rg), 12 files`."""
    counts = Counter[str]()
    for action in group:
        counts[_NOUNS[action.kind.partition(".")[0]]] += getattr(action.detail, "count", 1)
    names = ", ".join(dict.fromkeys(each.detail.title() for each in group if each.kind == "process.exec"))
    return ", ".join(
        plural(count, noun) + f" ({names})" * (noun == "process") for noun, count in counts.items()
    )
