import subprocess
import sys

import msgspec

from tests.suite.helpers import tracerig
from tracerig.paths import shipped
from tracerig.report import read_results, write_reports


def test_it_is_made_from_results_alone_and_only_from_explained_ones(browser, tmp_path):
    def scoreboard():
        command = [
            sys.executable,
            "-m",
            "ci.scoreboard",
            scores,
            f"--out={tmp_path}/page",
            f"--docs={tmp_path}",
        ]
        return subprocess.run(command, cwd=shipped(), capture_output=True, text=True)

    tracerig("check", "hard-keep-alive", "--sabotage=change-text", "--out", scores := tmp_path / "scores")
    assert "an unexplained failure" in scoreboard().stderr
    found = read_results(scores)
    explained = [msgspec.structs.replace(each, known_failure="One | letter.") for each in found.results]
    write_reports(msgspec.structs.replace(found, results=tuple(explained)), scores)
    assert scoreboard().returncode == 0
    text = (tmp_path / "scoreboard.md").read_text()
    assert "| `hard-keep-alive` | ❌ 2/2 |\n| **cases that pass** | 0 of 1 |\n" in text
    assert "| `hard-keep-alive` | One \\| letter. |" in text
    assert (tmp_path / "scoreboard.png").read_bytes().startswith(b"\x89PNG")
