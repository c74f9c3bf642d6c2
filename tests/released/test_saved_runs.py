"""format-1/ is the --out folder of a real check by tracerig 0.1.0, which every later release must read.

It has a pass, a failure, a skip and a case that drives agents, less the files that judging does not need
and the folder in stderr.log. It is never made again.
"""

import json
import shutil
from pathlib import Path

import pytest

from tests.suite.helpers import levels, results, tracerig

RUN = "builtin/curl/main"


@pytest.fixture
def saved(tmp_path):
    return shutil.copytree(Path(__file__).with_name("format-1"), tmp_path / "saved")


def holds(new, old):
    """Whether `new` is `old`, but for added keys."""
    if isinstance(old, dict):
        return all(key in new and holds(new[key], value) for key, value in old.items())
    if isinstance(old, list):
        return len(new) == len(old) and all(map(holds, new, old))
    return new == old


def test_a_recheck_gives_the_released_verdicts(saved, tmp_path):
    def verdicts(out):
        return {each["case"]: (each["verdict"], levels(each), each["seed"]) for each in results(out)}

    assert tracerig("check", "--recheck", saved, "--out", tmp_path / "out").returncode == 1
    assert verdicts(tmp_path / "out") == verdicts(saved)
    assert [each["verdict"] for each in results(saved)] == ["pass", "fail", "skipped", "pass"]


def test_its_evidence_is_really_judged(saved, tmp_path):
    done = tracerig("check", "curl", "--recheck", saved, "--sabotage=flip-row", "--out", tmp_path / "out")
    assert (done.returncode, levels(results(tmp_path / "out")[0])["bytes"]) == (1, "fail")


def test_a_merge_keeps_every_key(saved, tmp_path):
    assert tracerig("report", saved, "--out", tmp_path / "out").returncode == 0
    old, new = (json.loads((out / "results.json").read_bytes()) for out in (saved, tmp_path / "out"))
    assert holds(new, old)


@pytest.mark.parametrize(
    ("command", "name"),
    [
        ("report", "results.json"),
        ("check curl --recheck", "builtin/curl/case.json"),
        ("check curl --recheck", f"{RUN}/evidence.json"),
    ],
)
@pytest.mark.parametrize(
    ("content", "said"),
    [
        (b'{"runs": 7, "rows": 7, "results": 7, "version": 2}', "has format 2, of a newer tracerig"),
        (b'{"version": 1, "case": "\xff", "machine": "\xff", "roots": ["\xff"]}', "cannot read"),
        (b'{"version": 1, "', "cannot read"),
    ],
    ids=["newer", "not UTF-8", "cut short"],
)
def test_a_file_that_cannot_be_read_is_refused_by_name(saved, tmp_path, command, name, content, said):
    (saved / name).write_bytes(content)
    done = tracerig(*command.split(), saved, "--out", tmp_path / "out")
    assert done.returncode == 2
    assert said in done.stdout + done.stderr
    assert name in done.stdout + done.stderr
