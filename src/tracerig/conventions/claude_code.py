"""Claude Code's telemetry: a GenAI span for each call, and the API's own bodies in log records beside it."""

from collections.abc import Sequence
from typing import Any

from msgspec.structs import replace

from tracerig.conventions import genai
from tracerig.conventions.otlp import Attributes, Record, Span
from tracerig.conventions.reported import Reported, Values
from tracerig.conventions.shapes import message

_MILLISECOND = 10**6


def calls(spans: Sequence[Span], records: Sequence[Record]) -> list[Reported]:
    asked = {
        each.attributes.get("request_body_id"): each for each in records if each.name == "api_request_body"
    }
    answered = {
        each.attributes.get("message.id"): each for each in records if each.name == "api_response_body"
    }
    unanswered = asked.keys() - {each.attributes.get("request_body_id") for each in answered.values()}

    def read(span: Span) -> Reported:
        # The records are not in the span. The reply's id leads to its body, and that to the request's.
        if (reply_id := span.attributes.get("gen_ai.response.id")) and (response := answered.get(reply_id)):
            return _read(span, asked.get(response.attributes.get("request_body_id")), response)
        begun = span.start_ns - _MILLISECOND
        meanwhile = [asked[key] for key in unanswered if begun <= asked[key].time_ns <= span.end_ns]
        return _read(span, max(meanwhile, key=lambda each: each.time_ns, default=None), None)

    return [read(span) for span in spans if span.name == "claude_code.llm_request"]


def _read(span: Span, request: Record | None, response: Record | None) -> Reported:
    halves = {"api_request_body": request, "api_response_body": response}
    bodies = Values({name: record.attributes.get("body") for name, record in halves.items() if record})
    content: Attributes = {}
    if asked := bodies.get(dict[str, Any], "api_request_body"):
        turns = asked["messages"] if isinstance(asked.get("messages"), list) else []
        system = {"role": "system", "content": asked.get("system")}
        content["gen_ai.input.messages"] = [message(each) for each in (system, *turns)]
    if answered := bodies.get(dict[str, Any], "api_response_body"):
        content["gen_ai.output.messages"] = [message(answered)]
    reported = genai.read(span, content | span.attributes)
    return replace(reported, problems=(*reported.problems, *bodies.problems))
