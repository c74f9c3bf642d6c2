"""`isolation`: nothing in the trace comes from the bystander."""

import re
from collections.abc import Iterator

import msgspec

from tracerig.checks.actions import name
from tracerig.checks.failure import Failure, Findings, NotJudged, count
from tracerig.checks.spellings import spellings
from tracerig.checks.trial import Trial
from tracerig.checks.truth import Made, calls_on

# Enough of a reply to tell it from any other. It is looked for in this many of the bystander's calls.
_REPLY_CHARACTERS, _SHORTEST_REPLY, _REPLIES = 64, 12, 4


def check(trial: Trial, findings: Findings) -> str:
    subject = trial.subject
    made = calls_on(trial.truth.bystander)
    signs = {"key": spellings(subject.bystander_key, huffman=True)} if subject.bystander_key else {}
    if subject.bystander_marker:
        signs["marker"] = spellings(subject.bystander_marker)
    if replies := dict(_replies(trial, made[:_REPLIES])):
        signs["reply"] = replies
    for sign, needles in signs.items():
        found = trial.haystack.find(needles).values()
        findings.add(*(Failure(f"the bystander's {sign} is {where}") for where in found))
    if pids := trial.truth.bystander_pids:
        findings.add(*map(Failure, dict.fromkeys(_on_pids(trial, pids))))
    if not made:
        raise NotJudged("the bystander made no call, so its absence from the trace proves nothing")
    trial.haystack.require_whole()
    trial.require_matched_call()
    return (
        f"the bystander made {count(len(made), 'call')}; none of {trial.haystack.extent} "
        f"has its {', '.join([*signs, *(['pid'] if pids else [])])}"
    )


def _replies(trial: Trial, made: list[Made]) -> Iterator[tuple[bytes, str]]:
    """The text and the raw bytes of each reply, unless the workload was told the same."""
    said = msgspec.json.encode([(each.call.reply, each.call.body) for each in trial.truth.made])
    for call, _, connection in made:
        text = call.reply.text[:_REPLY_CHARACTERS]
        if len(text) >= _SHORTEST_REPLY and msgspec.json.encode(text)[1:-1] not in said:
            yield from spellings(text).items()
        received = connection.inbound.data[: connection.inbound.required]
        if received and not any(each.inbound.data.startswith(received) for each in trial.truth.connections):
            yield received, "as it was sent"


def _on_pids(trial: Trial, pids: set[int]) -> Iterator[str]:
    for row in trial.evidence.rows:
        if row.pid in pids:
            yield f"a row of stream {row.stream} is on the bystander's pid {row.pid}"
    for action in trial.evidence.actions:
        if action.pid in pids:
            yield f"{name(action)} is on the bystander's pid {action.pid}"
    # A bare number could be anything, so in text it counts only after the word: as a log or OTLP has it.
    numbers = "|".join(map(str, pids)).encode()
    labelled = re.compile(rb'pid(?:",\s*"value":\s*\{\s*"\w+)?["\s:=]{1,4}(' + numbers + rb")\b")
    for where, data in trial.haystack.parts():
        if pid := next((int(found[1]) for found in labelled.finditer(data)), None):
            yield f"the bystander's pid {pid} is in {where}"
