"""A reader that opens a running trace again gets only what changed, and misses nothing."""

from tests.recorder.helpers import ROOT, ScriptedEngine, request, response
from tracerig.recorder import open_trace
from tracerig.recorder.capture import events


class Follower:
    def __init__(self, path):
        self.path, self.revision = path, 0
        self.streams, self.rows, self.actions, self.links, self.diagnostics = {}, [], {}, set(), {}

    def look(self):
        """The kinds of the actions that changed."""
        with open_trace(self.path) as trace:
            changes, self.revision = trace.changes(self.revision), trace.revision
            actions = list(changes.actions)
            self.actions |= {action.id: action for action in actions}
            self.streams |= {stream.id: stream for stream in changes.streams}
            self.rows += changes.rows
            self.links |= set(changes.links)
            self.diagnostics |= {each.message: each for each in changes.diagnostics}
            assert self.actions == {action.id: action for action in trace.actions()}
            assert (self.streams, self.rows) == (trace.streams, list(trace.rows()))
            assert self.links >= set(trace.links())
            assert list(self.diagnostics.values()) == trace.diagnostics
        return sorted(action.kind for action in actions)


def test_each_look_brings_what_was_added_ended_or_moved(path):
    follower = Follower(path)
    with ScriptedEngine(path) as engine:

        def look():
            engine.writer.commit()
            return follower.look()

        engine.spawn(101, ROOT, b"ls")
        assert look() == ["process.exec"] * 2
        assert look() == []
        engine.write(stream := engine.open(), request())
        # Both execs move under the new agent.
        assert look() == [
            "agent.invocation",
            "http.message",
            "llm.call",
            "llm.request",
            *["process.exec"] * 2,
        ]
        engine.read(stream, response())
        assert look() == ["http.message", "llm.call", "llm.response"]
        for _ in range(2):
            engine.emit(events.Diagnostic, ROOT, "note", "again", False)
            assert look() == []
        assert follower.diagnostics["again"].count == 2
    assert follower.look() == ["agent.invocation", "process.exec"]
