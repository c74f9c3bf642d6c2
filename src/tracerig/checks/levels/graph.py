"""`graph`: each call links its own request, response and HTTP messages, in a tree that holds every action."""

from collections import Counter
from collections.abc import Iterator
from graphlib import CycleError, TopologicalSorter
from typing import NamedTuple

from tracerig.checks.actions import CALL_REQUEST, CALL_RESPONSE, name
from tracerig.checks.calls import group
from tracerig.checks.failure import Failure, Findings, count, differ
from tracerig.checks.levels.http import claimed_hash, claimed_line, request_lines, response_lines
from tracerig.checks.pairing import pair
from tracerig.checks.trial import Trial
from tracerig.model.evidence import Action


class _Message(NamedTuple):
    line: str
    body_sha256: str | None
    # Whether another call links it too.
    shared: bool


class _Claim(NamedTuple):
    fits: frozenset[int]
    request: _Message | None
    response: _Message | None


def check(trial: Trial, findings: Findings) -> str:
    findings.add(*_broken_references(trial))
    if findings.wrong:
        return ""
    whole = trial.actions.of("llm.call")
    findings.add(*(fault for call in whole for fault in _misshapen(trial, call)))
    if not findings.wrong:
        findings.add(*_wrong_owners(trial, whole))
    findings.add(*_outside_the_tree(trial))
    evidence = trial.evidence
    return (
        f"own request, response and HTTP messages linked for {count(len(whole), 'call')}; "
        f"{count(len(evidence.links), 'link')} reach all {count(len(evidence.actions), 'action')} "
        f"from {count(len(evidence.roots), 'root')}"
    )


def _broken_references(trial: Trial) -> Iterator[Failure]:
    evidence, known = trial.evidence, trial.actions.by_id
    for repeated, times in Counter(action.id for action in evidence.actions).items():
        if times > 1:
            yield Failure(f"{times} actions have the id {repeated}")
    for link in evidence.links:
        for end in link.parent, link.child:
            if end not in known:
                yield Failure(
                    f"the {link.role} link from {link.parent} to {link.child} dangles: no action {end}"
                )
    yield from (Failure(f"the root {root} is no action") for root in evidence.roots if root not in known)


def _outside_the_tree(trial: Trial) -> Iterator[Failure]:
    try:
        TopologicalSorter(trial.actions.children).prepare()
    except CycleError as error:
        yield Failure(f"the links form a cycle: {' -> '.join(reversed(error.args[1]))}")
    reached = trial.actions.under(trial.evidence.roots)
    if lost := [name(action) for action in trial.evidence.actions if action.id not in reached]:
        yield Failure(f"{count(len(lost), 'action')} cannot be reached from the roots: {', '.join(lost)}")


def _misshapen(trial: Trial, call: Action) -> Iterator[Failure]:
    """A call links one request and one response, and each of those at most one HTTP message."""
    request, response = trial.actions.halves(call)
    rules = [(call, CALL_REQUEST, "llm.request", False)]
    # A call that the client left may have ended before any reply.
    unanswered = not trial.truth.partly_read.isdisjoint(trial.calls.recognised(request, None) or ())
    rules.append((call, CALL_RESPONSE, "llm.response", unanswered))
    rules += [(half, _message_role(half), "http.message", True) for half in (request, response) if half]
    for parent, role, kind, optional in rules:
        children = trial.actions.linked(parent, role)
        if [child.kind for child in children] != [kind] and (children or not optional):
            seen = ", ".join(map(name, children[:4])) or "nothing"
            yield Failure(f"{name(parent)} should link one {kind} as {role}, but links {seen}")
    if request and response:
        for other in trial.actions.linked(request, "llm.request.llm_response"):
            if other is not response:
                yield Failure(f"{name(request)} links {name(other)}, but its call has {name(response)}")


def _message_role(half: Action) -> str:
    return f"{half.kind}.http_message"


def _wrong_owners(trial: Trial, whole: list[Action]) -> Iterator[Failure]:
    made = trial.truth.made
    halves = [trial.actions.halves(call) for call in whole]
    linked = [half for both in halves for half in both if half]
    owners = Counter(half.id for half in linked)
    for half in trial.actions.of("llm.request") + trial.actions.of("llm.response"):
        if owners[half.id] != 1:
            yield Failure(f"{name(half)} should belong to 1 llm.call, but belongs to {owners[half.id]}")
    messages = {half.id: trial.actions.linked(half, _message_role(half)) for half in linked}
    uses = Counter(message.id for linked in messages.values() for message in linked)

    def message(half: Action | None) -> _Message | None:
        for each in messages[half.id] if half else ():
            return _Message(claimed_line(each), claimed_hash(each), uses[each.id] > 1)
        return None

    calls, claims = [], []
    for call, (request, response) in zip(whole, halves, strict=True):
        if fits := trial.calls.recognised(request, response):
            calls.append(name(call))
            claims.append(_Claim(fits, message(request), message(response)))
        else:
            fault = "are of no call in the ledger" if fits is None else "are of different calls"
            both = " and ".join(name(half) for half in (request, response) if half)
            yield Failure(f"{name(call)} links {both}, which {fault}")
    by_body: dict[str | None, frozenset[int]] = group([each.call.response_sha256] for each in made)

    def faultless(claim: _Claim) -> list[int]:
        # The hash keeps calls that differ in nothing else from each being tried against all.
        hashed = by_body.get(claim.response.body_sha256) if claim.response else None
        near = claim.fits & hashed if hashed else claim.fits
        return [index for index in near if not any(_faults(trial, claim, index, ""))]

    pairing = pair(claims, faultless, trial.truth.needed)
    taken = set(pairing.truth_of.values())
    for at in pairing.extra:
        if free := claims[at].fits - taken:
            taken.add(min(free))
            yield from _faults(trial, claims[at], min(free), calls[at])
        else:
            yield Failure(f"{calls[at]} stands for a call that another llm.call stands for")
    for index in pairing.missing:
        if index not in taken:
            lost = made[index]
            yield Failure(f"no llm.call links the request and the response of {lost}", call=lost.call.index)


def _faults(trial: Trial, claim: _Claim, index: int, call: str) -> Iterator[Failure]:
    """What is wrong with these HTTP messages, if they are meant for this call."""
    made, unread = trial.truth.made[index], index in trial.truth.partly_read
    exchange = made.exchange
    for half, message, lines, digest in (
        ("request", claim.request, request_lines(exchange), made.call.request_sha256),
        ("response", claim.response, response_lines(exchange), made.call.response_sha256),
    ):
        where = f"the http.message that {call} links for its {half}"
        certain = not (exchange.websocket or (unread and half == "response"))
        # The calls of a WebSocket have no messages of their own, and may share those of the upgrade.
        if message is None:
            if lines and certain:
                yield Failure(f"the llm.{half} of {call} links no http.message: expected `{lines[0]}`")
        elif message.line not in lines:
            yield differ(where, lines[0] if lines else "", message.line)
        elif message.shared and not exchange.websocket:
            yield Failure(f"{where} is linked by another call too")
        elif message.body_sha256 not in (None, digest) and certain:
            yield differ(f"the body's SHA-256 in {where}", digest, message.body_sha256)
