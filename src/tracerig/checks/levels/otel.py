"""`otel`: valid OTLP, with a span for each action, or a span for each call in a known convention."""

from tracerig.checks.calls.fields import Claim
from tracerig.checks.calls.tying import miscount, tie
from tracerig.checks.failure import Failure, Findings, count
from tracerig.checks.spans import others
from tracerig.checks.spans.actions import HALVES, ActionSpans
from tracerig.checks.spans.tree import Tree
from tracerig.checks.trial import Trial
from tracerig.conventions import Reported, of_the_tracer, read_calls
from tracerig.conventions.genai_spans import is_inference


def check(trial: Trial, findings: Findings) -> str:
    if trial.evidence.otlp is None:
        raise Failure("the evidence has no OTLP")
    tree = Tree(trial.evidence.otlp, trial.evidence.otlp_logs)
    findings.add(*tree.faults())
    if findings.wrong:
        return ""
    of_actions, calls = ActionSpans(trial, tree, findings), read_calls(tree.spans, tree.records)
    proven = []
    # A tracer that exports both forms is held to both.
    if of_actions.of(*HALVES):
        of_actions.check()
        under = count(len(of_actions.of("llm.call")), "call")
        proven.append(f"a request span and a response span under each of {under}")
    if calls or any(map(others.operation, of_actions.of("llm.call"))):
        _check_calls(trial, findings, calls, of_actions)
        proven.append(f"{count(len(calls), 'GenAI client span')}, each true of its own call")
    if not proven:
        own = len(of_the_tracer(tree.spans))
        aside = f" (and {len(tree.spans) - own} of an SDK's own)" if own < len(tree.spans) else ""
        raise Failure(
            f"the ledger has {count(len(trial.truth.needed), 'call')}, but among "
            f"{count(own, 'span')}{aside} there is no GenAI client span, "
            "and none for an llm.request or an llm.response"
        )
    findings.add(*others.of_tools(trial, tree.spans), *others.of_requests(trial, tree.spans))
    findings.add(*others.of_agents(trial, tree, [each.span for each in calls]))
    return f"{count(len(tree.spans), 'valid span')} whose parents resolve; {'; '.join(proven)}"


def _check_calls(trial: Trial, findings: Findings, calls: list[Reported], of_actions: ActionSpans) -> None:
    claims = [Claim(*each.actions(each.span.span_id), source=each) for each in calls]
    named = {
        at: trial.calls.recognised(*trial.actions.halves(action)) or trial.calls.all
        for at, each in enumerate(calls)
        if (action := of_actions.action_of.get(each.span.id))
    }
    # Such a span is read as a call, so that `llm` can judge it, but no backend would take it for one.
    for span in (each.span for each in calls if each.kind):
        if (operation := others.operation(span)) is not None and not is_inference(span):
            said = f"{span} has the operation `{operation}`, which the conventions do not have for a call"
            findings.add(Failure(said, field="operation"))
    before = len(findings.wrong)
    tie(trial, findings, claims, "GenAI client span", named)
    # One span may cover the attempts that an SDK retried.
    least = len(set(trial.truth.needed).difference(() if named else trial.truth.retried))
    if len(findings.wrong) > before and not least <= len(calls) <= len(trial.truth.made):
        findings.wrong.insert(before, miscount(trial, {"GenAI client": len(calls)}, "span"))
