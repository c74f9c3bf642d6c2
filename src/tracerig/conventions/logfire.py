"""Logfire's two spans of a stream: a client span until the reply begins, and a log of no length at its end.

Both follow the GenAI conventions. No id joins them, but the second repeats the request.
"""

from collections import defaultdict
from collections.abc import Sequence

from msgspec.structs import replace

from tracerig.conventions import genai
from tracerig.conventions.genai_spans import is_inference
from tracerig.conventions.otlp import Record, Span
from tracerig.conventions.reported import Reported

_REQUEST = ("request_data", "gen_ai.request.model", "gen_ai.system_instructions", "gen_ai.input.messages")


def calls(spans: Sequence[Span], _records: Sequence[Record]) -> list[Reported]:
    """A span that has no partner is left to be read as any other GenAI span."""
    waiting: dict[str, list[Span]] = defaultdict(list)
    found = []
    for span in sorted(filter(is_inference, spans), key=lambda each: each.end_ns):
        request = repr([span.scope, span.parent, span.resource, *map(span.attributes.get, _REQUEST)])
        kind = span.attributes.get("logfire.span_type")
        if kind == "span" and not span.failed and "gen_ai.output.messages" not in span.attributes:
            waiting[request].append(span)
        elif kind == "log" and waiting[request]:
            opening = waiting[request].pop(0)
            whole = replace(opening, end_ns=span.end_ns, failed=span.failed)
            found.append(replace(genai.read(whole, opening.attributes | span.attributes), also=(span.id,)))
    return found
