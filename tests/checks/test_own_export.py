"""The built-in tracer's OTLP export, judged as the spans of any other tracer would be."""

from msgspec.structs import replace

from tracerig.checks import judge
from tracerig.tracers.genai import from_spans


def test_the_export_passes_llm_from_its_spans_alone(real_runs):
    ours = {name: subject for name, (subject, levels) in real_runs.items() if "bytes" in levels}
    assert len(ours) > 5
    for name, subject in ours.items():
        (check,) = judge(replace(subject, evidence=from_spans(subject.evidence.otlp)), ["llm"])
        assert check.verdict == "pass", (name, check.detail)
