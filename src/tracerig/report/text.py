"""The wording that every report shares."""

import re
from collections import Counter

from tracerig.model.result import Difference, Result, Results

# What a terminal would obey, or XML 1.0 cannot hold.
_UNPRINTABLE = re.compile("[\x00-\x08\x0b-\x1f\x7f-\x9f\u202a-\u202e\u2066-\u2069\ud800-\udfff\ufffe\uffff]")
_PLURALS = {"pass": "passed", "fail": "failed", "error": "in error", "known": "failed as known"}


def printable(text: str) -> str:
    """Captured text, with control characters spelled out."""
    return _UNPRINTABLE.sub(lambda match: match[0].encode("unicode_escape").decode(), text)


def label(result: Result) -> str:
    return "known" if result.known_failure is not None else result.verdict


def tally(results: Results) -> str:
    counts = Counter(map(label, results.results))
    words = ("pass", "fail", "error", "known", "skipped", "unsupported")
    parts = [f"{counts[word]} {_PLURALS.get(word, word)}" for word in words if counts[word] or word == "pass"]
    return ", ".join(parts) + (", then interrupted" if results.interrupted else "")


def explain(result: Result) -> list[str]:
    """Why a result is not a pass, line by line."""
    if result.verdict == "pass":
        return []
    lines = [] if result.known_failure is None else [f"known failure: {result.known_failure}"]
    lines += result.detail.splitlines()
    if result.verdict == "fail":
        said = result.detail
        for check in result.checks:
            if check.verdict != "fail":
                continue
            # A scenario that did not take place fails every level with the same words.
            if check.detail.split("] ", 1)[-1] not in said:
                lines += f"{check.name}: {check.detail}".splitlines()
                said += check.detail
            if check.difference:
                lines += _side_by_side(check.difference)
    if result.verdict in ("fail", "error"):
        lines.append(f"repeat: {result.repeat}")
    return [printable(line) for line in lines]


def _side_by_side(difference: Difference) -> list[str]:
    lines = [
        f"  at       {difference.where}",
        f"  expected {difference.expected}",
        f"  seen     {difference.seen}",
    ]
    if difference.column is not None:
        lines.append(f"           {' ' * difference.column}^ byte {difference.offset}")
    return lines
