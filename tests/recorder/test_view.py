import json

import pytest
from playwright.sync_api import expect

from tests.recorder.helpers import KEY, ROOT, ScriptedEngine, chat_body, chat_events, request, response
from tracerig.cli import main
from tracerig.present.view import page as page_module
from tracerig.recorder.capture import events

HOSTILE = (
    '</script><script>window.owned=1</script><!--<script><img src=x onerror="window.owned=1"> &lt; ${1} 안녕'
)


@pytest.fixture
def view(browser):
    """Opens the page of a trace. Afterwards, nothing may have gone wrong in it or been fetched by it."""
    faults, pages = [], []

    def open_page(path, at="#timeline", **options):
        assert main(["view", str(path)]) == 0
        pages.append(page := browser.new_page(**options))
        page.on("pageerror", faults.append)
        page.on("console", lambda message: faults.append(message.text))
        page.on("request", lambda sent: sent.is_navigation_request() or faults.append(sent.url))
        page.goto(path.with_suffix(".html").as_uri() + at)
        return page

    yield open_page
    for page in pages:
        page.close()
    assert not faults


@pytest.fixture
def trace(path):
    with ScriptedEngine(path) as engine:
        engine.call(prompt="first question", text="first answer", tool="ls -l")
        engine.spawn(101, ROOT, b"ls", b"-l")
        engine.emit(events.Exited, 101, 0)
        stream = engine.open()
        engine.write(stream, request(chat_body("second question")))
        engine.read(stream, response(b'{"error": {"message": "slow down"}}', b"429 No", b"application/json"))
        engine.write(stream, request(chat_body("third question")))
        engine.read(stream, response())
    return path


def test_a_call_in_full(view, trace):
    page = view(trace)
    detail = page.locator("#detail")
    expect(detail.locator("pre")).to_have_text(["first question", "first answer", '{"command": "ls -l"}'])
    expect(detail.locator("dd")).to_contain_text(["11", "7"])
    expect(page.locator("#totals dd")).to_contain_text(["3", "22", "14"])
    page.get_by_role("treeitem").last.click()
    expect(detail).to_contain_text("third question")
    page.get_by_role("tab", name="Raw bytes").click()
    sent = request(chat_body("third question")).replace(KEY, b"*" * len(KEY))
    assert detail.locator("pre").all_text_contents() == [sent.decode(), response().decode()]
    page.get_by_role("button", name="Hex").click()
    expect(detail).to_contain_text("000000  50 4f 53 54 20")


def test_the_timeline_puts_actions_in_their_order(view, trace):
    page = view(trace)
    bars = page.locator("[data-kind='llm.call'] .bar")
    first, second, third = (bar.bounding_box() for bar in bars.all())
    assert first["x"] + first["width"] <= second["x"] < third["x"]
    page.keyboard.press("z")
    assert bars.first.bounding_box()["width"] > 3 * first["width"]


def test_it_can_be_used_with_the_keyboard_alone(view, trace):
    page = view(trace)
    selected, detail = page.get_by_role("treeitem", selected=True), page.locator("#detail")
    for keys, where, text in [
        ("ArrowRight ArrowRight", selected, "llm.request"),
        ("ArrowLeft ArrowLeft ArrowLeft ArrowDown ArrowDown", detail, "/bin/ls"),
        ("n", detail, "slow down"),
        ("Home", selected, "agent.invocation"),
        ("End p p", detail, "first answer"),
        ("Enter Tab ArrowRight", detail, '"stream": true'),
        ("/ s l o w Enter", selected, "error"),
    ]:
        for key in keys.split():
            page.keyboard.press(key)
        expect(where).to_contain_text(text)
    expect(page.locator(".row[data-kind='llm.call']")).to_have_count(1)
    expect(page.get_by_role("tree")).to_be_focused()


# With the page's own policy switched off, so that each of the two defences is shown to hold alone.
def test_hostile_text_stays_text(view, path):
    with ScriptedEngine(path, [b"agent", HOSTILE.encode()]) as engine:
        stream = engine.open()
        engine.write(stream, request(chat_body(HOSTILE, HOSTILE), headers=b"X-A: %s\r\n" % HOSTILE.encode()))
        engine.emit(events.Closed, stream)
        engine.call(prompt=HOSTILE, text=HOSTILE, tool=HOSTILE)
        engine.emit(events.Diagnostic, ROOT, "note", HOSTILE, True)
    page = view(path, bypass_csp=True)
    expect(page.locator("#diagnostics")).to_contain_text(HOSTILE)
    for call in page.locator(".row[data-kind='llm.call']").all():
        call.click()
        for tab in ("Request body", "Details", "Raw bytes", "Messages"):
            page.get_by_role("tab", name=tab).click()
            expect(page.locator("img")).to_have_count(0)
        expect(page.locator("#detail pre").first).to_have_text(HOSTILE)
    for name in ("Summary", "Conversation"):
        page.get_by_role("button", name=name).click()
        expect(page.locator(f"#{name.lower()}")).to_contain_text("window.owned")
    assert (page.evaluate("window.owned"), page.locator("img").count()) == (None, 0)


def test_the_policy_lets_no_other_script_run(browser, trace):
    assert main(["view", str(trace)]) == 0
    html = trace.with_suffix(".html")
    html.write_bytes(html.read_bytes() + b"<script>window.owned = 1</script>")
    with browser.new_page() as page:
        page.goto(html.as_uri())
        expect(page.locator("#name")).to_have_text("agent")
        assert page.evaluate("window.owned") is None


def test_it_follows_the_colour_scheme(view, trace):
    page = view(trace, color_scheme="light")
    expect(page.locator("body")).to_have_css("background-color", "rgb(255, 255, 255)")
    page.emulate_media(color_scheme="dark")
    expect(page.locator("body")).to_have_css("background-color", "rgb(18, 21, 26)")


def test_a_long_trace_has_elements_only_for_the_rows_in_view(view, path, monkeypatch):
    monkeypatch.setattr(page_module, "_BULK_BYTES", 1 << 20)
    with ScriptedEngine(path) as engine:
        for number in range(600):
            engine.call(prompt="long " * 400, text=f"answer {number}")
    page = view(path)
    page.keyboard.press("End")
    expect(page.locator("#detail")).to_contain_text("answer 599")
    assert page.get_by_role("treeitem").count() < 80
    page.get_by_role("button", name="Show all 2,000 characters").click()
    assert page.locator("#detail pre").first.text_content() == "long " * 400
    page.get_by_role("tab", name="Raw bytes").click()
    expect(page.locator("#detail")).to_contain_text("The page holds only the start of this")


def test_the_default_name_replaces_only_an_earlier_page(trace, capsys):
    assert [main(["view", str(trace)]) for _ in range(2)] == [0, 0]
    trace.with_suffix(".html").write_text("mine")
    assert main(["view", str(trace)]) == 2
    assert "-o" in capsys.readouterr().err
    assert trace.with_suffix(".html").read_text() == "mine"


def test_a_page_that_was_cut_short_says_so(browser, trace):
    assert main(["view", str(trace)]) == 0
    html = trace.with_suffix(".html")
    html.write_bytes(html.read_bytes()[:-100])
    with browser.new_page() as page:
        page.goto(f"{html.as_uri()}#timeline")
        expect(page.locator("#detail")).to_contain_text("cut short")


@pytest.fixture
def long_talk(path):
    """300 calls that each repeat all before. The 298th is refused once, and the 40th is slow."""
    messages = [{"role": "user", "content": "<system-reminder>boilerplate</system-reminder>\nmend the build"}]
    with ScriptedEngine(path) as engine:
        for number in range(1, 300):
            body = json.dumps({"model": "gpt-4.1", "stream": True, "messages": messages}).encode()
            engine.write(stream := engine.open(), request(body))
            if number == 298:
                refusal = b'{"error": {"message": "the rate limit for this key has been reached"}}'
                engine.read(stream, response(refusal, b"429 No", b"application/json"))
                engine.write(stream, request(body))
            for _ in range(500 * (number == 40)):
                next(engine.clock)
            engine.read(stream, response(chat_events(f"step {number}", f"make {number}")))
            asked = {
                "id": "call_1",
                "function": {"name": "shell", "arguments": f'{{"command": "make {number}"}}'},
            }
            messages.append({"role": "assistant", "content": f"step {number}", "tool_calls": [asked]})
            messages.append(
                {"role": "tool", "tool_call_id": "call_1", "content": f"{'log ' * 60}needle{number}x"}
            )
    return path


def test_a_trace_of_300_calls(view, long_talk):
    page = view(long_talk, at="", viewport={"width": 1280, "height": 800})
    summary, selected = page.locator("#summary"), page.get_by_role("treeitem", selected=True)
    expect(page.locator("#health")).to_have_text("1 failedcapture clean")
    expect(summary.locator("h2").first).to_contain_text("Failures")
    expect(summary.get_by_text("Slowest: call 40")).to_be_visible()

    summary.locator(".failure a").click()
    page.reload()
    expect(selected.locator(".note")).to_have_text("HTTP 429: the rate limit for this key has been reached")
    assert selected.locator(".note").evaluate("note => note.scrollWidth <= note.clientWidth")
    page.get_by_text("Earlier messages").click()
    expect(page.locator("#detail")).to_contain_text('shell {"command": "make 1"}')

    page.get_by_role("searchbox").fill("needle77x")
    expect(page.locator("#count")).to_contain_text("2 of")
    expect(selected).to_contain_text("make 77")
    page.get_by_role("searchbox").fill("http.message 429")
    expect(page.locator(".row[data-kind='http.message'][data-status='error']")).to_have_count(1)

    page.get_by_role("button", name="Conversation").click()
    expect(page.locator(".turn")).to_have_count(300)
    texts = page.locator("#conversation pre").all_text_contents()
    assert texts[:3] == ["mend the build", "step 1", "make 1"]
    assert len(texts) == len(set(texts)) == 1 + 299 * 2 + 298
