"""Who can have done what a run did beside its calls."""

import re

from tracerig.checks.failure import NotJudged
from tracerig.checks.trial import Trial
from tracerig.model.effects import Effects

_TOOL_PID = re.compile(r"\btool-pid=(\d{1,10})\b")


def effects_of(trial: Trial) -> Effects:
    if trial.subject.effects is None:
        raise NotJudged("the run's surroundings were not watched")
    return trial.subject.effects


def tool_pids(trial: Trial) -> set[int]:
    """As the scripted tool printed them into its result."""
    results = (result for made in trial.truth.made for result in made.call.tool_results)
    texts = (*results, trial.subject.stdout.decode(errors="replace"))
    return {int(pid) for text in texts for pid in _TOOL_PID.findall(text)}
