import json
import subprocess
import sys

import yaml

from ci.matrix import CASES, entries
from tracerig.suite import all_cases

ROOT = CASES.parent


def output(*argv):
    return json.loads(subprocess.check_output([sys.executable, *argv], cwd=ROOT))


def test_the_matrix_reads_each_case_as_tracerig_does():
    assert entries() == [(case.name, case.description, case.default, case.live) for case in all_cases()]


def test_every_case_has_a_job_with_nothing_installed():
    jobs = output("-S", "-m", "ci.matrix")["include"]
    assert [job["case"] for job in jobs] == sorted(folder.name for folder in CASES.iterdir())


def test_plain_nox_selects_the_default_cases_and_every_case_has_a_session():
    def sessions(*arguments):
        return [session["name"] for session in output("-m", "nox", "--list", "--json", *arguments)]

    assert sessions() == [case.name for case in all_cases() if case.default]
    assert sessions("--tags", "cases") == [case.name for case in all_cases()]


def test_a_broken_case_keeps_its_job(tmp_path):
    (tmp_path / "broken").mkdir()
    (tmp_path / "broken/case.toml").write_text("description = ")
    assert [(entry.name, entry.default) for entry in entries(tmp_path)] == [("broken", True)]


def test_the_vendors_report_expects_every_job():
    jobs = yaml.safe_load((ROOT / ".github/workflows/vendors.yml").read_text())["jobs"]
    commands = [step.get("run", "") for step in jobs["report"]["steps"]]
    (expected,) = [command.partition("--expect")[2].split() for command in commands if "--expect" in command]
    assert expected == jobs["case"]["strategy"]["matrix"]["case"]
