"""From a subject to a verdict for each level."""

from collections.abc import Iterable

from tracerig.checks import scenario
from tracerig.checks.failure import Failure, Findings, NotJudged, Printer
from tracerig.checks.levels import CHECKS
from tracerig.checks.subject import Subject
from tracerig.checks.trial import Trial
from tracerig.errors import InputError, suggest
from tracerig.model.result import DEFAULT_LEVELS, Check, Level


def took_place(subject: Subject) -> bool:
    """Whether the run did what its case set out to do, whatever the tracer made of it."""
    return what_went_wrong(subject) is None


def what_went_wrong(subject: Subject) -> str | None:
    """How the run differs from what its case set out to do, if it does."""
    try:
        scenario.confirm(Trial(subject))
    except Failure as failure:
        return Printer([subject.key, subject.bystander_key]).failed("llm", failure).detail
    return None


def judge(subject: Subject, levels: Iterable[Level] = DEFAULT_LEVELS) -> list[Check]:
    """One check for each level, in order. If the scenario did not take place, every level fails."""
    levels = list(levels)
    for level in levels:
        if level not in CHECKS:
            raise InputError(f"'{level}' is not a proof level.", suggest(level, CHECKS))
    if not (subject.key and subject.marker):
        raise InputError("a run cannot be judged without its key and its marker.", "Run the case again.")
    printer = Printer([subject.key, subject.bystander_key])
    trial = Trial(subject)
    try:
        scenario.confirm(trial)
    except Failure as failure:
        unmet = Failure(f"the scenario did not take place: {failure.detail}", failure.contrast)
        return [printer.failed(level, unmet) for level in levels]
    return [_judge(trial, level, printer) for level in levels]


def _judge(trial: Trial, level: Level, printer: Printer) -> Check:
    findings = Findings()
    try:
        return printer.check(level, "pass", CHECKS[level](trial, findings), findings)
    except NotJudged as reason:
        return printer.check(level, "not judged", str(reason), findings)
    except Failure as failure:
        findings.add(failure)
        return printer.check(level, "fail", "", findings)
