"""Content is stored once and compressed, and comes back byte for byte."""

import json
import sqlite3
from contextlib import closing
from random import Random

import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from tests.recorder.helpers import KEY, ROOT, START_NS, ScriptedEngine, request, response
from tracerig.checks.layers import Budget, layers
from tracerig.cli import main
from tracerig.errors import InputError
from tracerig.recorder import open_trace
from tracerig.tracefile import content
from tracerig.tracefile.records import Row

NOISE = Random(1).randbytes(400_000)
CUTS = st.tuples(st.integers(0, len(NOISE)), st.sampled_from([0, 1, 100, 3000, 20_000, 300_000]))


@given(st.lists(st.tuples(st.integers(1, 3), st.sampled_from(["outbound", "inbound"]), CUTS, st.booleans())))
@settings(deadline=None, max_examples=40)
def test_rows_come_back_as_they_were_given(tmp_path_factory, steps):
    path, rows = tmp_path_factory.mktemp("rows") / "t.db", []
    with pytest.MonkeyPatch.context() as patch, ScriptedEngine(path) as engine:
        patch.setattr(content, "_CHUNKS_REMEMBERED", 50)
        patch.setattr(content, "_CACHE_BYTES", 200_000)
        for stream, direction, (start, size), commit in steps:
            data = NOISE[start : start + size]
            rows.append(Row(stream, direction, START_NS, ROOT, "write", data, 0 if data else 7))
            engine.writer.add_row(rows[-1])
            if commit:
                engine.writer.commit()
        engine.writer.commit()
        with open_trace(path) as trace:
            assert list(trace.rows()) == rows


def converse(path, write_bytes, turns=100):
    """The words are noise, so compression alone would gain little."""
    random, messages, sent = Random(2), [], []
    with ScriptedEngine(path) as engine:
        stream = engine.open()
        for _ in range(turns):
            messages.append({"role": "user", "content": random.randbytes(1500).hex()})
            sent.append(request(json.dumps({"model": "m", "messages": messages}).encode()))
            for at in range(0, len(sent[-1]), write_bytes):
                engine.write(stream, sent[-1][at : at + write_bytes])
            engine.read(stream, response())
    return b"".join(sent).replace(KEY, b"*" * len(KEY)), messages


@pytest.mark.parametrize("write_bytes", [1 << 20, 16384])
def test_a_conversation_that_is_sent_again_and_again_is_kept_once(path, write_bytes):
    sent, messages = converse(path, write_bytes)
    assert main(["view", str(path)]) == 0
    assert path.stat().st_size < len(sent) / 5
    assert path.with_suffix(".html").stat().st_size < len(sent) / 5
    with open_trace(path) as trace:
        assert b"".join(row.data for row in trace.rows() if row.direction == "outbound") == sent
        assert trace.request(list(trace.calls())[-1]).body["messages"] == messages


def test_the_secrets_check_can_see_into_the_blocks(path):
    with ScriptedEngine(path) as engine:
        engine.call(prompt=(said := "a needle that nothing masks " * 300))
    packed = path.read_bytes()
    assert said[:100].encode() not in packed
    assert any(said[:100].encode() in layer.data for layer in layers(packed, Budget()))


@pytest.mark.parametrize(
    "harm",
    [
        "DELETE FROM blocks",
        "UPDATE blocks SET data = substr(data, 1, length(data) / 2)",
        "UPDATE blocks SET data = CAST(substr(data, 1, 200) || 'xx' || substr(data, 203) AS BLOB)",
        "UPDATE rows SET pieces = '[[1, 0, 99999999]]'",
        "UPDATE rows SET pieces = '[1]'",
    ],
)
def test_damaged_content_is_called_so(path, harm):
    converse(path, 1 << 20, turns=3)
    with closing(sqlite3.connect(path)) as db, db:
        db.execute(harm)
    with open_trace(path) as trace, pytest.raises(InputError, match="is damaged"):
        list(trace.rows())
