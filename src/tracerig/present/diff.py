"""Two runs lined up, and what differs between them."""

import os
from collections import Counter, defaultdict, deque
from collections.abc import Iterator, Sequence
from typing import Literal

import msgspec
from msgspec import Struct

from tracerig.likeness import Form, Likeness, Parting, partings
from tracerig.present.summary import Summary, Tally
from tracerig.tracefile.kinds.file import is_under
from tracerig.tracefile.kinds.net import endpoint
from tracerig.tracefile.kinds.tool import parsed
from tracerig.tracefile.prices import dollars
from tracerig.tracefile.reader import Trace
from tracerig.tracefile.records import Call

Kind = Literal[
    "call", "request", "reply", "tool_call", "tool_result", "file", "host", "tokens", "cost", "ending"
]
# From here on the kernel hands ports out, so they are ids.
_FIRST_DRAWN_PORT = 32768


class Difference(Struct, frozen=True):
    kind: Kind
    text: str
    # The numbers of the calls in the first run and in the second, where it is about a call.
    a: int | None = None
    b: int | None = None


def compare(
    a: Trace, b: Trace, *, ignore: Sequence[str] = (), ignore_fields: Sequence[str] = ()
) -> list[Difference]:
    runs = a.run, b.run
    folders = [each for run in runs for each in (run.folder, run.home, run.scratch) if each]
    likeness = Likeness(
        folders=folders if all(run.folder for run in runs) else (), ignore=ignore, ignore_fields=ignore_fields
    )
    calls = [[call for call in trace.calls() if not call.prewarm] for trace in (a, b)]
    forms = [
        [likeness.form({"model": call.model} | (trace.request(call).body or {})) for call in own]
        for trace, own in zip((a, b), calls, strict=True)
    ]
    old, new = (Tally().add(trace).summary() for trace in (a, b))
    found = [
        *_of_calls(likeness, calls, forms),
        *_of_effects(likeness, old, new, calls, [run.replayed for run in runs]),
    ]
    tokens = [*partings(*map(msgspec.to_builtins, (old.usage, new.usage)))]
    found += (Difference("tokens", f"{x.path.replace('_', ' ')}: {x.was} are now {x.now}") for x in tokens)
    # The same calls have other prices on another day, or from another host.
    if (tokens or old.models != new.models) and old.cost_usd != new.cost_usd:
        was, now = ("not known" if each.cost_usd is None else dollars(each.cost_usd) for each in (old, new))
        found.append(Difference("cost", f"cost: {was} is now {now}"))
    if (was := old.traces[0].ending) != (now := new.traces[0].ending):
        found.append(Difference("ending", f"ending: {was} is now {now}"))
    return found


def _lined_up(
    likeness: Likeness, old: list[Form], new: list[Form]
) -> Iterator[tuple[int | None, int | None]]:
    """Equal requests first, as concurrent calls come in any order. The rest go to the nearest one left."""
    waiting: defaultdict[Form, deque[int]] = defaultdict(deque)
    for at, form in enumerate(old):
        waiting[form].append(at)
    pairs = [waiting[form].popleft() if waiting[form] else None for form in new]
    left = sorted(at for rest in waiting.values() for at in rest)
    for at, partner in enumerate(pairs):
        if partner is None and left:
            partner = left.pop(likeness.nearest(new[at], [old[each] for each in left]))
        yield partner, at
    yield from ((at, None) for at in left)


def _of_calls(likeness: Likeness, calls: list[list[Call]], forms: list[list[Form]]) -> Iterator[Difference]:
    said: set[Parting] = set()
    replies_differed = False
    for first, second in _lined_up(likeness, *forms):
        a, b = (None if at is None else at + 1 for at in (first, second))
        if first is None or second is None:
            yield Difference("call", f"call {b} is new" if b else f"call {a} is gone", a, b)
            continue
        name = f"call {a}" + f" (now {b})" * (a != b)
        old, new = forms[0][first], forms[1][second]
        for parting in partings(likeness.body(old), likeness.body(new)) if old != new else ():
            # Every later request repeats what differed once, and the replies too.
            if parting not in said and not (replies_differed and parting.what.startswith("earlier reply")):
                said.add(parting)
                kind: Kind = "tool_result" if parting.what.startswith("tool result") else "request"
                yield Difference(kind, f"{name}: {parting}", a, b)
        was, now = (_answer(likeness, call) for call in (calls[0][first], calls[1][second]))
        for what in was:
            for parting in partings(was[what], now[what], what=what):
                replies_differed = True
                kind = "tool_call" if what == "tool call" else "reply"
                yield Difference(kind, f"{name}: {parting}", a, b)


def _answer(likeness: Likeness, call: Call) -> dict[str, object]:
    def spelt(arguments: str) -> str:
        value = likeness.plain(parsed(arguments), of_a_tool=True)
        return value if isinstance(value, str) else msgspec.json.encode(value, order="sorted").decode()

    return {
        "outcome": call.status + f", HTTP {call.http_status}" * (call.status == "error"),
        "reasoning": likeness.blank(call.reasoning),
        "reply": likeness.blank(call.text),
        "tool call": [f"{tool.name} {spelt(tool.arguments)}" for tool in call.tool_calls],
    }


def _of_effects(
    likeness: Likeness, old: Summary, new: Summary, calls: list[list[Call]], replays: list[bool]
) -> Iterator[Difference]:
    """Each is compared only if both tracers looked for it."""

    def files(summary: Summary) -> Counter[str]:
        folder = summary.traces[0].folder

        def spelt(path: str) -> str:
            return likeness.blank(os.path.relpath(path, folder) if is_under(path, folder) else path)

        changed = (each for each in summary.files or () if not each.own and each.change != "read")
        return Counter(
            f"{each.change} {' -> '.join(map(spelt, filter(None, (each.source, each.path))))}"
            for each in changed
        )

    def mcp(summary: Summary) -> Counter[str]:
        return Counter(
            likeness.blank(f"{x.name} {x.asked} ({x.status})")
            for x in summary.tools
            if x.mcp_server and not x.id
        )

    sides: dict[Kind, tuple[str, Counter[str], Counter[str]]] = {}
    if old.files is not None and new.files is not None:
        sides["file"] = "file", files(old), files(new)
        sides["tool_call"] = "MCP call", mcp(old), mcp(new)
    if old.hosts is not None and new.hosts is not None:
        names = {call.server_host for side in calls for call in side} - {"localhost"}
        (first, offered_a), (second, offered_b) = (
            _hosts(summary, own, names, replayed)
            for summary, own, replayed in zip((old, new), calls, replays, strict=True)
        )
        sides["host"] = "host", Counter(first - offered_b), Counter(second - offered_a)
    for kind, (noun, was, now) in sides.items():
        yield from (Difference(kind, f"{noun} only in A: {each}") for each in sorted(was - now))
        yield from (Difference(kind, f"{noun} only in B: {each}") for each in sorted(now - was))


def _hosts(
    summary: Summary, calls: list[Call], models: set[str | None], replayed: bool
) -> tuple[set[str], set[str]]:
    """Those that it contacted, models aside, and those in whose place a replay answered."""
    ports = {call.server_port for call in calls}
    servers = {(call.server_address, call.server_port) for call in calls}
    reached: set[str] = set()
    offered: set[str] = set()
    for peer in summary.hosts or ():
        if peer.host not in (None, "localhost"):
            by_replay = replayed and peer.address == "127.0.0.1"
            (offered if by_replay else reached).add(peer.host or "")
        # A client that is given `localhost` may try its other address first.
        elif (peer.address, peer.port) not in servers and not (peer.refused and peer.port in ports):
            where = peer.address if peer.port >= _FIRST_DRAWN_PORT else endpoint(peer.address, peer.port)
            reached.add(where + " (refused)" * (peer.refused == peer.connections))
    return reached - models, offered
