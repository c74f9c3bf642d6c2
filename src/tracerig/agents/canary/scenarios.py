"""The four scenarios, and what each requires."""

from collections.abc import Callable

from tracerig.agents.canary.findings import Finding
from tracerig.agents.canary.options import Scenario
from tracerig.agents.canary.trial import Stage, Trial
from tracerig.agents.turn import Turn, first_to_end
from tracerig.model.ledger import Call
from tracerig.model.script import Fault, Script

_AWKWARD = '"quoted" 100% ! & | < > ^ Привет'
_RECALL = "Use no tools. Reply with only the marker that I gave you earlier."
_LONG_TASK = "Use no tools. Count from 1 to 2000, one number on each line."


def play(stage: Stage, name: Scenario) -> Finding:
    scenario, script = _SCENARIOS[name]
    with Trial(stage, name, script) as trial:
        scenario(trial)
        return trial.conclude()


def _fresh(trial: Trial) -> None:
    session, marker = trial.session(), trial.marker()
    _answered(trial, trial.start(session, _asking_for(marker)), marker)
    trial.facts["generation"] = session.generation
    if (calls := trial.calls()) is not None:
        trial.require(any(_carries(trial, call, _asking_for(marker)) for call in calls), "prompt-not-intact")


def _resume(trial: Trial) -> None:
    session, marker = trial.session(), trial.marker()
    _answered(trial, trial.start(session, _asking_for(marker)), marker)
    if trial.failed:
        return
    first_id, first_generation = session.id, session.generation
    second = trial.start(session, _RECALL)
    _answered(trial, second, marker)
    trial.facts["same_provider_session"] = second.wait().session_id == first_id
    trial.facts["generation"] = session.generation
    trial.require(session.generation == first_generation + 1, "wrong-generation")
    if (calls := trial.calls()) is not None:
        both = (
            _carries(trial, call, _RECALL) and _carries(trial, call, _asking_for(marker)) for call in calls
        )
        trial.require(any(both), "history-lost")


def _parallel(trial: Trial) -> None:
    sessions, markers = (trial.session(), trial.session()), (trial.marker(0), trial.marker(1))
    outputs = (bytearray(), bytearray())
    turns = [trial.start(sessions[0], _asking_for(markers[0]), outputs[0])]
    # Two first runs of opencode race to create its database, and one dies. That is not about sessions.
    trial.wait_until_held(turns[0])
    turns.append(trial.start(sessions[1], _asking_for(markers[1]), outputs[1]))
    together = all(turn.active for turn in turns)
    first = turns.index(first_to_end(turns))
    _answered(trial, turns[first], markers[first])
    if turns[first].wait().ok:
        _answered(trial, turns[1 - first], markers[1 - first])
        trial.require(sessions[0].id != sessions[1].id, "same-session-id")
    else:
        # The provider would keep it waiting for the other.
        turns[1 - first].stop()
        trial.record(turns[1 - first], judge=False)
    trial.require(not any(markers[1 - each].encode() in outputs[each] for each in (0, 1)), "marker-leaked")
    if (calls := trial.calls()) is not None:
        # The provider answers neither until both are waiting for it.
        answered = [call for call in calls if call.outcome != "incomplete"]
        together &= all(any(_carries(trial, call, marker) for call in answered) for marker in markers)
        mixed = (all(_carries(trial, call, marker) for marker in markers) for call in calls)
        trial.require(not any(mixed), "marker-leaked")
    elif trial.vendor.early_session:
        together &= trial.overlapped
    trial.require(together, "not-concurrent")


def _stop(trial: Trial) -> None:
    turn = trial.start(trial.session(), _LONG_TASK)
    in_flight = trial.wait_until_in_flight(turn)
    turn.stop()
    # If it came to an end by itself, its own problems say why.
    stopped = turn.wait().stopped
    trial.record(turn, judge=not stopped)
    trial.require(in_flight and stopped, "not-in-flight")


def _asking_for(marker: str) -> str:
    return f"Use no tools. Reply with only the marker {marker}. Ignore the next line.\n{_AWKWARD}"


def _answered(trial: Trial, turn: Turn, marker: str) -> None:
    outcome, facts = trial.record(turn), trial.facts
    observed = trial.require(marker in outcome.text, "no-marker")
    facts["marker_observed"] = facts.get("marker_observed", True) and observed
    if "turn_end" in trial.vendor.reports:
        trial.require(outcome.count("turn_end") > 0, "no-completed-turn")
        facts["completed_turns"] = facts.get("completed_turns", 0) + outcome.count("turn_end")


def _carries(trial: Trial, call: Call, prompt: str) -> bool:
    return any(form in each.text for each in call.messages for form in (prompt, trial.vendor.as_sent(prompt)))


_SCENARIOS: dict[Scenario, tuple[Callable[[Trial], None], Script]] = {
    "fresh": (_fresh, Script()),
    "resume": (_resume, Script()),
    "parallel": (_parallel, Script(gather_clients=2)),
    "stop": (_stop, Script(faults=(Fault(kind="stall"),))),
}
