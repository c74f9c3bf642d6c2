"""Noticing spans and log records that hold a call in a form that no reader of ours knows."""

import re
from collections.abc import Collection, Iterable, Iterator, Sequence

from tracerig.checks import Subject
from tracerig.conventions import Record, Span, genai, read_calls, read_export
from tracerig.suite.blame import without_keys
from tracerig.suite.draw import Draw
from tracerig.tracers.genai import from_spans

# As much of a reply as JSON in a string would not have escaped.
_OPENING = re.compile(r"[\w ,.]{12,64}", re.ASCII)
_MOST_NAMES, _LONGEST_NAME = 12, 80


def unread_form(subject: Subject, drawn: Draw) -> str | None:
    """Why no call was read, or no prompt or no reply of any, if what arrived plainly holds it."""
    evidence = subject.evidence
    if evidence.rows:
        return None
    replies = {
        found[0] for call in subject.ledger.calls if (found := _OPENING.match(call.reply.text.strip()))
    }
    spans, records, _ = read_export(evidence.otlp or {}, evidence.otlp_logs)
    if not evidence.actions:
        what, places = "the call", _of_no_call(spans, records, {subject.marker, *replies})
    elif evidence.otlp and evidence.actions == from_spans(evidence.otlp, evidence.otlp_logs).actions:
        what, places = "the call's content", _beside_calls(spans, records, subject.marker, replies)
    else:
        # The actions are the tracer's own words, and those were understood.
        return None
    lines = [f"{where}: {_listed(names, drawn)}." for where, names in places.items() if names]
    if not lines:
        return None
    return "\n".join(
        [
            f"the tracer's OTLP holds {what}, but in a form that tracerig does not read.",
            *lines,
            "docs/conventions.md has the forms that are read, and how to hand over evidence in any other.",
        ]
    )


def _of_no_call(spans: Sequence[Span], records: Sequence[Record], signs: set[str]) -> dict[str, list[str]]:
    held = (
        [(each.attributes, each.events) for each in spans],
        [(each.attributes, each.body) for each in records],
    )
    if not _holds(held, signs):
        return {}
    return {
        "Spans": [each.name for each in spans],
        "Log records": [each.name for each in records],
        "Scopes": [each.scope for each in spans] + [each.scope for each in records],
    }


def _beside_calls(
    spans: Sequence[Span], records: Sequence[Record], marker: str, replies: set[str]
) -> dict[str, list[str]]:
    """Many tracers borrow GenAI's names for the model and the counts, and have their own for the content."""
    calls = read_calls(spans, records)
    # Any other convention has said where its content is, and a broken value is the tracer's fault.
    if any(call.kind is None or call.problems for call in calls):
        return {}
    attributes = [each for call in calls for each in call.span.attributes.items()]
    own = [(key, value) for key, value in attributes if not genai.is_content(key)]
    places = {}
    if not any(call.conversation for call in calls):
        ids = {call.span.id for call in calls}
        events = [event for call in calls for event in call.span.events]
        logged = [(each.name, (each.attributes, each.body)) for each in records if each.span in ids]
        places["The prompt is in"] = [
            key for key, value in (*own, *events, *logged) if _holds(value, {marker})
        ]
    # An event that holds a reply is often a raw chunk, which a tracer keeps beside the reply that it lost.
    if not any(call.answer for call in calls):
        places["The reply is in"] = [key for key, value in own if _holds(value, replies)]
    return places


def _holds(item: object, signs: Collection[str]) -> bool:
    return any(sign in text for text in _texts(item) for sign in signs)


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
