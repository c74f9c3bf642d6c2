"""Damage to actions, links and spans. It spares what a tracer may leave out, such as a prewarm."""

from collections.abc import Collection
from itertools import count
from random import Random

import msgspec
from msgspec.structs import replace

from tracerig.checks.actions import CALL_REQUEST, CALL_RESPONSE
from tracerig.checks.damage.choosing import changed, choose
from tracerig.checks.levels.http import claimed_line, request_lines
from tracerig.checks.spans.tree import Tree, stated
from tracerig.checks.trial import Trial
from tracerig.checks.truth import Made, owners
from tracerig.conventions import read_calls
from tracerig.model.evidence import Action, Evidence, Link, Request
from tracerig.model.llm import Reply


def drop_http(trial: Trial, random: Random) -> Evidence:
    lines = {line for index in trial.truth.needed for line in request_lines(trial.truth.made[index].exchange)}
    requests = [each for each in trial.actions.of("http.message") if claimed_line(each) in lines]
    return _without(trial.evidence, [choose(random, requests, "http.message of a call")])


def change_status(trial: Trial, random: Random) -> Evidence:
    responses = [
        (each, each.http) for each in trial.actions.of("http.message") if each.http and each.http.status
    ]
    # A response that no call links may be another peer's.
    of_calls = trial.actions.under(each.id for each in trial.actions.of("llm.response"))
    ours = [each for each in responses if each[0].id in of_calls] if trial.peers.allowed else responses
    action, http = choose(random, ours or responses, "http.message with a status")
    sent = {each.status for each in trial.subject.ledger.exchanges}
    status = next(each for each in count(201) if each not in sent)
    return changed(trial.evidence, action, http=replace(http, status=status))


def drop_call(trial: Trial, random: Random) -> Evidence:
    return _without(trial.evidence, _some_call(trial, random))


def duplicate_call(trial: Trial, random: Random) -> Evidence:
    evidence = trial.evidence
    copies = {each.id: replace(each, id=f"{each.id}-again") for each in _some_call(trial, random)}
    names = {old: copy.id for old, copy in copies.items()}
    links = [
        Link(
            parent=names.get(link.parent, link.parent),
            child=names.get(link.child, link.child),
            role=link.role,
        )
        for link in evidence.links
        if link.parent in names or link.child in names
    ]
    return replace(
        evidence,
        actions=(*evidence.actions, *copies.values()),
        links=(*evidence.links, *links),
        roots=(*evidence.roots, *(names[root] for root in evidence.roots if root in names)),
    )


def change_prompt(trial: Trial, random: Random) -> Evidence:
    marker = trial.subject.marker
    encoded = [(each, msgspec.json.encode(each.request).decode()) for each in trial.actions.of("llm.request")]
    action, text = choose(
        random, [each for each in encoded if marker in each[1]], "llm.request with the prompt"
    )
    request = msgspec.json.decode(text.replace(marker, _mistyped(marker, random)), type=Request)
    return changed(trial.evidence, action, request=request)


def change_text(trial: Trial, random: Random) -> Evidence:
    action, reply = choose(
        random, [each for each in _replies(trial) if each[1].text], "llm.response with text"
    )
    return changed(trial.evidence, action, response=replace(reply, text=_mistyped(reply.text, random)))


def change_usage(trial: Trial, random: Random) -> Evidence:
    counts = [
        (action, reply, field)
        for action, reply in _replies(trial)
        for field in ("input_tokens", "output_tokens")
        if getattr(reply.usage, field) is not None
    ]
    action, reply, field = choose(random, counts, "llm.response with usage")
    usage = replace(reply.usage, **{field: getattr(reply.usage, field) + 1})
    return changed(trial.evidence, action, response=replace(reply, usage=usage))


def empty(trial: Trial, random: Random) -> Evidence:
    evidence = trial.evidence
    choose(random, evidence.actions or evidence.rows, "rows or actions")
    return Evidence(version=1)


def cut_link(trial: Trial, random: Random) -> Evidence:
    roles = {CALL_REQUEST, CALL_RESPONSE}
    if not any(each.exchange.websocket or each.exchange.status is None for each in trial.truth.made):
        roles |= {"llm.request.http_message", "llm.response.http_message"}
    cut = choose(random, [link for link in trial.evidence.links if link.role in roles], "link of a call")
    return replace(trial.evidence, links=tuple(link for link in trial.evidence.links if link != cut))


def drop_span(trial: Trial, random: Random) -> Evidence:
    otlp = msgspec.json.decode(msgspec.json.encode(trial.evidence.otlp or {}))
    tree = Tree(otlp, trial.evidence.otlp_logs)
    spans = [] if any(tree.faults()) else tree.spans
    halves = [span for span in spans if stated(span, "action.kind") in ("llm.request", "llm.response")]
    models = {(made.call.model, made.call.reply.usage.output_tokens) for made in _needed(trial)}
    inferences = [
        each.span
        for each in read_calls(spans, tree.records)
        if (each.model, each.usage.output_tokens) in models
    ]
    dropped = choose(random, halves or inferences, "valid OTLP with a span of a call")
    for resource in otlp["resourceSpans"]:
        for scope in resource.get("scopeSpans", ()):
            kept = scope.get("spans", ())
            scope["spans"] = [
                each for each in kept if f"{each['traceId']}/{each['spanId']}".lower() != dropped.id
            ]
    return replace(trial.evidence, otlp=otlp)


def swap_process(trial: Trial, random: Random) -> Evidence:
    evidence = trial.evidence
    actions = _some_call(trial, random)
    choose(random, [each for each in actions if each.pid is not None], "call with a pid")
    # Another process of the trace is the likelier mistake, so take one if there is one.
    callers = owners(trial.subject.ledger.connections) | {
        each.pid or 0 for each in trial.actions.of("llm.call")
    }
    others = sorted({each.pid for each in evidence.actions if each.pid} - callers)
    pid = random.choice(others) if others else max(callers) + 1
    for action in actions:
        evidence = changed(evidence, action, pid=pid)
    return evidence


def _needed(trial: Trial) -> list[Made]:
    return [trial.truth.made[index] for index in trial.truth.needed]


def _some_call(trial: Trial, random: Random) -> list[Action]:
    """An `llm.call` that the trace must have, with the request and the response that it links."""
    needed, calls = set(trial.truth.needed), []
    for call in trial.actions.of("llm.call"):
        halves = trial.actions.halves(call)
        if (trial.calls.recognised(*halves) or trial.calls.all) & needed:
            calls.append([call, *filter(None, halves)])
    return choose(random, calls, "llm.call")


def _replies(trial: Trial) -> list[tuple[Action, Reply]]:
    return [(each, each.response) for each in trial.actions.of("llm.response") if each.response]


def _mistyped(text: str, random: Random) -> str:
    at = random.randrange(len(text))
    return text[:at] + ("y" if text[at] == "x" else "x") + text[at + 1 :]


def _without(evidence: Evidence, actions: Collection[Action]) -> Evidence:
    gone = {each.id for each in actions}
    return replace(
        evidence,
        actions=tuple(each for each in evidence.actions if each.id not in gone),
        links=tuple(link for link in evidence.links if link.parent not in gone and link.child not in gone),
        roots=tuple(root for root in evidence.roots if root not in gone),
    )
