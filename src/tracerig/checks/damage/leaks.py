"""Damage that adds what a trace must not hold."""

import base64
from random import Random

import hpack
from hyperframe.frame import HeadersFrame
from msgspec.structs import replace

from tracerig.checks.damage.choosing import NothingToDamage
from tracerig.checks.trial import Trial
from tracerig.checks.truth import calls_on
from tracerig.model.evidence import Action, Evidence, Request, Row
from tracerig.model.masking import H2_PREFACE


def leak_key(trial: Trial, random: Random) -> Evidence:
    evidence = trial.evidence
    value = f"Bearer {trial.subject.key}"
    header = f"Authorization: {value}\r\n".encode()
    notes = [header.decode().strip(), header.hex(), base64.b64encode(header[random.randrange(3) :]).decode()]
    if not evidence.rows or random.random() < 0.5:
        return replace(evidence, diagnostics=(*evidence.diagnostics, f"sent {random.choice(notes)}"))
    block = HeadersFrame(1, hpack.Encoder().encode([("authorization", value)]), flags=["END_HEADERS"])
    data = random.choice([b"GET / HTTP/1.1\r\n" + header + b"\r\n", H2_PREFACE + block.serialize()])
    # In rows so short that none holds a telling part of the key.
    like = replace(evidence.rows[0], stream="leak", direction="outbound")
    rows = [replace(like, data=data[at : at + 5]) for at in range(0, len(data), 5)]
    return replace(evidence, rows=(*evidence.rows, *rows))


def add_bystander(trial: Trial, random: Random) -> Evidence:
    """As a tracer would that watches the whole machine: rows if it keeps rows, and the call."""
    evidence = trial.evidence
    if not (made := calls_on(trial.truth.bystander)):
        raise NothingToDamage("the ledger has no call of a bystander")
    call, _, connection = random.choice(made)
    pid = connection.owners[0].pid if connection.owners else None
    rows: list[Row] = []
    for like in evidence.rows[:1]:
        rows.append(
            replace(like, stream="bystander", pid=pid, direction="outbound", data=connection.outbound.data)
        )
        rows.append(
            replace(like, stream="bystander", pid=pid, direction="inbound", data=connection.inbound.data)
        )
    actions = [
        Action(id="bystander-call", kind="llm.call", pid=pid, status=call.outcome),
        Action(
            id="bystander-request",
            kind="llm.request",
            pid=pid,
            request=Request(model=call.model, body=call.body),
        ),
        Action(
            id="bystander-response", kind="llm.response", pid=pid, status=call.outcome, response=call.reply
        ),
    ]
    return replace(evidence, rows=(*evidence.rows, *rows), actions=(*evidence.actions, *actions))
