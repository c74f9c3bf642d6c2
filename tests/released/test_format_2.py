"""A trace of format 2, and a saved run with a census, as they were released. Neither is made again.

The run's folders were shortened, and its reports and certificates were left out.
"""

import hashlib
import shutil
from pathlib import Path

import pytest

from tests.suite.helpers import levels, results, tracerig
from tracerig import open_trace
from tracerig.model.conversation import Text, Turn
from tracerig.model.llm import Usage

HERE = Path(__file__).parent
ROWS_SHA256 = "16a9b99ab7a12c205ea3d188d2926b0fe318970e9d76d8f1161e5671b27927d8"


def test_the_trace_opens_whole():
    with open_trace(HERE / "format-2.db") as trace:
        first, second = trace.calls()
        assert (first.text, first.response_model) == ("pong", "demo-2026-01-15")
        assert first.usage == Usage(9749, 409, 546, 273, 0)
        assert trace.request(second).conversation[-1] == Turn("user", (Text("again"),))
        assert trace.request(second).messages[0].text.endswith("rule-898 rule-899")
        assert hashlib.sha256(b"".join(row.data for row in trace.rows())).hexdigest() == ROWS_SHA256
        assert (trace.health, len(list(trace.actions())), len(list(trace.links()))) == ("clean", 15, 16)


@pytest.mark.parametrize("command", [["show"], ["view", "-o", "-"], ["export", "--content"]], ids=str)
def test_each_reader_takes_it(command):
    done = tracerig(*command, HERE / "format-2.db")
    assert (done.returncode, "pong" in done.stdout) == (0, True)


def test_the_saved_run_gets_its_verdicts_again(tmp_path):
    saved = shutil.copytree(HERE / "with-census", tmp_path / "saved")
    assert tracerig("check", "--recheck", saved, "--out", tmp_path / "out").returncode == 0
    assert levels(results(tmp_path / "out")[0]) == levels(results(saved)[0])
