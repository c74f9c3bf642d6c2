"""`llm`: the ledger's calls, each once, with what was asked and what was answered."""

from collections import Counter
from collections.abc import Callable
from functools import cache

from tracerig.checks import calls
from tracerig.checks.actions import name
from tracerig.checks.calls import NONE, Facts, group
from tracerig.checks.failure import Failure, Findings, common_prefix, count, differ
from tracerig.checks.pairing import Pairing, pair
from tracerig.checks.trial import Trial
from tracerig.checks.truth import Made
from tracerig.model.evidence import Action

_KINDS = ("llm.call", "llm.request", "llm.response")


def check(trial: Trial, findings: Findings) -> str:
    made, needed = trial.truth.made, trial.truth.needed
    whole, requests, responses = (trial.actions.of(kind) for kind in _KINDS)
    check_counts(trial, {kind: len(trial.actions.of(kind)) for kind in _KINDS}, "action")

    asked = pair([trial.calls.asked(each) for each in requests], lambda fits: fits, needed)
    _explain(
        trial,
        asked,
        requests,
        calls.claimed_request,
        lambda truth, claim: calls.true_request(truth, whole="body" in claim),
    )
    answered = pair([trial.calls.answered(each) for each in responses], lambda fits: fits, needed)
    _explain(trial, answered, responses, calls.claimed_response, lambda truth, _: calls.true_response(truth))
    _check_calls(trial, whole)
    for request in requests:
        if request.status != "success" and all(
            made[i].call.outcome == "success" for i in trial.calls.asked(request)
        ):
            raise differ(f"the status of {name(request)}", "success", request.status)

    tally = Counter(each.status for each in whole)
    outcomes = ", ".join(f"{number:,} {outcome}" for outcome, number in tally.items())
    bodies = all(each.request and each.request.body is not None for each in requests)
    tools = sum(len(each.response.tool_calls) for each in responses if each.response)
    return (
        f"{count(len(whole), 'call')} ({outcomes}) with the ledger's model, "
        f"{'whole request body' if bodies else 'request messages'}, text, reasoning, "
        f"usage and {count(tools, 'tool call')}"
    )


def check_counts(trial: Trial, seen: dict[str, int], noun: str) -> None:
    """There must be as many of each kind as there were calls. Prewarms count for all kinds or for none."""
    least, most = len(trial.truth.needed), len(trial.truth.made)
    if len(set(seen.values())) > 1 or not least <= min(seen.values()) <= most:
        optional = f" (and {most - least:,} that may be left out)" if most > least else ""
        found = ", ".join(count(number, f"{kind} {noun}") for kind, number in seen.items())
        raise Failure(f"the ledger has {count(least, 'call')}{optional}, but the trace has {found}")


def _check_calls(trial: Trial, whole: list[Action]) -> None:
    """Each `llm.call` has its outcome and, where it links a request and a response, those of one call."""
    made = trial.truth.made
    by_outcome = group([each.call.outcome] for each in made)
    narrowed = cache(lambda fits, status: fits & by_outcome.get(status, NONE))
    known = [trial.calls.recognised(*trial.actions.halves(each)) for each in whole]
    for action, fits in zip(whole, known, strict=True):
        if fits == NONE:
            raise Failure(f"{name(action)} joins the request of one call to the response of another")
    claims = [narrowed(fits or trial.calls.all, each.status) for each, fits in zip(whole, known, strict=True)]
    pairing = pair(claims, lambda fits: fits, trial.truth.needed)
    if pairing.missing and pairing.extra:
        truth, action = made[pairing.missing[0]], whole[pairing.extra[0]]
        if truth.call.outcome != action.status:
            raise differ(f"the outcome of {name(action)}, for {truth},", truth.call.outcome, action.status)
    if pairing.extra:
        raise Failure(f"{name(whole[pairing.extra[0]])} stands for a call that another llm.call stands for")
    if pairing.missing:
        raise Failure(f"no llm.call stands for {made[pairing.missing[0]]}")


def _explain(
    trial: Trial,
    pairing: Pairing,
    actions: list[Action],
    claimed: Callable[[Action], Facts],
    true: Callable[[Made, Facts], Facts],
) -> None:
    """Fail at the first difference between an action that is left over and the call that it is most like."""
    made = trial.truth.made
    if not pairing.extra:
        if pairing.missing:
            raise Failure(f"no {actions[0].kind} stands for {made[pairing.missing[0]]}")
        return
    action = actions[pairing.extra[0]]
    claim = claimed(action)
    free = pairing.missing or sorted(trial.calls.all - set(pairing.truth_of.values()))
    nearest = max((made[index] for index in free), key=lambda each: _likeness(true(each, claim), claim))
    truth = true(nearest, claim)
    part = next(part for part in truth if truth[part] != claim[part])
    raise differ(f"`{part}` in {name(action)}, for {nearest},", truth[part], claim[part])


def _likeness(truth: Facts, claim: Facts) -> tuple[int, int]:
    shared = (common_prefix(repr(truth[part]).encode(), repr(claim[part]).encode()) for part in truth)
    return sum(truth[part] == claim[part] for part in truth), sum(shared)
