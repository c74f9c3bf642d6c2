"""A trace with tool calls, its recording, and a saved run with effects, as released. None is made again.

The run's folders were shortened, and its spans, reports and tracer's files were left out.
"""

import json
import shutil
from pathlib import Path

import pytest

from tests.replay.helpers import AGENT, Place
from tests.suite.helpers import levels, results, tracerig

HERE = Path(__file__).parent
# The agent's answer, and the hash of each reply, as it printed them in the recorded run.
PRINTED = """Tidied.
200 e768d39da25a5fa332dcacbfbffbe0ac7d2889c28b394e12e48aacd2eb4a41c2
200 86f56f6a46846d91763d823821fd5f08a0823922777b46041079711dca57f929
200 7d9e78c590c3590cc589b61ac8e838631aae3a4b6dc135807a3d9e2c0fe9a247
"""


def test_the_summary_keeps_its_keys():
    found = json.loads(tracerig("summary", HERE / "with-tools.db", "--json").stdout)
    assert [(each["name"], each["status"], each["exit_code"]) for each in found["tools"]] == [
        ("shell", "success", 0),
        ("shell", "error", 1),
    ]
    assert [(each["change"], each["path"]) for each in found["files"]] == [
        ("renamed", "/home/user/run/work/final.txt"),
        ("deleted", "/home/user/run/work/old.txt"),
    ]
    assert (found["calls"], found["hosts"][0]["connections"]) == (3, 3)


@pytest.mark.parametrize("name", ["with-tools.db", "recording-1.json"])
def test_it_replays_byte_for_byte(tmp_path, name):
    place = Place(tmp_path, {"work/draft.txt": "", "work/old.txt": ""})
    done = place.replay(HERE / name, [*AGENT, "Tidy up."], "--strict")
    assert (done.returncode, done.stdout) == (0, PRINTED), done.stderr


def test_the_saved_run_gets_its_verdicts_again(tmp_path):
    saved = shutil.copytree(HERE / "with-effects", tmp_path / "saved")
    assert tracerig("check", "--recheck", saved, "--out", tmp_path / "out").returncode == 0
    assert levels(results(tmp_path / "out")[0]) == levels(results(saved)[0])
    assert levels(results(saved)[0])["files"] == "pass"
