from pathlib import Path

import pytest
from msgspec.structs import replace

from tests.suite.helpers import subjects, tracerig

# Between them, these runs hold every field of the evidence.
CHECKS = [
    "sdk-tool-loop sdk-reasoning --run=anthropic",
    "sdk-token-counts --run=anthropic --run=openai-responses",
    "hard-h2-streams hard-retry-429 langgraph-openai",
    "sdk-tool-loop sdk-parts sdk-image sdk-cut-stream --run=openai-chat --tracer=otel",
    "./linked-image --tracer=otel",
]


@pytest.fixture(scope="session")
def real_runs(tmp_path_factory):
    """Runs of real SDKs under real tracers, as they were saved, each with the levels that it passes."""
    runs = {}
    for arguments in CHECKS:
        out = tmp_path_factory.mktemp("real")
        done = tracerig("check", *arguments.split(), "--seed=11", "--out", out, cwd=Path(__file__).parent)
        assert done.returncode == 0, done.stdout
        # The two that are left out search for what must be absent, and compare no field.
        levels = (
            ["llm", "otel"] if "otel" in arguments else ["bytes", "http", "llm", "graph", "otel", "process"]
        )
        runs |= {name: (subject, levels) for name, subject in subjects(out).items()}
    return runs


@pytest.fixture(scope="session")
def effects_run(tmp_path_factory):
    """One for `files`, `network` and `mcp`, less the hundreds of reads outside its folder, and its spans."""
    out = tmp_path_factory.mktemp("real")
    done = tracerig("check", "tools-mcp-sdk", "--run=stdio", "--seed=11", "--out", out)
    assert done.returncode == 0, done.stdout
    (subject,) = subjects(out).values()
    actions = subject.evidence.actions
    kept = (x for x in actions if x.kind[:4] != "file" or (x.file and subject.effects.work in x.file.path))
    return replace(subject, evidence=replace(subject.evidence, actions=tuple(kept), links=(), otlp=None))
