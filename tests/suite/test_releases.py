"""Probe finding holds no table of releases, so an older Claude Code passes the pinned one's case."""

import os

import pytest

from tests.suite.helpers import results, tracerig


@pytest.mark.parametrize("release", ["2.1.231", "2.1.358"])
def test_two_claude_code_releases_give_the_ledgers_calls(tmp_path, release):
    env = os.environ | {"TRACERIG_CLAUDE": release}
    done = tracerig("check", "claude-code", "--level=llm", "--strict", "--out", tmp_path, env=env)
    assert done.returncode == 0, done.stdout
    assert results(tmp_path)[0]["versions"] == {"claude": release}
