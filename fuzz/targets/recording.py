"""Whatever the traffic, it is stored without a fault, and the trace can be shown, viewed and exported."""

from collections.abc import Iterator
from pathlib import Path

import msgspec

from fuzz.inputs import Script, as_script, from_script, scratch
from fuzz.targets import replies
from fuzz.traffic import connections
from tests.recorder.helpers import ROOT, ScriptedEngine
from tracerig.model.evidence import Evidence
from tracerig.present import evidence, otlp
from tracerig.present.outline import outline
from tracerig.present.view import render
from tracerig.recorder import open_trace
from tracerig.recorder.capture.events import Data, Lost


def seeds() -> Iterator[bytes]:
    yield from connections()
    for sent, received in map(replies.exchange, replies.seeds()):
        # A body that runs until the close can be mutated to any length.
        yield from_script([("outbound", sent), ("inbound", received.replace(b"Content-Length", b"Was", 1))])


def run(data: bytes) -> None:
    script = as_script(data)
    with open_trace(recorded(script)) as trace:
        assert not [each for each in trace.diagnostics if each.code == "recorder-fault"]
        stored = sum(len(row.data) for row in trace.rows())
        assert stored == sum(len(step) for _, step in script if isinstance(step, bytes))
        list(outline(trace, full=True))
        list(render(trace))
        msgspec.json.decode(b"".join(otlp.as_json(trace, content=True)))
        msgspec.json.decode(b"".join(evidence.as_json(trace, content=True)), type=Evidence)


def recorded(script: Script) -> Path:
    """The trace of one connection."""
    path = scratch() / "trace.db"
    path.unlink(missing_ok=True)
    with ScriptedEngine(path) as engine:
        stream = engine.open()
        for direction, step in script:
            if isinstance(step, bytes):
                engine.emit(Data, ROOT, stream, direction, "f", step)
            else:
                engine.emit(Lost, ROOT, stream, direction, step.size or 1)
    assert engine.writer.failure is None
    return path
