"""Evidence is written by other people's code. Whatever fits the format gets a verdict, not a traceback."""

import contextlib
import random

import msgspec
from msgspec.structs import replace

from tests.checks.helpers import call, run, tool_turn
from tracerig.checks import SABOTAGE, NothingToDamage, judge, sabotage
from tracerig.model.evidence import Evidence

ODD = [
    None,
    "",
    "\0",
    "call0",
    "llm.request",
    "llm.call.response",
    "error",
    0,
    -1,
    2**70,
    1.5,
    True,
    [],
    {},
    [None],
]


def slots(value):
    for key in value if isinstance(value, dict) else range(len(value)):
        yield value, key
        if isinstance(value[key], dict | list):
            yield from slots(value[key])


def test_any_evidence_gets_a_verdict():
    subject = run(tool_turn(), [call(2, outcome="error")], protocol="h2", tool_exec="echo ran")
    text, draw, verdicts = msgspec.json.encode(subject.evidence), random.Random(0), []
    while len(verdicts) < 640:
        document = msgspec.json.decode(text)
        part = document[draw.choice(["rows", "actions", "actions", "links", "otlp"])]
        for holder, key in draw.sample(list(slots(part)), 2):
            holder[key] = draw.choice(ODD)
        try:
            odd = replace(subject, evidence=msgspec.json.decode(msgspec.json.encode(document), type=Evidence))
        except msgspec.ValidationError:
            continue
        verdicts += [check.verdict for check in judge(odd)]
        with contextlib.suppress(NothingToDamage):
            sabotage(draw.choice(list(SABOTAGE)), odd)
    assert set(verdicts) == {"pass", "fail"}
