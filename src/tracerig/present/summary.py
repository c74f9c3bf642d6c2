"""What one run or several said, did and cost. A value that is not known is None."""

from collections import defaultdict
from collections.abc import Iterable, Iterator, Sequence
from functools import partial
from typing import Literal

import msgspec
from msgspec import Struct

from tracerig.model.evidence import Change
from tracerig.model.llm import Usage
from tracerig.present.effects import File, Host, file_actions, hosts_of, net_effect
from tracerig.present.lineage import Lineage
from tracerig.present.text import shortened
from tracerig.tracefile.kinds.mcp import McpToolCall
from tracerig.tracefile.kinds.net import Connection
from tracerig.tracefile.kinds.process import ending
from tracerig.tracefile.kinds.tool import NAMED, ToolCall, command_in
from tracerig.tracefile.reader import Trace
from tracerig.tracefile.records import Action, Call

_PREVIEW = 300
_Status = Literal["success", "error", "unknown"]


class Tool(Struct, frozen=True, kw_only=True):
    # The model's id for the call. An MCP call that no model asked for has none.
    id: str | None
    name: str
    status: _Status
    seconds: float | None = None
    pids: list[int] = []
    exit_code: int | None = None
    mcp_server: str | None = None
    # The start of its command or arguments.
    asked: str
    action: int


class Failure(Struct, frozen=True):
    what: str
    reason: str
    action: int | None = None


class Seconds(Struct, frozen=True):
    """Time in which several calls or tools ran counts once."""

    total: float
    model: float
    tools: float | None


class Mark(Struct, frozen=True):
    """A call that stands out, with its seconds or dollars."""

    value: float
    number: int
    model: str | None
    action: int


class Ran(Struct, frozen=True):
    file: str
    name: str
    folder: str | None
    ending: str
    health: str


class Summary(Struct, frozen=True, kw_only=True):
    version: Literal[1] = 1
    traces: list[Ran]
    calls: int
    usage: Usage
    # Of the calls whose cost is known.
    cost_usd: float | None
    calls_without_cost: int
    models: list[str]
    seconds: Seconds
    slowest_call: Mark | None
    dearest_call: Mark | None
    failures: list[Failure]
    tools: list[Tool]
    # None if no trace looked for them.
    files: list[File] | None
    hosts: list[Host] | None


class Tally:
    """Gathers one trace after another."""

    def __init__(self) -> None:
        self._traces: list[Ran] = []
        self._calls: list[tuple[int, Call]] = []
        self._seconds: list[Seconds] = []
        self._failures: list[Failure] = []
        self._tools: list[Tool] = []
        self._files: list[File] | None = None
        self._connections: list[Connection] | None = None

    def add(self, trace: Trace) -> "Tally":
        run, lineage = trace.run, Lineage(trace)
        calls = [call for call in trace.calls() if not call.prewarm]
        self._calls += enumerate((msgspec.structs.replace(each, text="", reasoning="") for each in calls), 1)
        self._traces.append(
            Ran(str(trace.path), run.name, run.folder, ending(run.returncode) or trace.state, trace.health)
        )
        if run.returncode:
            self._failures.append(Failure(run.name, f"it ended with {ending(run.returncode)}"))
        self._failures += _failed_calls(calls, trace)
        busy = None
        if "tool.call" in run.captured:
            actions = [
                *lineage.tools.values(),
                *(x for x in trace.actions("mcp.tool_call") if not lineage.tool_of(x)),
            ]
            self._add_tools(sorted(actions, key=lambda action: (action.start_ns, action.id)), trace, lineage)
            # A sub-agent's time is its own calls' and tools'.
            outer = {tool.id for action in trace.actions("llm.call") for tool in lineage.tools_above(action)}
            busy = _covered(
                (each.start_ns, each.end_ns) for each in actions if each.end_ns and each.id not in outer
            )
        else:
            self._tools += _asked_for(calls)
        asking = _covered((call.start_ns, call.end_ns or trace.end_ns) for call in calls)
        self._seconds.append(Seconds((trace.end_ns - run.start_ns) / 1e9, asking, busy))
        if "file.write" in run.captured:
            self._add_files(trace, lineage)
        if "net.connection" in run.captured:
            found = (action.detail for action in trace.actions("net.connection"))
            self._connections = [*(self._connections or ()), *(x for x in found if isinstance(x, Connection))]
        return self

    def summary(self) -> Summary:
        calls = [call for _, call in self._calls]
        counts = zip(*(msgspec.structs.astuple(call.usage) for call in calls), strict=True)
        times = [(n, call, (call.end_ns - call.start_ns) / 1e9) for n, call in self._calls if call.end_ns]
        costs = [(n, call, call.cost_usd) for n, call in self._calls if call.cost_usd is not None]
        tools = [each.tools for each in self._seconds if each.tools is not None]
        return Summary(
            traces=self._traces,
            calls=len(calls),
            usage=Usage(*(sum(filter(None, each)) if set(each) != {None} else None for each in counts)),
            cost_usd=round(sum(cost for *_, cost in costs), 12) if costs else None,
            calls_without_cost=len(calls) - len(costs),
            models=list(dict.fromkeys(filter(None, (call.model for call in calls)))),
            seconds=Seconds(
                round(sum(each.total for each in self._seconds), 6),
                round(sum(each.model for each in self._seconds), 6),
                round(sum(tools), 6) if tools else None,
            ),
            slowest_call=_most(times),
            dearest_call=_most(costs),
            failures=self._failures,
            tools=self._tools,
            files=self._files,
            hosts=None if self._connections is None else hosts_of(self._connections),
        )

    def _add_tools(self, actions: Sequence[Action], trace: Trace, lineage: Lineage) -> None:
        pids: defaultdict[int, dict[int, None]] = defaultdict(dict)
        for program in trace.actions("process.exec"):
            if tool := lineage.tool_of(program):
                pids[tool.id][program.pid] = None
        for action in actions:
            self._tools.append(entry := _tool(action, list(pids[action.id])))
            if entry.status == "error":
                code = f"exit {entry.exit_code}: " if entry.exit_code else ""
                reason = shortened(f"{code}{action.detail.failure()[1].strip()}", _PREVIEW).removesuffix(": ")
                self._failures.append(Failure(f"{entry.name} {entry.asked}", reason, action.id))

    def _add_files(self, trace: Trace, lineage: Lineage) -> None:
        def describe(action: Action, path: str, change: Change, source: str | None) -> File:
            tool = lineage.tool_of(action)
            return File(
                path=path,
                change=change,
                pid=action.pid,
                tool_call_id=tool.detail.id if tool and isinstance(tool.detail, ToolCall) else None,
                source=source,
                own=trace.run.keeps_own(path) and action.role != NAMED,
                action=action.id,
            )

        accesses = file_actions(trace)
        self._files = [*(self._files or ()), *net_effect(accesses, describe)]
        self._failures += (
            Failure(f"{access.path} was not {access.change}", access.error, action.id)
            for action, access in accesses
            # Programs look for many files that are not there.
            if access.error
            and access.error not in ("ENOENT", "EEXIST")
            and not trace.run.keeps_own(access.path)
        )


def _tool(action: Action, pids: list[int]) -> Tool:
    detail = action.detail
    seconds = None if action.end_ns is None else (action.end_ns - action.start_ns) / 1e9
    entry = partial(Tool, seconds=seconds, asked=shortened(detail.preview(), _PREVIEW), action=action.id)
    if isinstance(detail, McpToolCall):
        status: _Status = "unknown" if action.status == "incomplete" else action.status
        return entry(id=None, name=detail.tool, status=status, mcp_server=detail.server)
    assert isinstance(detail, ToolCall)
    status = "unknown" if detail.failed is None else "error" if detail.failed else "success"
    return entry(
        id=detail.id,
        name=detail.name,
        status=status,
        pids=pids,
        exit_code=detail.exit_code,
        mcp_server=detail.mcp_server,
    )


def _asked_for(calls: Iterable[Call]) -> Iterator[Tool]:
    """An earlier release kept only what the replies asked for."""
    for call in calls:
        for tool in call.tool_calls:
            asked = shortened(command_in(tool.arguments) or tool.arguments, _PREVIEW)
            yield Tool(id=tool.id, name=tool.name, status="unknown", asked=asked, action=call.id)


def _failed_calls(calls: Sequence[Call], trace: Trace) -> Iterator[Failure]:
    for number, call in enumerate(calls, 1):
        if call.status != "success" and (call.end_ns or trace.state != "running"):
            yield Failure(f"call {number}, to {call.model or '?'}", call.reason, call.id)
        elif call.hit_limit:
            yield Failure(f"call {number}, to {call.model or '?'}", "the reply hit its length limit", call.id)


def _most(values: Sequence[tuple[int, Call, float]]) -> Mark | None:
    if not values:
        return None
    number, call, value = max(values, key=lambda each: each[2])
    return Mark(value, number, call.model, call.id)


def _covered(spans: Iterable[tuple[int, int]]) -> float:
    total = reached = 0
    for start, end in sorted(spans):
        total += max(end - max(start, reached), 0)
        reached = max(reached, end)
    return total / 1e9
