"""`invoke report`, on folders as the sessions leave them."""

import shutil
import subprocess
import sys

from tests.suite.helpers import results
from tracerig.model.result import Result
from tracerig.paths import shipped
from tracerig.report import summarise, write_reports

SAVED = shipped() / "tests/released/format-1/builtin"


def report(out):
    subprocess.run([sys.executable, "-m", "invoke", "report", f"--out={out}"], cwd=shipped(), check=True)
    return {(each["case"], each["tracer"]): each["verdict"] for each in results(out)}


def passed(folder, case, tracer="builtin"):
    result = Result(case=case, tracer=tracer, seconds=1, verdict="pass", checks=(), started="2000-01-01")
    write_reports(summarise([result]), folder)


def test_a_session_under_another_tracer_keeps_the_first_result(tmp_path):
    shutil.copytree(SAVED / "curl", tmp_path / "curl/builtin/curl")
    passed(tmp_path / "curl", "curl", "proxy")
    assert report(tmp_path) == {("curl", "builtin"): "pass", ("curl", "proxy"): "pass"}


def test_a_later_failure_of_invoke_check_is_not_replaced_by_a_sessions_pass(tmp_path):
    passed(tmp_path / "one-short", "one-short")
    shutil.copytree(SAVED / "one-short", tmp_path / "builtin/one-short")
    assert report(tmp_path) == {("one-short", "builtin"): "fail"}


def test_a_session_that_never_reached_its_check_is_an_error(tmp_path):
    passed(tmp_path / "soak", "go-net-http")
    (tmp_path / "go-net-http").mkdir()
    assert report(tmp_path) == {("go-net-http", "builtin"): "error"}
