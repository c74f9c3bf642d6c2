"""`otel`: valid OTLP, with a span for each request and response or a GenAI client span for each call."""

from collections import Counter

from tracerig.checks.actions import name
from tracerig.checks.calls import NONE, group
from tracerig.checks.failure import Failure, Findings, common_prefix, count, differ
from tracerig.checks.levels.llm import check_counts
from tracerig.checks.pairing import pair
from tracerig.checks.spans import Span, read_spans
from tracerig.checks.trial import Trial

_HALVES = ("llm.request", "llm.response")


def check(trial: Trial, findings: Findings) -> str:
    if trial.evidence.otlp is None:
        raise Failure("the evidence has no OTLP")
    spans = read_spans(trial.evidence.otlp)
    inferences = [span for span in spans.values() if span.is_inference]
    halves = [span for span in spans.values() if span.action("kind") in _HALVES]
    proven = []
    # A tracer that exports both forms is held to both.
    if halves:
        proven.append(_check_action_spans(trial, spans, halves))
    if inferences:
        proven.append(_check_genai_spans(trial, inferences))
    if not proven:
        raise Failure(
            f"the ledger has {count(len(trial.truth.needed), 'call')}, but among {count(len(spans), 'span')} "
            "there is no GenAI client span, and none for an llm.request or an llm.response"
        )
    return f"{count(len(spans), 'valid span')} whose parents resolve; {'; '.join(proven)}"


def _check_action_spans(trial: Trial, spans: dict[str, Span], halves: list[Span]) -> str:
    calls = {span.id: span for span in spans.values() if span.action("kind") == "llm.call"}
    kinds = Counter(span.action("kind") for span in spans.values())
    check_counts(trial, {kind: kinds[kind] for kind in ("llm.call", *_HALVES)}, "span")
    _check_action_ids(trial, [*calls.values(), *halves])
    _check_optional_calls(trial, list(calls.values()))
    taken: dict[tuple[str, object], Span] = {}
    for half in halves:
        # A span has one parent. Where that is an agent's span, its call is among its links.
        call = next((calls[each] for each in (half.parent, *half.links) if each in calls), None)
        if call is None or half.parent is None:
            parent = spans[half.parent] if half.parent else "nothing"
            raise Failure(f"{half} should be under the span of its llm.call, but is under {parent}")
        kind = half.action("kind")
        if taken.setdefault((call.id, kind), half) is not half:
            raise Failure(f"{call} has two {kind} spans under it")
        if action := trial.actions.by_id.get(str(call.action("id"))):
            own = trial.actions.halves(action)[kind == "llm.response"]
            if own and half.action("id") not in (None, own.id):
                raise Failure(f"{half} is under {call}, whose {name(action)} links {name(own)} instead")
    return f"a request span and a response span under each of {count(len(calls), 'call')}"


def _check_action_ids(trial: Trial, spans: list[Span]) -> None:
    """Where the evidence has both spans and actions, a span that names an action names its own."""
    seen = set()
    for span in spans:
        named, kind = span.action("id"), str(span.action("kind"))
        if named is None or not trial.actions.of(kind):
            continue
        action = trial.actions.by_id.get(str(named))
        if action is None or action.kind != kind:
            raise Failure(f"{span} names the action {named}, which is no {kind} of the trace")
        if named in seen:
            raise Failure(f"{name(action)} has two spans")
        seen.add(named)


def _check_optional_calls(trial: Trial, calls: list[Span]) -> None:
    """The span of a call that may be left out, such as a prewarm, does not make up for another's."""
    needed, counted = set(trial.truth.needed), 0
    for span in calls:
        action = trial.actions.by_id.get(str(span.action("id")))
        fits = trial.calls.recognised(*trial.actions.halves(action)) if action else None
        counted += not fits or not needed.isdisjoint(fits)
    if counted < len(needed):
        raise Failure(
            f"the ledger has {count(len(needed), 'call')} besides those that may be left out, "
            f"but the trace has {count(counted, 'llm.call span')} for them"
        )


def _line(model: object, input_tokens: object, output_tokens: object, failed: bool) -> str:
    return (
        f"model {model!r}, tokens in {input_tokens!r}, out {output_tokens!r}, {'failed' if failed else 'ok'}"
    )


def _claimed_line(span: Span) -> str:
    read = span.attributes.get
    tokens = read("gen_ai.usage.input_tokens"), read("gen_ai.usage.output_tokens")
    return _line(read("gen_ai.request.model"), *tokens, span.failed)


def _check_genai_spans(trial: Trial, spans: list[Span]) -> str:
    check_counts(trial, {"GenAI client": len(spans)}, "span")
    made = trial.truth.made
    truths = [
        _line(
            call.model,
            call.reply.usage.input_tokens,
            call.reply.usage.output_tokens,
            call.outcome != "success",
        )
        for call, _, _ in made
    ]
    claims = [_claimed_line(span) for span in spans]
    places = group([line] for line in truths)
    pairing = pair(claims, lambda line: places.get(line, NONE), trial.truth.needed)
    for index in pairing.extra:
        free = pairing.missing or trial.calls.all - set(pairing.truth_of.values())
        nearest = max(free, key=lambda each: common_prefix(truths[each].encode(), claims[index].encode()))
        raise differ(f"{spans[index]}, for {made[nearest]},", truths[nearest], claims[index])
    for index in pairing.missing:
        raise Failure(f"no GenAI client span stands for {made[index]}")
    return f"{count(len(spans), 'GenAI client span')} with the ledger's model, usage and outcome"
