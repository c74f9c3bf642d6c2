"""A summary as lines for a person, few enough for one screen."""

from collections import Counter
from collections.abc import Iterator, Sequence

from tracerig.present.effects import File, Host
from tracerig.present.summary import Summary
from tracerig.present.text import plural
from tracerig.tracefile.kinds.file import is_under
from tracerig.tracefile.kinds.net import endpoint
from tracerig.tracefile.prices import dollars

_LABEL = 8
# With their headings, these fill 23 lines at most.
_FAILURES, _FILES, _HOSTS = 4, 6, 3


def digest(summary: Summary, *, full: bool) -> Iterator[str]:
    def section(label: str, head: str, lines: Sequence[str] = (), most: int = 0) -> Iterator[str]:
        yield f"{label:<{_LABEL}}{head}"
        shown = (
            lines if full or len(lines) <= most + 1 else [*lines[:most], f"and {len(lines) - most:,} more"]
        )
        yield from (" " * (_LABEL + 2) + line for line in shown)

    yield headline(summary)
    failures = [f"{each.what}: {' '.join(each.reason.split())}" for each in summary.failures]
    yield from section(
        "Failed", plural(len(failures), "thing") if failures else "nothing", failures, _FAILURES
    )
    yield from section("Cost", cost(summary))
    if used := tokens(summary):
        yield from section("Tokens", used)
    yield from section("Time", time(summary))
    yield from section("Tools", tools(summary))
    listed = [f"{each.change:<9}{place(each, summary)}" for each in files_shown(summary)]
    yield from section("Files", files(summary), listed, _FILES)
    hosts = sorted(summary.hosts or (), key=lambda host: not (host.refused or host.failed))
    contacted = "not recorded" if summary.hosts is None else plural(len(hosts), "peer") if hosts else "none"
    yield from section("Hosts", contacted, list(map(host, hosts)), _HOSTS)


def headline(summary: Summary) -> str:
    runs = summary.traces
    if len(runs) == 1:
        return f"{runs[0].name}: {runs[0].ending}, capture {runs[0].health}"
    endings, degraded = Counter(run.ending for run in runs), sum(run.health != "clean" for run in runs)
    capture = f"{degraded} degraded" if degraded else "all clean"
    return f"{len(runs)} traces: {_counts(endings)}; captures {capture}"


def cost(summary: Summary) -> str:
    calls = plural(summary.calls, "call") + f" to {', '.join(summary.models)}" * bool(summary.models)
    if summary.cost_usd is None:
        return f"not known, for {calls}" if summary.calls else "no calls"
    left = summary.calls_without_cost
    return f"{dollars(summary.cost_usd)}{f' (without {left:,} of unknown cost)' * bool(left)} for {calls}"


def tokens(summary: Summary) -> str:
    usage = summary.usage
    sides = (
        (usage.input_tokens, "in", usage.cache_read_tokens, "from the cache"),
        ((usage.output_tokens, "out", usage.reasoning_tokens, "reasoning")),
    )
    return ", ".join(
        f"{count:,} {way}" + (f" ({part:,} {what})" if part else "")
        for count, way, part, what in sides
        if count is not None
    )


def time(summary: Summary) -> str:
    spent = summary.seconds
    parts = {
        "model": spent.model,
        "tools": spent.tools,
        "other": max(spent.total - spent.model - (spent.tools or 0), 0),
    }
    return f"{spent.total:.2f} s: " + ", ".join(
        f"{name} {each:.2f} s" for name, each in parts.items() if each is not None
    )


def tools(summary: Summary) -> str:
    if not summary.tools:
        return "none"
    slowest = max(summary.tools, key=lambda tool: tool.seconds or 0)
    note = (
        f" (slowest: {slowest.name}, {slowest.seconds:.2f} s)"
        if slowest.seconds and summary.tools[1:]
        else ""
    )
    return (
        f"{plural(len(summary.tools), 'call')}{note}: {_counts(Counter(tool.name for tool in summary.tools))}"
    )


def files_shown(summary: Summary) -> list[File]:
    """Changes first. Of reads, only those in a working folder, as the rest are mostly libraries."""
    folders = [run.folder for run in summary.traces]
    shown = (
        each
        for each in summary.files or ()
        if not each.own and (each.change != "read" or any(is_under(each.path, folder) for folder in folders))
    )
    return sorted(shown, key=lambda each: each.change == "read")


def files(summary: Summary) -> str:
    if summary.files is None:
        return "not recorded"
    shown = files_shown(summary)
    counts = ", ".join(f"{count:,} {change}" for change, count in Counter(x.change for x in shown).items())
    rest = len(summary.files) - len(shown)
    return (counts or "no changes") + f"; and {rest:,} of the programs' own" * bool(rest)


def place(file: File, summary: Summary) -> str:
    """Relative to the working folder, if there is only one."""
    folders = {run.folder for run in summary.traces}
    prefix = f"{folders.pop()}/" if len(folders) == 1 else ""
    return " -> ".join(path.removeprefix(prefix) for path in (file.source, file.path) if path)


def host(peer: Host) -> str:
    name = endpoint(peer.host or peer.address, peer.port) + f" ({peer.address})" * bool(peer.host)
    notes = [plural(peer.connections, "connection")]
    notes += (
        f"{count:,} {word}" for word, count in (("refused", peer.refused), ("failed", peer.failed)) if count
    )
    if peer.sent or peer.received:
        notes.append(f"{_size(peer.sent or 0)} sent, {_size(peer.received or 0)} received")
    return f"{name}  {', '.join(notes)}"


def _size(count: int) -> str:
    return (
        f"{count} B" if count < 1000 else f"{count / 1e3:.0f} kB" if count < 1e6 else f"{count / 1e6:,.1f} MB"
    )


def _counts(counter: Counter[str]) -> str:
    return ", ".join(name + f" x{count}" * (count > 1) for name, count in counter.most_common())
