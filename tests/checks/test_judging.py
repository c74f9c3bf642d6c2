import json

import pytest
from msgspec.structs import replace

from tests.checks.helpers import (
    KEY,
    OTHER_MARKER,
    call,
    changing,
    claiming,
    fails,
    http1_writes,
    passes,
    rows_of,
    run,
    tool_turn,
    where,
)
from tracerig.checks import judge
from tracerig.checks.failure import Printer, differ
from tracerig.errors import InputError
from tracerig.model.expect import Expect
from tracerig.model.ledger import Ledger
from tracerig.model.llm import Reply
from tracerig.model.result import LEVELS

MET_AND_UNMET = {
    "exit_code": (0, 3),
    "calls": (2, 3),
    "outcomes": (("success", "success"), ("success",)),
    "api": ("openai-chat", "gemini"),
    "model": ("some-model", "other"),
    "tls": (True, False),
    "protocol": ("http/1.1", "h2"),
    "connections": (1, 2),
    "concurrent": (1, 2),
    "websocket": (False, True),
    "tunnel": (False, True),
    "request_encoding": (None, "zstd"),
    "response_encoding": (None, "br"),
    "request_bytes": (100, 1000),
    "tool_result": ("ran", "walked"),
    "caller": ("age*", "node"),
}


def test_one_check_for_each_level_in_order():
    assert [check.name for check in judge(run(), ["otel", "bytes"])] == ["otel", "bytes"]


def test_bad_arguments():
    with pytest.raises(InputError, match="Did you mean 'bytes'"):
        judge(run(), ["byte"])
    with pytest.raises(InputError, match="marker"):
        judge(replace(run(), marker=""), ["bytes"])


@pytest.mark.parametrize("key", MET_AND_UNMET)
def test_an_unmet_expectation_fails_every_level(key):
    met, unmet = MET_AND_UNMET[key]
    passes(replace(run(tool_turn()), expect=Expect(**{key: met})), "bytes")
    checks = judge(replace(run(tool_turn()), expect=Expect(**{key: unmet})), LEVELS)
    assert [check.verdict for check in checks] == ["fail"] * len(LEVELS)
    assert checks[0].detail.startswith("the scenario did not take place")
    assert f"expect.{key}" in checks[0].detail or "exited with 0, not 3" in checks[0].detail


def test_the_bystander_s_call_is_not_the_workload_s():
    subject = run()
    fails(replace(subject, ledger=Ledger(subject.ledger.connections[1:])), "http", "saw 0 calls")
    fails(replace(subject, marker=OTHER_MARKER), "http", "marker")


def test_a_run_of_refusals_must_be_meant():
    refused = [call(outcome="error")]
    fails(run(refused), "http", "got 429")
    passes(run(refused, outcomes=("error",)), "http")


def test_a_caller_that_could_not_be_seen_is_not_confirmed():
    fails(where(run(caller="*"), owners=()), "http", "expect.caller")


@pytest.mark.parametrize(
    "printed",
    [
        lambda text: text.replace("\n", "\r\n"),
        lambda text: f"banner\n{json.dumps({'items': [{'text': text}]})}\n{{broken",
        lambda text: json.dumps({"result": text}, indent=2, ensure_ascii=False),
    ],
)
def test_the_reply_as_workloads_print_it(printed):
    text = call().reply.text
    passes(replace(run(), stdout=printed(text).encode()), "http")
    difference = fails(replace(run(), stdout=printed(text[:-1]).encode()), "http", "did not print").difference
    assert difference.where == "stdout"
    passes(replace(run(prints_reply=False), stdout=b""), "http")


def test_no_failure_shows_a_key_or_a_control_character():
    hostile = f"\x1b[2J\x00\u2028\x85{KEY}\r\n"
    subject = run()
    # With its request line broken, the head is not masked before it is compared.
    rows = rows_of(http1_writes([call()], KEY), hostile)
    subjects = [
        claiming(subject, rows=[replace(rows[0], data=rows[0].data[cut:]), *rows[1:]])
        for cut in range(4, 100)
    ]
    subjects += [
        claiming(subject, health="degraded", diagnostics=[hostile * 100], roots=[hostile]),
        changing(subject, "response0", response=Reply(text=hostile)),
        replace(subject, stdout=hostile.encode() + b"\xff"),
    ]
    for each in subjects:
        failures = [check for check in judge(each, ["bytes", "llm", "graph"]) if check.verdict == "fail"]
        assert failures
        for check in failures:
            shown = check.difference
            text = check.detail + (shown.where + shown.expected + shown.seen if shown else "")
            assert text.isprintable()
            assert not any(KEY[at : at + 6] in text for at in range(len(KEY) - 5))


@pytest.mark.parametrize("shift", range(4))
def test_an_excerpt_is_cut_between_characters(shift):
    wide = "\U0001f600" * 40 + "." * shift
    failure = differ("the text, for call 1,", f"{wide}a{wide}", f"{wide}b{wide}")
    difference = Printer([]).failed("llm", failure).difference
    assert difference.where == "the text, for call 1"
    assert "\\x" not in difference.expected + difference.seen
    assert difference.seen[difference.column] == "b"
