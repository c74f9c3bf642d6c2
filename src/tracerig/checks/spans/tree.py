"""An export as a tree of spans, and what in it a collector could not use."""

from collections.abc import Iterator
from graphlib import CycleError, TopologicalSorter
from typing import Any

from tracerig.checks.failure import Failure
from tracerig.conventions import Span, read_export


class Tree:
    def __init__(self, otlp: dict[str, Any], logs: dict[str, Any] | None = None) -> None:
        self.spans, self.records, self._unreadable = read_export(otlp, logs)
        self.by_id = {span.id: span for span in reversed(self.spans)}

    def parent(self, span: Span) -> Span | None:
        return self.by_id.get(span.parent or "")

    def ancestors(self, span: Span) -> Iterator[Span]:
        """Only for a tree that has no faults."""
        while above := self.parent(span):
            yield (span := above)

    def faults(self) -> Iterator[Failure]:
        yield from (Failure(f"the OTLP is not valid: {fault}") for fault in self._unreadable)
        if self._unreadable:
            return
        for span in self.spans:
            if self.by_id[span.id] is not span:
                yield Failure(f"{span} has the id of {self.by_id[span.id]}")
            if span.parent and span.parent not in self.by_id:
                yield Failure(f"the parent of {span}, {span.parent.partition('/')[2]}, is not in its trace")
        try:
            TopologicalSorter({span.id: [span.parent] for span in self.spans if span.parent}).prepare()
        except CycleError as error:
            yield Failure(f"{self.by_id[error.args[1][0]]} is its own ancestor")


def stated(span: Span, suffix: str) -> str | None:
    """An attribute such as `action.kind`, under whichever prefix the tracer has for its own."""
    ending = f".{suffix}"
    return next((str(value) for key, value in span.attributes.items() if key.endswith(ending)), None)
