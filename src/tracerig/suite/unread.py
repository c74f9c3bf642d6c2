"""Noticing spans and log records that hold a call in a form that no reader of ours knows."""

from collections.abc import Iterable, Iterator

from tracerig.checks import Subject
from tracerig.conventions import read_export
from tracerig.suite.blame import without_keys
from tracerig.suite.draw import Draw

_SHORTEST_REPLY, _REPLY_CHARACTERS = 12, 64
_MOST_NAMES, _LONGEST_NAME = 12, 80


def unread_form(subject: Subject, drawn: Draw) -> str | None:
    """Why no call was read, if the spans or log records that arrived plainly hold one."""
    evidence = subject.evidence
    # Spans give only calls, so any other action shows that the tracer's own words were understood.
    if evidence.rows or evidence.actions:
        return None
    replies = [call.reply.text.strip()[:_REPLY_CHARACTERS] for call in subject.ledger.calls]
    signs = {subject.marker, *(text for text in replies if len(text) >= _SHORTEST_REPLY)}
    spans, records, _ = read_export(evidence.otlp or {}, evidence.otlp_logs)
    held = (
        [(each.attributes, each.events) for each in spans],
        [(each.attributes, each.body) for each in records],
    )
    if not any(sign in text for text in _texts(held) for sign in signs):
        return None
    names = {
        "Spans": [each.name for each in spans],
        "Log records": [each.name for each in records],
        "Scopes": [each.scope for each in spans] + [each.scope for each in records],
    }
    return "\n".join(
        [
            "the tracer's OTLP holds the call, but in a form that tracerig does not read.",
            *(f"{what}: {_listed(found, drawn)}." for what, found in names.items() if found),
            "docs/tracers.md has the forms that are read, and how to hand over evidence in any other.",
        ]
    )


def _listed(names: Iterable[object], drawn: Draw) -> str:
    distinct = list(dict.fromkeys(without_keys(str(name or "(unnamed)"), drawn) for name in names))
    more = len(distinct) - _MOST_NAMES
    shown = ", ".join(name[:_LONGEST_NAME] for name in distinct[:_MOST_NAMES])
    return shown + (f" and {more:,} more" if more > 0 else "")


def _texts(item: object) -> Iterator[str]:
    waiting = [item]
    while waiting:
        match waiting.pop():
            case str(text):
                yield text
            case dict(table):
                # The prompt is on many a workload's command line, and that is no record of a call.
                waiting += (value for key, value in table.items() if not key.startswith("process."))
            case list(items) | tuple(items):
                waiting += items
