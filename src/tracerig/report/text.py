"""The wording that every report shares."""

import re
from collections import Counter

from tracerig.model.result import Difference, Result, Results

# What a terminal would obey, or XML 1.0 cannot hold.
_UNPRINTABLE = re.compile("[\x00-\x08\x0b-\x1f\x7f-\x9f\u202a-\u202e\u2066-\u2069\ud800-\udfff\ufffe\uffff]")
_MOST_LISTED = 20
_PLURALS = {"pass": "passed", "fail": "failed", "error": "in error", "known": "failed as known"}


def printable(text: str) -> str:
    """Captured text, with control characters spelled out."""
    return _UNPRINTABLE.sub(lambda match: match[0].encode("unicode_escape").decode(), text)


def label(result: Result) -> str:
    return "known" if result.known_failure is not None else result.verdict


def tally(results: Results) -> str:
    counts = Counter(map(label, results.results))
    words = ("pass", "fail", "error", "known", "skipped", "not judged", "unsupported")
    parts = [f"{counts[word]} {_PLURALS.get(word, word)}" for word in words if counts[word] or word == "pass"]
    return ", ".join(parts) + (", then interrupted" if results.interrupted else "")


def explain(result: Result, most: int | None = _MOST_LISTED) -> list[str]:
    """Why a result is not a pass, line by line, with at most `most` findings for each level."""
    if result.verdict == "pass":
        return []
    lines = [] if result.known_failure is None else [f"known failure: {result.known_failure}"]
    lines += _failures(result, most) if result.verdict == "fail" else result.detail.splitlines()
    if result.verdict == "error":
        lines += _other_runs(result)
    if result.verdict in ("fail", "error"):
        lines.append(f"repeat: {result.repeat}")
    return [printable(line) for line in lines]


def unreported(result: Result) -> list[str]:
    """A line for each level that found fields left out."""
    return [
        printable(f"not reported ({check.name}): {', '.join(check.not_reported)}")
        for check in result.checks
        if check.not_reported
    ]


def _failures(result: Result, most: int | None) -> list[str]:
    failed = [check for check in result.checks if check.verdict == "fail"]
    first, *rest = result.detail.splitlines() or [""]
    # The result's own first line only sums up the first level's findings.
    listed = any(len(check.findings) > 1 and f"{check.name}: " in first for check in failed[:1])
    lines = [] if listed else [first, *rest]
    said = "\n".join(lines)
    for check in failed:
        if len(check.findings) > 1 and check.detail not in said:
            lines.append(f"{check.name}: {len(check.findings):,} findings")
            lines += [f"- {each.detail}" for each in check.findings[:most]]
            if most and len(check.findings) > most:
                lines.append(f"- and {len(check.findings) - most:,} more, in report.html and results.json")
        # A scenario that did not take place fails every level with the same words.
        elif check.detail.split("] ", 1)[-1] not in said:
            lines += f"{check.name}: {check.detail}".splitlines()
        elif check is not failed[0]:
            continue
        said += check.detail
        if check.difference:
            lines += _side_by_side(check.difference)
    if listed and rest:
        # They are about one run, which the first line named.
        lines += [first.partition(f"{failed[0].name}: ")[0] + rest[0], *rest[1:]]
    return lines


def _other_runs(result: Result) -> list[str]:
    """One run's error must not hide what became of the others."""
    lines, said = [], result.detail
    for run in result.runs:
        if run.verdict in ("fail", "error") and run.detail.partition("\n")[0] not in said:
            lines += f"[{run.name}] {run.detail}".splitlines()
            said += run.detail
    return lines


def _side_by_side(difference: Difference) -> list[str]:
    lines = [
        f"  at       {difference.where}",
        f"  expected {difference.expected}",
        f"  seen     {difference.seen}",
    ]
    if difference.column is not None:
        byte = "" if difference.offset is None else f" byte {difference.offset}"
        lines.append(f"           {' ' * difference.column}^{byte}")
    return lines
