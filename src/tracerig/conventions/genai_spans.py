"""Which spans with GenAI's attributes stand for calls, and which are a framework's or a gateway's own."""

from collections import defaultdict
from collections.abc import Sequence

from tracerig.conventions.genai import is_content, read, with_content
from tracerig.conventions.otlp import Event, Record, Span
from tracerig.conventions.reported import Reported

_INFERENCE = ("chat", "generate_content", "text_completion", "completion", "embeddings")
_OTHER_OPERATIONS = ("create_agent", "invoke_agent", "invoke_workflow", "execute_tool", "retrieval")
_MODELS = {"gen_ai.request.model", "gen_ai.response.model"}
_PROVIDERS = {"gen_ai.provider.name", "gen_ai.system"}


def calls(spans: Sequence[Span], records: Sequence[Record], found: Sequence[Reported]) -> list[Reported]:
    """A span with weaker signs of a call, while a surer one or one of `found` is open, is a framework's."""
    logged = defaultdict(list)
    for record in records:
        logged[record.span].append(record)
    chosen = [span for span in spans if span.kind == "CLIENT" and is_inference(span)]
    unnamed = _innermost([span for span in spans if _is_unnamed_inference(span, logged[span.id])])
    for likely in (
        [span for span in spans if span.kind != "CLIENT" and is_inference(span)],
        [span for span in unnamed if span.kind == "CLIENT"],
        [span for span in unnamed if span.kind != "CLIENT"],
    ):
        surer = [*chosen, *(call.span for call in found)]
        chosen += [span for span in likely if not any(map(span.overlaps, surer))]
    return [read(span, with_content(span, logged[span.id])) for span in chosen]


def is_inference(span: Span) -> bool:
    return _operation(span) in _INFERENCE


def _is_unnamed_inference(span: Span, records: Sequence[Record]) -> bool:
    """Its operation has no name, as in the first conventions, or has one of the tracer's own."""
    operation = _operation(span)
    # A tracer has its own words for an agent's steps too, so the kind decides.
    if operation is not None and (operation in (*_INFERENCE, *_OTHER_OPERATIONS) or span.kind != "CLIENT"):
        return False
    events: list[Event | Record] = [*span.events, *records]
    keys = {*span.attributes, *(key for each in events for key in (each.name, *each.attributes))}
    # One sign is too few: a gateway also puts the model on the spans of its routing.
    counted = any(key.startswith("gen_ai.usage.") for key in keys)
    return sum([bool(keys & _MODELS), bool(keys & _PROVIDERS), counted, any(map(is_content, keys))]) >= 2


def _innermost(spans: Sequence[Span]) -> list[Span]:
    by_id = {span.id: span for span in spans}
    outer = {span.parent for span in spans if span.parent in by_id and span.overlaps(by_id[span.parent])}
    return [span for span in spans if span.id not in outer]


def _operation(span: Span) -> object:
    # OpenLLMetry wrote the second before the conventions had a name for the operation.
    return span.attributes.get("gen_ai.operation.name", span.attributes.get("llm.request.type"))
