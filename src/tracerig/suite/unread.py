"""Noticing spans and log records that hold a call in a form that no reader of ours knows."""

import re
from collections.abc import Collection, Iterable, Iterator, Sequence

import msgspec

from tracerig.checks import Subject
from tracerig.conventions import Record, Span, genai, of_the_tracer, read_calls, read_export
from tracerig.conventions.genai_older import FREE_IN_FORM, PROMPT
from tracerig.conventions.otlp import Event
from tracerig.model.evidence import Evidence
from tracerig.suite.blame import without_keys
from tracerig.suite.draw import Draw
from tracerig.tracers.genai import from_spans

# As much of a text as JSON in a string would not have escaped.
_OPENING = re.compile(r"[\w ,.]{8,64}", re.ASCII)
_MOST_NAMES, _LONGEST_NAME = 12, 80


def unread_form(subject: Subject, drawn: Draw) -> str | None:
    """Why no call was read, or no prompt or no reply of any, if what arrived plainly holds it."""
    evidence = subject.evidence
    if evidence.rows:
        return None
    replies = _openings(call.reply.text for call in subject.ledger.calls)
    spans, records, _ = read_export(evidence.otlp or {}, evidence.otlp_logs)
    if not evidence.actions:
        what, places = "the call", _of_no_call(spans, records, {subject.marker, *replies})
    elif _is_read_from_spans(evidence):
        what, places = "the call's content", _beside_calls(spans, records, subject.marker, replies)
    else:
        return None
    lines = [f"{where}: {_listed(names, drawn)}." for where, names in places.items() if names]
    if not lines:
        return None
    return "\n".join(
        [
            f"the tracer's OTLP holds {what}, but in a form that tracerig does not read.",
            *lines,
            "docs/conventions.md has the forms that are read, and how `evidence.rename` adapts yours.",
        ]
    )


def unread_pieces(subject: Subject, drawn: Draw) -> Iterator[str]:
    """For a run that failed: what its calls lack and its spans hold elsewhere, or say that they dropped."""
    evidence, made = subject.evidence, subject.ledger.calls
    if not _is_read_from_spans(evidence):
        return
    spans, _, _ = read_export(evidence.otlp or {})
    asked = msgspec.to_builtins([action.request for action in evidence.actions])
    answered = msgspec.to_builtins([action.response for action in evidence.actions])
    systems = (each.text for call in made for each in call.messages if each.role == "system")
    pieces = {
        "a prompt": ({subject.marker}, asked),
        "a system prompt": (_openings(systems), asked),
        "a reply's text": (_openings(call.reply.text for call in made), answered),
        "a reply's reasoning": (_openings(call.reply.reasoning for call in made), answered),
        "a tool call": ({tool.id for call in made for tool in call.reply.tool_calls if tool.id}, answered),
    }
    own = _own_attributes(of_the_tracer(spans))
    for what, (signs, read) in pieces.items():
        lacking = {sign for sign in signs if not _holds(read, {sign})}
        # A later prompt repeats the earlier replies.
        elsewhere = [each for each in own if read is asked or each[0] != PROMPT]
        if places := [key for key, value in elsewhere if _holds(value, lacking)]:
            yield f"{what} that the calls lack is in {_listed(places, drawn)}, but is not read from there"
    if any(span.dropped for span in spans):
        yield "a span says that it dropped attributes; OTEL_SPAN_ATTRIBUTE_COUNT_LIMIT is 128 by default"


def _is_read_from_spans(evidence: Evidence) -> bool:
    """Otherwise the actions are the tracer's own words, and those were understood."""
    return (
        bool(evidence.otlp)
        and evidence.actions == from_spans(evidence.otlp or {}, evidence.otlp_logs).actions
    )


def _openings(texts: Iterable[str]) -> set[str]:
    return {found[0] for text in texts if (found := _OPENING.match(text.strip()))}


def _own_attributes(spans: Iterable[Span]) -> list[tuple[str, object]]:
    return [
        (key, value) for span in spans for key, value in span.attributes.items() if not _has_one_shape(key)
    ]


def _of_no_call(spans: Sequence[Span], records: Sequence[Record], signs: set[str]) -> dict[str, list[str]]:
    held = (
        [(each.attributes, each.events) for each in spans],
        [(each.attributes, each.body) for each in records],
    )
    if not _holds(held, signs):
        return {}
    return {
        "It is in": [
            key for span in spans for key, value in span.attributes.items() if _holds({key: value}, signs)
        ],
        "No span has the signs of a call. Beside it are": [
            key for span in spans if _holds(span.attributes, signs) for key in span.attributes
        ],
        "Spans": [each.name for each in spans],
        "Log records": [each.name for each in records],
        "Scopes": [each.scope for each in spans] + [each.scope for each in records],
    }


def _beside_calls(
    spans: Sequence[Span], records: Sequence[Record], marker: str, replies: set[str]
) -> dict[str, list[str]]:
    """Many tracers borrow GenAI's names for the model and the counts, and have their own for the content."""
    calls = read_calls(spans, records)
    # Any other convention has said where its content is, and so has a span that dropped some of it.
    if any(call.kind is None or call.span.dropped for call in calls):
        return {}
    own = _own_attributes(call.span for call in calls)
    places = {}
    if not any(turn.parts for call in calls for turn in call.conversation or ()):
        ids = {call.span.id for call in calls}
        events = [event for call in calls for event in call.span.events]
        events += [
            Event(each.name, each.attributes | {"body": each.body}) for each in records if each.span in ids
        ]
        beside = [
            (f"{key} of the event {name}", value)
            for name, attributes in events
            for key, value in attributes.items()
            if not (_has_one_shape(name) or _has_one_shape(key))
        ]
        places["The prompt is in"] = [key for key, value in (*own, *beside) if _holds(value, {marker})]
    # An event that holds a reply is often a raw chunk, which a tracer keeps beside the reply that it lost.
    if not any(call.answer for call in calls):
        places["The reply is in"] = [key for key, value in own if key != PROMPT and _holds(value, replies)]
    return places


def _has_one_shape(key: str) -> bool:
    """Whether the conventions say what it holds, so that content which is not found there is lost."""
    return genai.is_content(key) and key not in FREE_IN_FORM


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
