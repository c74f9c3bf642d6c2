"""What a `Trace` hands out keeps its fields, whichever module defines the records. Names are only added."""

from pathlib import Path

import pytest

from tracerig.recorder import open_trace

TRACE = Path(__file__).parents[1] / "recorder/fixtures/format-1.db"
RECORDS = {
    "id name command tracer_version start_ns end_ns returncode": lambda trace: trace.run,
    "id pid source library server_port": lambda trace: trace.streams[1],
    "stream direction time_ns pid symbol data lost": lambda trace: next(trace.rows()),
    "id parent role pid start_ns end_ns status detail kind": lambda trace: next(trace.actions()),
    "parent child role": lambda trace: next(trace.links()),
    "model body messages": lambda trace: trace.request(next(trace.calls())),
    "path run state health diagnostics streams lost_bytes end_ns": lambda trace: trace,
}
DETAILS = {
    "process.exec": "executable argv returncode",
    "agent.invocation": "executable",
    "http.message": "stream direction protocol method path authority status headers body_size body_sha256"
    " problem",
    "llm.call": "stream api model authority websocket prewarm request_sha256 request response response_sha256"
    " http_status first_chunk_ns reason",
    "llm.request": "model body messages",
    "llm.response": "model id reply",
}


def missing(record, names):
    return [name for name in names.split() if not hasattr(record, name)]


@pytest.mark.parametrize("names", RECORDS)
def test_a_record_has_its_fields(names):
    with open_trace(TRACE) as trace:
        assert missing(RECORDS[names](trace), names) == []


@pytest.mark.parametrize("kind", DETAILS)
def test_an_actions_detail_has_its_fields(kind):
    with open_trace(TRACE) as trace:
        assert missing(next(trace.actions(kind)).detail, DETAILS[kind]) == []
