"""`llm`: the ledger's calls, each once, with what was asked and what was answered."""

from collections import Counter

from tracerig.checks.calls.fields import Claim
from tracerig.checks.calls.tying import miscount, tie
from tracerig.checks.failure import Failure, Findings, count
from tracerig.checks.trial import Trial

_KINDS = ("llm.call", "llm.request", "llm.response")


def check(trial: Trial, findings: Findings) -> str:
    whole, requests, responses = (trial.actions.of(kind) for kind in _KINDS)
    linked = [Claim(call, *trial.actions.halves(call)) for call in whole]
    # Links are not required, so a half that no call links is a claim of its own.
    of_half = {id(half): claim for claim in reversed(linked) for half in claim.actions}
    by_kind = (
        linked,
        [of_half.get(id(each)) or Claim(None, each, None) for each in requests],
        [of_half.get(id(each)) or Claim(None, None, each) for each in responses],
    )
    tied: set[frozenset[int]] = set()
    for kind, claims in zip(_KINDS, by_kind, strict=True):
        if (same := frozenset(map(id, claims))) not in tied:
            tied.add(same)
            tie(trial, findings, claims, kind)
    if len({len(whole), len(requests), len(responses)}) > 1 and not trial.truth.side:
        findings.add(miscount(trial, {kind: len(trial.actions.of(kind)) for kind in _KINDS}, "action"))
    if findings.wrong and trial.evidence.diagnostics and not trial.evidence.rows:
        findings.add(Failure(f"the evidence notes: {'; '.join(trial.evidence.diagnostics[:3])}"))

    tally = Counter(each.status for each in whole)
    outcomes = ", ".join(f"{number:,} {outcome}" for outcome, number in tally.items())
    bodies = all(each.request and each.request.body is not None for each in requests)
    tools = sum(len(each.response.tool_calls) for each in responses if each.response)
    return (
        f"{count(len(whole), 'call')} ({outcomes}) with the ledger's model, "
        f"{'whole request body' if bodies else 'request messages'}, text, reasoning, "
        f"usage and {count(tools, 'tool call')}"
    )
