"""The pytest plugin, as a user's own suite meets it."""

import os
import subprocess
import sys

from tests.replay.helpers import AGENT

SUITE = f"""
import os, pytest

@pytest.mark.tracerig_provider(text="all is well", commands=["cat tests.txt"])
def test_agent(tracerig_provider, tracerig_recording, tmp_path):
    (tmp_path / "tests.txt").write_text(os.environ["TESTS"])
    env = os.environ | {{"OPENAI_BASE_URL": tracerig_provider.base_url + "/v1", "OPENAI_API_KEY": "dummy"}}
    trace = tracerig_recording.run([*{AGENT}, "go"], env=env, cwd=tmp_path)
    assert list(trace.calls())[-1].text == "all is well"
    print("replayed:", tracerig_recording.replayed, "live calls:", len(tracerig_provider.ledger().calls))
"""


def test_the_record_modes(tmp_path):
    (tmp_path / "test_mine.py").write_text(SUITE)

    def pytest(tests, *flags):
        command = [sys.executable, "-m", "pytest", "-qs", "-p", "no:cacheprovider", *flags]
        env = os.environ | {"TESTS": tests}
        return subprocess.run(command, cwd=tmp_path, env=env, capture_output=True, text=True).stdout

    assert "there is no recording" in pytest("3 passed", "--tracerig-record=none")
    assert "replayed: False live calls: 2" in pytest("3 passed")
    assert (tmp_path / "recordings/test_mine/test_agent.json").exists()
    assert "replayed: True live calls: 0" in pytest("3 passed")
    assert 'call 2: tool result "3 passed" is now "1 failed"' in pytest("1 failed")
    assert "replayed: False live calls: 2" in pytest("1 failed", "--tracerig-record=new_episodes")
    assert "replayed: False live calls: 2" in pytest("1 failed", "--tracerig-record=all")


def test_loading_it_imports_nothing_else():
    code = "import sys, pytest; old = {*sys.modules}; import tracerig.pytest_plugin; "
    code += "print(*{*sys.modules} - old)"
    loaded = subprocess.run([sys.executable, "-c", code], capture_output=True, text=True).stdout.split()
    assert sorted(loaded) == ["tracerig", "tracerig.pytest_plugin"]
