import json

import pytest

from tests.decode import helpers as wire
from tests.decode.examples import ASKED, chat, counts
from tests.recorder.helpers import ScriptedEngine
from tracerig.cli import main
from tracerig.recorder import open_trace

CACHED = counts(1000, 100, prompt_tokens_details={"cached_tokens": 800})
# OpenAI's list prices for gpt-4o-mini, in dollars for a million tokens.
LISTED = (200 * 0.15 + 800 * 0.075 + 100 * 0.6) / 1e6


def record(path, *calls, host="gateway.test"):
    with ScriptedEngine(path) as engine:
        for asked, served, usage in calls:
            request = wire.post(body=ASKED | {"model": asked}).replace(b"Host: h", b"Host: " + host.encode())
            engine.write(stream := engine.open(), request)
            engine.read(
                stream, wire.response(json.loads(chat(usage=usage, content="ok")) | {"model": served})
            )
    return path


def costs(path, **options):
    with open_trace(path, **options) as trace:
        return [call.cost_usd for call in trace.calls()]


def test_a_price_goes_by_the_served_model_and_an_unknown_one_is_null(path, capsys):
    mini = "gpt-4o-mini-2024-07-18"
    record(
        path,
        ("gpt-4o", mini, CACHED),
        (mini, "a-deployment", CACHED),
        ("ours", "ours", CACHED),
        (mini, mini, None),
    )
    assert costs(path) == [pytest.approx(LISTED)] * 2 + [None] * 2
    assert main(["show", str(path)]) == 0
    assert "cost: $0.000300, without 2 calls of unknown cost" in capsys.readouterr().out


def test_the_host_says_whose_price_it_is(path):
    call = "llama-3.3-70b-versatile", None, counts(10**6, 0)
    assert costs(record(path, call, host="api.groq.com")) == [pytest.approx(0.59)]
    assert costs(record(path, call)) == [None]


def test_ones_own_prices_come_first(path, tmp_path, monkeypatch, capsys):
    record(
        path, ("gpt-4o-mini", None, CACHED), ("ours-1.5", None, CACHED), ("gpt-4o", None, counts(10**6, 0))
    )
    own = tmp_path / "prices.toml"
    own.write_text(
        '["gpt-4o-mini"]\ninput = 0\noutput = 0\n["ours-*"]\ninput = 2\noutput = 10\ncache_read = 0.5\n'
    )
    expected = [0, pytest.approx(0.0018), pytest.approx(2.5)]
    assert costs(path, prices=own) == expected
    assert main(["show", str(path), "--json", "--prices", str(own)]) == 0
    assert [call["cost_usd"] for call in json.loads(capsys.readouterr().out)["calls"]] == expected
    monkeypatch.setenv("TRACERIG_PRICES", str(own))
    assert costs(path) == expected


@pytest.mark.parametrize(
    ("text", "named"),
    [
        ("[gpt-4.1]\ninput = 1\noutput = 1", "with its quotes"),
        ("[m]\ninput = 1", "`output`"),
        ("[m]\ninput = -1\noutput = 1", ">= 0"),
        ("[m]\ninput = nan\noutput = 1", "input"),
        ("[m]\ninput = $1", "not valid TOML"),
    ],
)
def test_a_wrong_price_is_named_before_anything_is_printed(path, tmp_path, capsys, text, named):
    (own := tmp_path / "prices.toml").write_text(text)
    assert main(["show", str(record(path, ("m", "m", CACHED))), "--json", "--prices", str(own)]) == 2
    printed = capsys.readouterr()
    assert (named in printed.err, printed.out) == (True, "")
