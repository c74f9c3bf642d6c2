"""Captured text and figures, put into words for a person."""

import re
from collections import Counter
from collections.abc import Iterable

from tracerig.tracefile.kinds.llm import LlmCall
from tracerig.tracefile.prices import dollars
from tracerig.tracefile.reader import Trace
from tracerig.tracefile.records import Call

# C0 and C1 controls begin escape sequences or move the cursor; the others reorder or break a line.
_HARMFUL = re.compile("[\x00-\x08\x0a-\x1f\x7f-\x9f\u2028-\u202e\u2066-\u2069]")


def harmless(text: str) -> str:
    """One line that a terminal will only display: each control character is spelt out."""
    return _HARMFUL.sub(lambda found: found[0].encode("unicode_escape").decode(), text)


def shortened(text: str, width: int | None) -> str:
    return text if width is None or len(text) <= width else f"{text[:width]}..."


def plural(count: int, noun: str) -> str:
    return f"{count:,} {noun}" + ("" if count == 1 else "es" if noun.endswith("s") else "s")


def tally_of(trace: Trace) -> Counter[str]:
    """How many calls had each status. Prewarms are counted apart."""
    return Counter(
        "prewarm" if action.detail.prewarm else action.status
        for action in trace.actions("llm.call")
        if isinstance(action.detail, LlmCall)
    )


def cost_of(calls: Iterable[Call]) -> str:
    """Such as `$0.0123, without 2 calls of unknown cost`. Empty if no cost is known."""
    costs = [call.cost_usd for call in calls]
    known = [cost for cost in costs if cost is not None]
    if not known:
        return ""
    left = len(costs) - len(known)
    return dollars(sum(known)) + (f", without {plural(left, 'call')} of unknown cost" if left else "")


def count_of(tally: Counter[str]) -> str:
    """Such as `3 LLM calls (1 error)`."""
    notable = ", ".join(f"{count} {kind}" for kind, count in sorted(tally.items()) if kind != "success")
    return f"{tally.total()} LLM call{'' if tally.total() == 1 else 's'}" + (
        f" ({notable})" if notable else ""
    )
