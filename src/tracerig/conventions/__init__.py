"""What tracers send over OTLP: a module for each way of writing a model call as spans or log records."""

from collections.abc import Callable, Sequence

from tracerig.conventions import claude_code, codex, gemini_cli, genai_spans, langfuse, logfire, openinference
from tracerig.conventions.otlp import Record, Span, read_export
from tracerig.conventions.reported import Reported

__all__ = ["Record", "Reported", "Span", "of_the_tracer", "read_calls", "read_export"]

_CONVENTIONS: tuple[Callable[[Sequence[Span], Sequence[Record]], list[Reported]], ...] = (
    openinference.calls,
    langfuse.calls,
    logfire.calls,
    claude_code.calls,
    codex.calls,
    gemini_cli.calls,
)
# SDKs that emit spans of their own as soon as any tracer is set up. Those are not the tracer's work.
_SDK_SCOPES = ("com.anthropic.sdk.",)


def of_the_tracer(spans: Sequence[Span]) -> list[Span]:
    return [span for span in spans if not span.scope.startswith(_SDK_SCOPES)]


def read_calls(spans: Sequence[Span], records: Sequence[Record] = ()) -> list[Reported]:
    """A span that follows several conventions is read by the first, and GenAI's own come last."""
    unread = of_the_tracer(spans)
    calls: list[Reported] = []
    for convention in _CONVENTIONS:
        calls += convention(unread, records)
        read = {each for call in calls for each in (call.span.id, *call.also)}
        unread = [span for span in unread if span.id not in read]
    return calls + genai_spans.calls(unread, records, calls)
