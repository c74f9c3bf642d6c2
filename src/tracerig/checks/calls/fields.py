"""Every field of a call that a tracer may report, and what makes it right."""

from collections.abc import Iterator
from typing import Any, NamedTuple

import msgspec

from tracerig.checks.actions import name
from tracerig.checks.calls.history import History, from_messages
from tracerig.checks.calls.values import by_value, canonical, same_finish
from tracerig.checks.comparison import Comparison
from tracerig.checks.truth import Made
from tracerig.conventions import Reported
from tracerig.conventions.reported import tool_names
from tracerig.model.evidence import Action, Request
from tracerig.model.ledger import Call
from tracerig.model.llm import Reply, ToolCall

# Each setting of a request, and the keys under which the APIs take it.
_SETTINGS = {
    "max_tokens": ("max_tokens", "max_completion_tokens", "max_output_tokens", "maxOutputTokens"),
    "temperature": ("temperature",),
    "top_p": ("top_p", "topP"),
}


class Claim(NamedTuple):
    """An `llm.call` with the halves that it links, a half that none links, or the same read from a span."""

    call: Action | None
    request: Action | None
    response: Action | None
    # A span is held to its content only if it has some.
    source: Reported | None = None

    def holder(self, action: Action) -> str:
        return str(self.source.span) if self.source else name(action)

    @property
    def actions(self) -> list[Action]:
        return [each for each in self[:3] if isinstance(each, Action)]

    def __str__(self) -> str:
        return self.holder(self.actions[0])


def compare_content(claim: Claim, made: Made, history: History, *, partly_read: bool) -> Comparison:
    """`partly_read` says that the client may have stopped reading anywhere in the reply."""
    into = Comparison()
    if claim.request:
        compare_request(into, claim, made.call, history)
    for action in claim.call, claim.response:
        if action and not (claim.source and action is claim.response):
            same = action.status in _outcomes(action, made.call, partly_read)
            into.require(claim.holder(action), "outcome", made.call.outcome, action.status, same)
    if claim.response:
        compare_reply(into, claim, made.call, partly_read=partly_read)
        _compare_ending(into, claim, made, partly_read)
    if claim.source:
        _compare_span(into, claim.source, made, partly_read)
    return into


def model_of(request: Request) -> str | None:
    named = (request.body or {}).get("model")
    return request.model or (named if isinstance(named, str) else None)


def canonical_body(body: dict[str, Any]) -> bytes:
    return canonical(msgspec.json.encode(body))


def compare_request(into: Comparison, claim: Claim, call: Call, history: History) -> None:
    assert claim.request
    holder, request = claim.holder(claim.request), claim.request.request or Request()
    served = request.either_model and request.model is not None and request.model == call.response_model
    into.require(holder, "model", call.model, model_of(request), served)
    # The provider had the whole request, but a tracer may give it the status of its call.
    into.require(holder, "status", "success", claim.request.status, claim.request.status == call.outcome)
    if request.body is not None:
        into.require(holder, "body", canonical_body(call.body), canonical_body(request.body))
    # OpenTelemetry's conventions have no place for the texts that are embedded.
    optional = claim.source or ("embeddings" in call.api and request.body is None and not request.messages)
    if optional and request.conversation is None:
        into.unreported.append("messages")
        return
    faults = len(into.wrong)
    if request.conversation is not None:
        history.compare_words(into, holder, request.conversation)
    # Beside another form, `messages` that are empty were left out.
    alone = request.body is None and request.conversation is None
    if (request.messages or alone) and len(into.wrong) == faults:
        history.compare_words(into, holder, from_messages(request.messages or ()))
    if request.conversation is not None or alone:
        history.compare_parts(into, holder, request.conversation or ())


def compare_reply(into: Comparison, claim: Claim, call: Call, *, partly_read: bool) -> None:
    """What was said, and the two counts that every tracer must have."""
    assert claim.response
    holder, seen, sent = claim.holder(claim.response), claim.response.response or Reply(), call.reply
    said: dict[str, tuple[Any, Any, bool]] = {
        "text": (sent.text, seen.text, partly_read and sent.text.startswith(seen.text)),
        "reasoning": (
            sent.reasoning,
            seen.reasoning,
            partly_read and sent.reasoning.startswith(seen.reasoning),
        ),
        "tool calls": (
            _tools(sent),
            _tools(seen),
            _same_tools(sent.tool_calls, seen.tool_calls, partly_read),
        ),
    }
    for field, (expected, claimed, same) in said.items():
        if claim.source and (claim.source.answer is None or (field == "reasoning" and not claimed)):
            into.offer(holder, field, expected, None)
        else:
            into.require(holder, field, expected, claimed, same)
    for field in "input_tokens", "output_tokens":
        expected, claimed = getattr(sent.usage, field), getattr(seen.usage, field)
        # Anthropic's first event counts 1 token of output, and its last the whole.
        early = partly_read and (claimed is None or (field, claimed) == ("output_tokens", 1))
        into.require(holder, field.replace("_", " "), expected, claimed, early)


def _outcomes(action: Action, call: Call, partly_read: bool) -> Iterator[str]:
    """Other statuses that are as true as the call's own."""
    if partly_read:
        yield "incomplete"
    if action.coarse_status and (partly_read or call.outcome == "incomplete"):
        yield "error"
    if action.coarse_status and (partly_read or call.stopped == "stall"):
        yield "success"


def _tools(reply: Reply) -> list[tuple[str, str | None, str]]:
    return [(each.name, each.id, by_value(each.arguments)) for each in reply.tool_calls]


def _same_tools(sent: tuple[ToolCall, ...], seen: tuple[ToolCall, ...], partly_read: bool) -> bool:
    def same(one: ToolCall, other: ToolCall) -> bool:
        begun = partly_read and one.arguments.startswith(other.arguments)
        # Gemini has no ids, so a tracer may make one up.
        named = one.name == other.name and one.id in (None, other.id)
        return named and (begun or by_value(one.arguments) == by_value(other.arguments))

    return (len(seen) == len(sent) or (partly_read and len(seen) < len(sent))) and all(map(same, sent, seen))


def _compare_ending(into: Comparison, claim: Claim, made: Made, partly_read: bool) -> None:
    assert claim.response
    holder, seen, call = claim.holder(claim.response), claim.response.response or Reply(), made.call
    sent = call.reply
    for reason in (claim.source and claim.source.finish_reasons) or [seen.finish_reason or None]:
        true = [sent.finish_reason, *([None] if partly_read or call.outcome == "error" else [])]
        same = reason and any(same_finish(each, reason, tools=bool(sent.tool_calls)) for each in true)
        into.offer(holder, "finish reason", sent.finish_reason, reason, bool(same))
    # A ledger that has no times was written before any of the rest was kept.
    if call.times:
        for field in "cache_read_tokens", "cache_write_tokens", "reasoning_tokens":
            expected, claimed = getattr(sent.usage, field), getattr(seen.usage, field)
            into.offer(holder, field.replace("_", " "), expected, claimed, expected is None and claimed == 0)
    truths = {
        "response_model": ("served model", call.response_model, call.times),
        "response_id": ("response id", call.response_id, call.times),
        "http_status": ("HTTP status", made.exchange.status, not made.exchange.websocket),
    }
    for key, (field, expected, known) in truths.items():
        stating = [each for each in claim.actions if getattr(each, key) is not None] or [claim.response]
        for action in stating if known else ():
            claimed = getattr(action, key)
            # Where no reply named a model, the one that was asked for is no false statement about it.
            asked = key == "response_model" and expected is None and claimed == call.model
            into.offer(claim.holder(action), field, expected, None if claimed == "" else claimed, asked)


def _compare_span(into: Comparison, seen: Reported, made: Made, partly_read: bool) -> None:
    holder, call, status = str(seen.span), made.call, made.exchange.status
    for problem in seen.problems:
        into.fault(holder, "attributes", f"do not follow the conventions: {problem}")
    if seen.kind:
        into.require(holder, "span kind", seen.kind, seen.span.kind)
    if call.outcome == "success" and not partly_read:
        into.offer(holder, "error type", None, seen.error_type or None)
    elif (seen.error_type or "").isdecimal() and (status or 0) >= 400:
        into.require(holder, "error type", str(status), seen.error_type)
    config = call.body.get("toolConfig")  # Bedrock's place for them
    offered = call.body.get("tools") or (isinstance(config, dict) and config.get("tools")) or []
    # A tool that the API has built in has a type, which a tracer may give as its name.
    built_in = {each.get("type") for each in offered if isinstance(each, dict) and not any(tool_names(each))}
    claimed = None if seen.tools is None else sorted(name for name in seen.tools if name not in built_in)
    # The model is not shown a deferred tool until it searches for one.
    shown = [each for each in offered if not (isinstance(each, dict) and each.get("defer_loading"))]
    into.offer(
        holder, "offered tools", sorted(tool_names(offered)), claimed, claimed == sorted(tool_names(shown))
    )
    usage = call.reply.usage
    if seen.total_tokens is not None and seen.usage.input_tokens is not None and not partly_read:
        total = (usage.input_tokens or 0) + (usage.output_tokens or 0)
        into.require(holder, "total tokens", total, seen.total_tokens)
    nested = call.body.get("generationConfig")
    body = nested if isinstance(nested, dict) else call.body
    # A setting that the request left out has a default, which the ledger does not know.
    for setting, keys in _SETTINGS.items():
        if (expected := next((body[key] for key in keys if body.get(key) is not None), None)) is not None:
            into.offer(holder, setting, expected, seen.settings.get(setting))
    # A refusal is not streamed, whatever was asked.
    streamed = call.body.get("stream") if call.outcome == "error" else call.streamed
    if streamed is not None and "stream" in seen.settings:
        into.require(holder, "stream", streamed, seen.settings["stream"])
