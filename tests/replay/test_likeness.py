import pytest

from tracerig.likeness import Likeness, partings

LIKENESS = Likeness(folders=["/home/ann/app", "/srv/ci/checkout"])


@pytest.mark.parametrize(
    ("was", "now"),
    [
        ("Today's date is 2026-12-30.", "Today's date is 2027-01-02."),
        ("Wed Dec 30 01:29:13 UTC 2026", "Sat Jan  2 11:00:00 UTC 2027"),
        ("Today is Wednesday, December 30, 2026 (local)", "Today is Saturday, January 2, 2027 (local)"),
        ("Today's date: Wed Dec 30 2026", "Today's date: Sat Jan 02 2027"),
        ("at 2026-12-30T01:02:03.456+01:00, or 9:05 PM", "at 2027-01-02T23:00:00Z, or 11:15 AM"),
        ("3 passed in 0.03s", "3 passed in 12.40s"),
        ("session 63a248ba-4c5c-4348-9751-045d7dd4336b", "session 01a2c489-031b-7c53-bed0-4ad40aa7f1b2"),
        ("session_id=ab12cd", "session_id=ffee99"),
        ("in /tmp/tmpa_b1.", "in /tmp/tmpzzzzz."),
        ("/tmp/agent-abcdefgh/notes.txt", "/tmp/agent-x1/notes.txt"),
        ("/home/ann/app/a.py in -home-ann-app", "/srv/ci/checkout/a.py in -srv-ci-checkout"),
        ("http://127.0.0.1:43211/", "http://127.0.0.1:50000/"),
    ],
)
def test_no_difference(was, now):
    assert LIKENESS.blank(was) == LIKENESS.blank(now)


@pytest.mark.parametrize(
    ("was", "now"),
    [
        ("3 passed in 0.03s", "4 passed in 0.03s"),
        ("/home/ann/app/a.py", "/srv/ci/checkout/b.py"),
        ("/home/ann/apple", "/srv/ci/checkoutle"),
        ("/tmp/a.txt", "/tmp/b.txt"),
        ("main.py:12:34: error", "main.py:12:35: error"),
        ("version 1.2.3", "version 1.2.4"),
        ("localhost:3000", "localhost:8080"),
        ("May I?", "March on"),
        ("a session identifies you", "a session identified you"),
    ],
)
def test_a_difference(was, now):
    assert LIKENESS.blank(was) != LIKENESS.blank(now)


def told(was, now):
    return [str(each) for each in partings(*(LIKENESS.body(LIKENESS.form(body)) for body in (was, now)))]


@pytest.mark.parametrize(
    "shape",
    [
        lambda x: {"messages": [{"role": "tool", "content": x}]},
        lambda x: {"messages": [{"role": "user", "content": [{"type": "tool_result", "content": x}]}]},
        lambda x: {"input": [{"type": "function_call_output", "output": f"Exit code: 0\n{x}\n"}]},
        lambda x: {
            "contents": [{"role": "user", "parts": [{"functionResponse": {"response": {"output": x}}}]}]
        },
    ],
    ids=["chat", "anthropic", "responses", "gemini"],
)
def test_a_tools_result_in_each_api(shape):
    assert told(shape("3 passed"), shape("1 failed")) == ['tool result "3 passed" is now "1 failed"']


def test_an_id_counts_only_as_a_tools_data():
    def use(id, row):
        return {
            "messages": [
                {"role": "assistant", "content": [{"type": "tool_use", "id": id, "input": {"id": row}}]}
            ]
        }

    assert told(use("a", 1), use("b", 1)) == []
    assert told(use("a", 1), use("a", 2)) == ["earlier reply's id 1 is now 2"]


def test_settings_and_added_messages():
    hello = {"role": "user", "content": "hello"}
    was, now = (
        {"temperature": 0, "messages": [hello]},
        {"messages": [{"role": "system", "content": "be brief"}, hello]},
    )
    assert told(was, now) == ['system prompt "be brief" is new', "temperature 0 is gone"]


def test_a_long_text_is_shown_where_it_differs():
    (said,) = told(
        {"system": f"{'word ' * 500}old{' word' * 500}"}, {"system": f"{'word ' * 500}new{' word' * 500}"}
    )
    assert said.startswith('system prompt "...word word word word old word')
    assert len(said) < 140
