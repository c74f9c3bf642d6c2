"""Every reader draws any kind of action: one that is added, and one that it has never heard of."""

import json
import sqlite3
from contextlib import closing

import pytest
from playwright.sync_api import expect

from tests.recorder.door_kind import DoorOpened
from tests.recorder.helpers import ROOT, START_NS, ScriptedEngine
from tracerig.cli import main
from tracerig.recorder import open_trace
from tracerig.tracefile.kinds import KINDS
from tracerig.tracefile.records import Action


@pytest.fixture
def trace(path):
    with ScriptedEngine(path) as engine:
        engine.call()
        detail = DoorOpened(door="cellar", knocks=3, words="open <b>sesame</b>")
        place = {"id": engine.writer.next_id(), "parent": 1, "role": "visited", "inferred": True, "pid": ROOT}
        times = {"start_ns": START_NS + 10**9, "end_ns": START_NS + 2 * 10**9}
        engine.writer.add_action(Action(**place, **times, status="success", detail=detail))
    return path


@pytest.fixture
def registered(monkeypatch):
    monkeypatch.setitem(KINDS, "door.opened", "tests.recorder.door_kind:DoorOpened")


@pytest.fixture
def output(capsys, trace):
    def run(*command):
        assert main([*command, str(trace)]) == 0
        return capsys.readouterr().out

    return run


def last_span(text):
    span = json.loads(text)["resourceSpans"][0]["scopeSpans"][0]["spans"][-1]
    return span["name"], {each["key"]: next(iter(each["value"].values())) for each in span["attributes"]}


def pane(browser, trace):
    assert main(["view", str(trace)]) == 0
    with browser.new_page() as page:
        page.goto(trace.with_suffix(".html").as_uri() + "#timeline")
        page.locator(".row[data-kind='door.opened']").click()
        expect(page.locator("#detail h2")).to_contain_text("door.opened")
        return page.locator("#detail dd, #detail pre").all_text_contents()


@pytest.mark.usefixtures("registered")
def test_a_new_kind_is_one_module_and_one_line(output, browser, trace):
    assert [line.strip() for line in output("show").splitlines() if "cellar" in line or "sesame" in line] == [
        "1.000 s      door.opened  cellar  [knocks 3, inferred]",
        "words: open <b>sesame</b>",
    ]
    name, attributes = last_span(output("export"))
    assert (name, attributes["tracerig.door.opened.knocks"]) == ("door.opened cellar", "3")
    assert attributes["tracerig.link.inferred"] is True
    assert "sesame" not in output("export")
    assert last_span(output("export", "--content"))[1]["tracerig.door.opened.words"] == "open <b>sesame</b>"
    claimed = json.loads(output("export", "--format", "evidence"))["actions"][-1]
    assert (claimed["kind"], [*claimed["attributes"].values()]) == ("door.opened", [3, "open <b>sesame</b>"])
    assert pane(browser, trace)[-2:] == ["3", "open <b>sesame</b>"]


def test_an_unknown_kind_is_shown_whole_and_exported_as_content(output, browser, trace):
    with open_trace(trace) as opened:
        (action,) = opened.actions("door.opened")
        assert (opened.health, action.kind, action.detail.fields["knocks"]) == ("clean", "door.opened", 3)
    assert "door: cellar" in output("show")
    assert "cellar" not in output("export")
    assert last_span(output("export", "--content"))[1]["tracerig.door.opened.door"] == "cellar"
    assert "sesame" in output("export", "--format", "evidence")
    assert pane(browser, trace)[-3:] == ["cellar", "3", "open <b>sesame</b>"]


def test_a_later_releases_apis_sources_and_fields_are_no_damage(output, trace):
    later = "'$.api', 'telepathy', '$.operation', 'muse', '$.source', 'Pipe', '$.novel', json('[1]')"
    with closing(sqlite3.connect(trace)) as db, db:
        for table in ("run", "streams", "actions"):
            db.execute(f"UPDATE {table} SET detail = json_set(detail, {later})")
    (call,) = json.loads(output("show", "--json"))["calls"]
    assert (call["api"], call["source"], call["text"]) == ("telepathy", "Pipe", "hi there")
    assert "[telepathy, openssl" in output("show")
    assert '"name":"muse model-a"' in output("export")
    assert '"kind":"llm.call"' in output("export", "--format", "evidence")
    assert '"note":"hi there"' in output("view", "-o", "-")
