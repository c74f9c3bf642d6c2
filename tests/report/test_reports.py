import re
from pathlib import Path
from urllib.parse import unquote
from xml.etree import ElementTree

import msgspec
import pytest

from tests.suite.helpers import results, tracerig
from tracerig.model.result import Check, Difference, Result, RunResult
from tracerig.report import merge, read_results, summarise, write_reports
from tracerig.report.board import state
from tracerig.report.terminal import render
from tracerig.report.text import explain

HOSTILE = "<script>document.title='owned'</script>]]>\x1b[2J\x00\n```\n| [red]x[/red] <img src=x>"


def result(case="one", tracer="builtin", verdict="pass", **more):
    checks = (Check(name="bytes", verdict=verdict, detail="compared"),)
    return Result(case=case, tracer=tracer, seconds=1, verdict=verdict, **{"checks": checks, **more})


def hostile():
    difference = Difference(
        where="outbound", expected="same LEDGER", seen=f"same {HOSTILE}", offset=105, column=5
    )
    check = Check(name="bytes", verdict="fail", detail=HOSTILE, difference=difference)
    run = {
        "name": "main",
        "coverage": "real",
        "seconds": 1,
        "verdict": "fail",
        "checks": [msgspec.to_builtins(check)],
    }
    plain = result(
        verdict="fail", checks=(check,), detail=HOSTILE, description=HOSTILE, repeat="tracerig check one"
    )
    return msgspec.convert(msgspec.to_builtins(plain) | {"runs": [run], "tracer_version": HOSTILE}, Result)


@pytest.mark.parametrize(
    ("verdicts", "strict", "code"),
    [
        (["pass", "skipped", "unsupported"], False, 0),
        (["pass", "skipped"], True, 1),
        (["pass", "fail"], False, 1),
        (["skipped", "unsupported"], False, 1),
        ([], False, 1),
        (["pass", "fail", "error"], False, 2),
    ],
)
def test_exit_codes(verdicts, strict, code):
    assert summarise([result(verdict=verdict) for verdict in verdicts], strict=strict).exit_code == code


def test_one_runs_error_hides_no_other_runs_reason():
    said = {
        "a": ("error", "not read\nmore"),
        "b": ("error", "not read"),
        "c": ("fail", "llm: lost"),
        "d": ("pass", ""),
    }
    runs = tuple(
        RunResult(name=name, coverage="real", seconds=1, verdict=verdict, checks=(), detail=detail)
        for name, (verdict, detail) in said.items()
    )
    lines = explain(result(verdict="error", detail="[a] not read\nmore", runs=runs))
    assert lines[:-1] == ["[a] not read", "more", "[c] llm: lost"]


def test_a_known_failure_neither_fails_nor_passes_a_run():
    known = result(verdict="fail", known_failure="it drops large bodies")
    assert (summarise([known, result()]).exit_code, summarise([known]).exit_code) == (0, 1)


def test_captured_text_stays_text_in_xml_markdown_and_the_terminal(tmp_path):
    write_reports(summarise([hostile()]), tmp_path)
    failure = ElementTree.parse(tmp_path / "junit.xml").find(".//failure").text
    assert "<script>document.title='owned'</script>]]>\\x1b[2J\\x00" in failure
    outside_fences = re.sub(r"(?ms)^````text$.*?^````$", "", (tmp_path / "summary.md").read_text())
    assert not re.search(r"(?<!\\)[<`]", outside_fences)
    shown = render(hostile(), 10).plain
    assert "\x1b" not in shown
    assert "[red]x[/red]" in shown


def test_report_merges_jobs_and_tracers_and_the_later_result_stands(tmp_path):
    parts = {
        "late": ("2030-01-02", [result()]),
        "early": ("2030-01-01", [result(verdict="fail"), result("two")]),
        "other": ("2030-01-01", [result(tracer="proxy", verdict="fail")]),
    }
    for name, (finished, found) in parts.items():
        write_reports(msgspec.structs.replace(summarise(found), finished=finished), tmp_path / name)
    assert tracerig("report", *(tmp_path / name for name in parts), "--out", tmp_path / "all").returncode == 0
    merged = [(each["case"], each["tracer"], each["verdict"]) for each in results(tmp_path / "all")]
    assert merged == [("one", "builtin", "pass"), ("two", "builtin", "pass"), ("one", "proxy", "fail")]
    assert "| one | ✅ pass | ❌ fail: bytes |" in (tmp_path / "all/summary.md").read_text()


def test_a_known_failure_of_some_levels_does_not_hide_a_failure_of_others():
    whole = result(verdict="fail", started="2030-01-01")
    part = result(verdict="fail", started="2030-01-02", partial=True, known_failure="it keeps the key")
    assert merge([summarise([whole]), summarise([part])]).results == (whole,)


def test_an_expected_case_with_no_result_is_an_error(tmp_path):
    write_reports(summarise([result()]), tmp_path / "job")
    done = tracerig("report", tmp_path / "job", "--out", tmp_path / "all", "--expect", "one", "two")
    assert "1 passed, 1 in error" in done.stdout
    assert "| two | 💥 error |" in (tmp_path / "all/summary.md").read_text()
    assert ElementTree.parse(tmp_path / "all/junit.xml").getroot().get("errors") == "1"


@pytest.mark.parametrize(
    ("scheme", "background"), [("light", "rgb(255, 255, 255)"), ("dark", "rgb(17, 21, 27)")]
)
def test_a_cell_opens_its_levels_in_a_browser(browser, tmp_path, scheme, background):
    write_reports(summarise([hostile(), result(tracer="proxy")]), tmp_path)
    page = browser.new_page(color_scheme=scheme)
    fetched = []
    page.on("request", lambda request: fetched.append(request.url))
    page.goto((tmp_path / "report.html").as_uri())
    assert page.evaluate("getComputedStyle(document.body).backgroundColor") == background
    assert not page.get_by_text("Evidence", exact=True).is_visible()
    page.get_by_role("link", name="wrong").click()
    ledger, evidence = page.locator(".sides mark").all()
    assert (ledger.inner_text(), evidence.inner_text()[:8]) == ("LEDGER", "<script>")
    assert ledger.bounding_box()["x"] < evidence.bounding_box()["x"]
    assert page.get_by_text("tracerig check one").is_visible()
    assert (page.locator("script").count(), page.locator("img").count()) == (1, 0)
    assert len(fetched) == 1


@pytest.fixture(scope="module")
def merged(tmp_path_factory):
    """The merged page of a real run and, as a second tracer, the same with one character changed."""
    root = tmp_path_factory.mktemp("merged")
    tracerig("check", "hard-keep-alive", "--out", root / "a b")
    tracerig("check", "--recheck", root / "a b", "--sabotage", "change-text", "--out", root / "damaged")
    damaged = read_results(root / "damaged")
    renamed = [msgspec.structs.replace(each, tracer="other") for each in damaged.results]
    write_reports(summarise(renamed), root / "damaged")
    tracerig("report", root / "a b", root / "damaged", "--out", root / "all")
    return (root / "all/report.html").as_uri()


def test_a_merged_cell_leads_to_its_call_its_evidence_and_its_command(browser, merged):
    page = browser.new_page(viewport={"width": 480, "height": 900})
    page.goto(merged)
    page.get_by_role("link", name="wrong 2/2").click()
    run = page.locator(":target details").first
    assert "`text` in llm.response" in run.inner_text()
    assert [len(mark.inner_text()) for mark in run.locator("mark").all()[:2]] == [1, 1]
    assert run.locator(".sides pre").first.bounding_box()["width"] > 400
    for name in "The ledger", "The evidence", "The tracer's raw output", "Standard error":
        address = run.get_by_role("link", name=name).evaluate("link => link.pathname")
        assert Path(unquote(address)).exists()
    run.get_by_role("link", name="Standard error").focus()
    page.keyboard.press("Tab")
    assert page.evaluate("document.activeElement.textContent").endswith("--sabotage=change-text --run=h1")
    page.keyboard.press("Escape")
    assert not page.locator(".panel:target").count()
    assert page.evaluate("document.activeElement.id") == "at-hard-keep-alive/other"


def test_a_row_sets_its_tracers_side_by_side(browser, merged):
    page = browser.new_page()
    page.goto(merged)
    page.get_by_role("link", name="hard-keep-alive").click()
    rows = [row.inner_text().split() for row in page.locator(":target tbody tr").all()]
    assert rows == [["builtin", "right", "right"], ["other", "wrong", "text", "wrong", "text"]]


def test_a_pass_without_what_its_case_is_about_is_not_reported():
    checks = (Check(name="llm", verdict="pass", detail="", not_reported=("media", "pid")),)
    assert [state(result(checks=checks), focus) for focus in [("media",), ("times",)]] == [
        "not reported",
        "right",
    ]
    assert [state(None), state(result(verdict="error"))] == ["not applicable", "no verdict"]
