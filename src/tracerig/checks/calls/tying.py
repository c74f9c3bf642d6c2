"""Tying each claimed call to its own call in the ledger, and naming all that is left over or differs."""

from collections.abc import Collection, Mapping, Sequence

from tracerig.checks.calls.fields import Claim
from tracerig.checks.calls.index import NONE
from tracerig.checks.circumstances import CLOCK_NS, LATE_NS, Clock, compare_server
from tracerig.checks.comparison import Comparison
from tracerig.checks.failure import Failure, Findings, count
from tracerig.checks.pairing import Pairing, pair, pair_in_turn
from tracerig.checks.trial import Trial
from tracerig.checks.truth import Made, owners
from tracerig.model.llm import Reply

# The fields that tell one call from another.
_TELLING = {"body", "messages", "text", "tool calls", "input tokens", "output tokens", "response id"}
# A claim that resembles no call is held against this many of those that are left.
_MOST_TRIED = 64


def tie(
    trial: Trial,
    findings: Findings,
    claims: Sequence[Claim],
    noun: str,
    named: Mapping[int, frozenset[int]] | None = None,
) -> dict[int, int]:
    """For each claim that has a call, that call. `named` has the calls to which a claim is bound already."""
    made, named = trial.truth.made, named or {}
    # The conventions make one span of a call and the SDK's retries.
    folded = all(action.coarse_status for claim in claims for action in claim.actions[:1]) and not named
    needed = [
        index for index in trial.truth.needed if not (folded and claims and index in trial.truth.retried)
    ]
    alike = [trial.calls.fitting(claim) for claim in claims]
    alike = [
        each & named[at] if at in named and not each <= named[at] else each for at, each in enumerate(alike)
    ]
    pairing, fits = _paired(trial, claims, alike, needed)
    tied, free = pairing.truth_of, set(trial.calls.all) - set(pairing.truth_of.values())
    extra = []
    for at in pairing.extra:
        bound = free & named.get(at, NONE)
        if fits[at]:
            index = None
        elif len(bound) == 1:
            [index] = bound
        else:
            index = _nearest(trial, claims[at], bound if at in named else free, needed)
        if index is None:
            extra.append(at)
        else:
            tied[at] = index
            free.remove(index)
    for at, index in sorted(tied.items(), key=lambda each: each[1]):
        claim = claims[at]
        if at in pairing.extra and not claim.source and trial.calls.recognised(*claim[1:3]) == NONE:
            findings.add(Failure(f"{claim} joins the request of one call to the response of another"))
        compared = _compare(trial, claim, index)
        findings.add(*(wrong.failure(made[index], made[index].call.index) for wrong in compared.wrong))
        findings.miss(*compared.unreported)
    for index in sorted(free & set(needed)):
        lost = f"no {noun} stands for {made[index]} ({_described(made[index])})"
        findings.add(Failure(lost, call=made[index].call.index, field="lost call"))
    findings.add(*(_extra(trial, claims[at], fits[at]) for at in extra))
    if not free.isdisjoint(set(trial.truth.needed) - set(needed)):
        findings.miss("attempts that were retried")
    return tied


def miscount(trial: Trial, seen: dict[str, int], noun: str) -> Failure:
    least, most = len(trial.truth.needed), len(trial.truth.made)
    optional = f" (and {most - least:,} that may be left out)" if most > least else ""
    found = ", ".join(count(number, f"{kind} {noun}") for kind, number in seen.items())
    return Failure(
        f"the ledger has {count(least, 'call')}{optional}, but the trace has {found}", field="count"
    )


def _paired(
    trial: Trial, claims: Sequence[Claim], alike: list[frozenset[int]], needed: Collection[int]
) -> tuple[Pairing, list[frozenset[int]]]:
    if all((a.server, a.start_ns, a.end_ns) == (None, None, None) for each in claims for a in each.actions):
        return pair(alike, lambda each: each, needed), alike
    starts = [claim.actions[0].start_ns for claim in claims]
    return pair_in_turn(
        alike, starts, lambda at, index: not circumstances(trial, claims[at], index).wrong, needed
    )


def _compare(trial: Trial, claim: Claim, index: int) -> Comparison:
    return trial.calls.compare(claim, index) | circumstances(trial, claim, index)


def _nearest(trial: Trial, claim: Claim, free: Collection[int], needed: Collection[int]) -> int | None:
    """The call that a faulty claim is about, unless it has content and none of it is a free call's."""
    hints = trial.calls.asked(claim.request) if claim.request else NONE
    hints |= trial.calls.recognised(None, claim.response) or NONE
    tried = sorted(hints.intersection(free) or free)[:_MOST_TRIED]
    scores = {}
    for index in tried:
        compared = _compare(trial, claim, index)
        scores[index] = len(compared.right & _TELLING), -len(compared.wrong), index in needed
    best = max(scores, key=scores.__getitem__, default=None)
    if best is None or scores[best][0]:
        return best
    blank = not claim.response or (claim.response.response or Reply()) == Reply()
    return best if best in needed and (blank or len(claim.actions) == 1) else None


def _extra(trial: Trial, claim: Claim, fits: frozenset[int]) -> Failure:
    for index in sorted(fits or trial.calls.recognised(claim.request, claim.response) or NONE)[:1]:
        twin = trial.truth.made[index]
        detail = f"{claim} is one too many: another stands for {twin}"
        return Failure(detail, call=twin.call.index, field="extra call")
    said = claim.response.response.text if claim.response and claim.response.response else ""
    quoted = f" (reply `{_cut(said)}`)" if said else ""
    return Failure(f"{claim} stands for no call in the ledger{quoted}", field="extra call")


def _described(made: Made) -> str:
    call = made.call
    last = next((each.text for each in reversed(call.messages) if each.text), "")
    return f"{call.api}, {call.outcome}, {count(len(call.messages), 'message')} ending in `{_cut(last)}`"


def _cut(text: str) -> str:
    return text if len(text) <= 80 else f"{text[:80]}…"


def circumstances(trial: Trial, claim: Claim, index: int) -> Comparison:
    into, made, truth = Comparison(), trial.truth.made[index], trial.truth
    times, whole = made.call.times, index not in truth.partly_read
    for action in claim.actions:
        holder = claim.holder(action)
        if action is claim.call and times:
            into.unreported += ["times"] if action.start_ns is None else []
            if action.start_ns is not None and action.start_ns == action.end_ns:
                into.fault(holder, "end time", "is the start time, and a call takes time")
        if not trial.expect.relayed and (action.server or action is claim.call):
            compare_server(into, holder, action.server, made.exchange, made.connection)
        if action.start_ns is None and action.end_ns is None:
            continue
        clock = Clock(into, holder, (action.start_ns, action.end_ns))
        clock.within(trial.subject.window)
        if action is claim.response:
            clock.began_hearing(times)
        else:
            clock.began_asking(times)
            clock.not_before("start", truth.built_on.get(index), "the reply that its request quotes began")
        if whole and action is not claim.request:
            clock.heard_all(times)
        clock.not_after(
            "end", truth.quoted_at.get(index), "a request that quotes its reply was answered", LATE_NS
        )
    if claim.source:
        _of_the_span(into, trial, claim, made)
    return into


def _of_the_span(into: Comparison, trial: Trial, claim: Claim, made: Made) -> None:
    assert claim.source
    span, times, waited = claim.source.span, made.call.times, claim.source.first_chunk_seconds
    pid = span.attributes.get("process.pid", span.resource.get("process.pid"))
    if not trial.expect.relayed and (held := owners([made.connection])):
        into.offer(str(span), "pid", min(held), pid, any(pid == each for each in held))
    if waited is not None and times and times.reply_began:
        least, most = times.reply_began - times.asked - CLOCK_NS, span.end_ns - span.start_ns + CLOCK_NS
        if not least <= waited * 1e9 <= most:
            bounds = f"the provider's wait of {max(least, 0) / 1e9:.3f} s and the span's {most / 1e9:.3f} s"
            into.fault(str(span), "time to first chunk", f"is {waited:.3f} s, which is not between {bounds}")
