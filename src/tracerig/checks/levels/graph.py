"""`graph`: each call links its own request, response and HTTP messages, in a tree that holds every action."""

from collections import Counter
from collections.abc import Iterator
from graphlib import CycleError, TopologicalSorter
from typing import NamedTuple

from tracerig.checks.actions import CALL_REQUEST, CALL_RESPONSE, name
from tracerig.checks.calls import group
from tracerig.checks.failure import Failure, Findings, count, differ
from tracerig.checks.levels.http import claimed_line, request_lines, response_lines
from tracerig.checks.pairing import pair
from tracerig.checks.trial import Trial
from tracerig.checks.truth import Made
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
    _check_references(trial)
    whole = trial.actions.of("llm.call")
    halves = [_halves(trial, call) for call in whole]
    owners = Counter(half.id for both in halves for half in both)
    for half in trial.actions.of("llm.request") + trial.actions.of("llm.response"):
        if owners[half.id] != 1:
            raise Failure(f"{name(half)} should belong to 1 llm.call, but belongs to {owners[half.id]}")
    _check_ownership(trial, whole, halves)
    _check_tree(trial)
    evidence = trial.evidence
    return (
        f"own request, response and HTTP messages linked for {count(len(whole), 'call')}; "
        f"{count(len(evidence.links), 'link')} reach all {count(len(evidence.actions), 'action')} "
        f"from {count(len(evidence.roots), 'root')}"
    )


def _check_references(trial: Trial) -> None:
    evidence, known = trial.evidence, trial.actions.by_id
    for repeated, times in Counter(action.id for action in evidence.actions).most_common(1):
        if times > 1:
            raise Failure(f"{times} actions have the id {repeated}")
    for link in evidence.links:
        for end in link.parent, link.child:
            if end not in known:
                raise Failure(
                    f"the {link.role} link from {link.parent} to {link.child} dangles: no action {end}"
                )
    for root in evidence.roots:
        if root not in known:
            raise Failure(f"the root {root} is no action")


def _check_tree(trial: Trial) -> None:
    try:
        TopologicalSorter(trial.actions.children).prepare()
    except CycleError as error:
        raise Failure(f"the links form a cycle: {' -> '.join(reversed(error.args[1]))}") from error
    reached = trial.actions.under(trial.evidence.roots)
    if lost := [action for action in trial.evidence.actions if action.id not in reached]:
        raise Failure(f"{count(len(lost), 'action')} cannot be reached from the roots, first {name(lost[0])}")


def _linked(trial: Trial, parent: Action, role: str, kind: str, *, optional: bool = False) -> list[Action]:
    children = trial.actions.linked(parent, role)
    if [child.kind for child in children] != [kind] and (children or not optional):
        seen = ", ".join(map(name, children[:4])) or "nothing"
        raise Failure(f"{name(parent)} should link one {kind} as {role}, but links {seen}")
    return children


def _halves(trial: Trial, call: Action) -> tuple[Action, Action]:
    [request] = _linked(trial, call, CALL_REQUEST, "llm.request")
    [response] = _linked(trial, call, CALL_RESPONSE, "llm.response")
    for other in trial.actions.linked(request, "llm.request.llm_response"):
        if other is not response:
            raise Failure(f"{name(request)} links {name(other)}, but its call has {name(response)}")
    return request, response


def _check_ownership(trial: Trial, whole: list[Action], halves: list[tuple[Action, Action]]) -> None:
    made = trial.truth.made
    messages = {
        half.id: _linked(trial, half, f"{half.kind}.http_message", "http.message", optional=True)
        for both in halves
        for half in both
    }
    uses = Counter(message.id for linked in messages.values() for message in linked)

    def message(half: Action) -> _Message | None:
        for each in messages[half.id]:
            digest = each.http.body_sha256 if each.http else None
            return _Message(claimed_line(each), digest, uses[each.id] > 1)
        return None

    claims = []
    for call, (request, response) in zip(whole, halves, strict=True):
        fits = trial.calls.recognised(request, response)
        if not fits:
            fault = "are of no call in the ledger" if fits is None else "are of different calls"
            raise Failure(f"{name(call)} links {name(request)} and {name(response)}, which {fault}")
        claims.append(_Claim(fits, message(request), message(response)))
    by_body: dict[str | None, frozenset[int]] = group([each.call.response_sha256] for each in made)

    def faultless(claim: _Claim) -> list[int]:
        # The hash keeps calls that differ in nothing else from each being tried against all.
        hashed = by_body.get(claim.response.body_sha256) if claim.response else None
        near = claim.fits & hashed if hashed else claim.fits
        return [index for index in near if not any(_faults(claim, made[index], ""))]

    pairing = pair(claims, faultless, trial.truth.needed)
    for index in pairing.extra:
        free = claims[index].fits - set(pairing.truth_of.values())
        if not free:
            raise Failure(f"{name(whole[index])} stands for a call that another llm.call stands for")
        raise next(_faults(claims[index], made[min(free)], name(whole[index])))
    for index in pairing.missing:
        raise Failure(f"no llm.call links the request and the response of {made[index]}")


def _faults(claim: _Claim, made: Made, call: str) -> Iterator[Failure]:
    """What is wrong with these HTTP messages, if they are meant for this call."""
    exchange = made.exchange
    for half, message, lines, digest in (
        ("request", claim.request, request_lines(exchange), made.call.request_sha256),
        ("response", claim.response, response_lines(exchange), made.call.response_sha256),
    ):
        where = f"the http.message that {call} links for its {half}"
        # The calls of a WebSocket have no messages of their own, and may share those of the upgrade.
        if message is None:
            if lines and not exchange.websocket:
                yield Failure(f"the llm.{half} of {call} links no http.message: expected `{lines[0]}`")
        elif message.line not in lines:
            yield differ(where, lines[0] if lines else "", message.line)
        elif message.shared and not exchange.websocket:
            yield Failure(f"{where} is linked by another call too")
        elif message.body_sha256 not in (None, digest) and not exchange.websocket:
            yield differ(f"the body's SHA-256 in {where}", digest, message.body_sha256)
