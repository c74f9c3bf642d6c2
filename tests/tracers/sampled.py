"""The files in samples/, each of which is one real run's ledger and export."""

import json
from pathlib import Path

import msgspec

from tracerig.checks import Subject, judge
from tracerig.conventions import read_export
from tracerig.model.expect import Expect
from tracerig.model.ledger import Ledger
from tracerig.tracers.genai import from_spans


def load(name):
    return json.loads((Path(__file__).parent / "samples" / f"{name}.json").read_text("utf-8"))


def subject_of(sample, **expect):
    return Subject(
        ledger=msgspec.convert(sample["ledger"], Ledger),
        evidence=from_spans(sample["otlp"], sample["otlp_logs"]),
        expect=Expect(prints_reply=False, **expect),
        key="unused",
        marker=sample["marker"],
    )


def wrong_fields(sample, **expect):
    checks = judge(subject_of(sample, **expect), ["llm", "otel"])
    return tuple({each.field for each in check.findings} for check in checks)


def changed(sample, old, new):
    text = json.dumps([sample["otlp"], sample["otlp_logs"]])
    assert old in text
    otlp, logs = json.loads(text.replace(old, new))
    return sample | {"otlp": otlp, "otlp_logs": logs}


def exported(sample):
    return read_export(sample["otlp"], sample["otlp_logs"])[:2]
