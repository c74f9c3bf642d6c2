"""The four names in one process, from several threads."""

import json
import os
import signal
import sys
import threading
import urllib.request
from concurrent.futures import ThreadPoolExecutor

import pytest

from tests.suite.helpers import CLIENT, write_case
from tracerig import Provider, check, open_trace, record
from tracerig.errors import InputError
from tracerig.model.script import Script


def ask(provider):
    body = json.dumps({"model": "m", "messages": [{"role": "user", "content": "hi"}]}).encode()
    direct = urllib.request.build_opener(urllib.request.ProxyHandler({}))
    with direct.open(f"{provider.base_url}/v1/chat/completions", body) as reply:
        return json.load(reply)["choices"][0]["message"]["content"]


def client(provider, prompt, then=""):
    return [sys.executable, "-I", "-c", CLIENT, provider.base_url, prompt, then]


def state_of_this_process():
    return os.getcwd(), dict(os.environ), [signal.getsignal(each) for each in signal.Signals]


def test_each_thread_gets_its_own_answers(tmp_path):
    case, before, start = write_case(tmp_path), state_of_this_process(), threading.Barrier(6)

    def trace(number):
        start.wait()
        file = tmp_path / f"{number}.db"
        with Provider(Script(text=f"own {number}")) as own:
            both = f"sys.argv[1:] = [{own.base_url!r}, 'more']; exec({CLIENT!r}); sys.exit({number})"
            argv = client(shared, f"prompt {number}", both)
            with record(argv, output=file, env={"KEY": "k"}) as made, open_trace(file) as opened:
                calls = list(made.calls())
                assert calls == list(opened.calls())
                assert (made.run.returncode, made.health) == (number, "clean")
                assert made.request(calls[0]).messages[0].text == f"prompt {number}"
        assert [call.text for call in calls] == ["shared", f"own {number}"]
        assert [call.response_sha256 for call in own.ledger().calls] == [calls[1].response_sha256]
        return calls[0].request_sha256

    def judge(sabotage):
        start.wait()
        return check(case, sabotage=sabotage, time_scale=5)

    with Provider(Script(text="shared")) as shared, ThreadPoolExecutor(6) as pool:
        traced, judged = pool.map(trace, range(4)), pool.map(judge, [None, "flip-row"])
        hashes, verdicts = list(traced), [(each.exit_code, each.results[0].verdict) for each in judged]
        ledgers = list(pool.map(Provider.ledger, [shared] * 6))
    assert verdicts == [(0, "pass"), (1, "fail")]
    for ledger in ledgers:
        assert sorted(call.request_sha256 for call in ledger.calls) == sorted(hashes)
    assert state_of_this_process() == before


@pytest.mark.parametrize("error", [RuntimeError, KeyboardInterrupt])
def test_a_check_that_blows_up_ends_its_own_cases_and_nothing_else(tmp_path, error):
    def gated(name):
        """A case's bystander runs the same program, and must not wait at the gate."""
        os.mkfifo(tmp_path / f"{name}.gate")
        untraced = "'TracerPid:\\t0' in open('/proc/self/status').read()"
        return f"{untraced} or open({str(tmp_path / f'{name}.gate')!r}).read()"

    def reached(name):
        return (tmp_path / f"{name}.gate").open("w")

    def blow_up(_):
        raise error

    other, quick, stuck = (
        write_case(tmp_path, name, then=gated(name)) for name in ("other", "quick", "stuck")
    )
    with Provider(Script(text="alive")) as provider, ThreadPoolExecutor(3) as pool:
        recorded = pool.submit(lambda: record(client(provider, "hi", gated("traced")), env={"KEY": "k"}).run)
        checked = pool.submit(check, other, time_scale=10)
        doomed = pool.submit(check, [quick, stuck], jobs=2, on_result=blow_up, time_scale=10)
        with reached("traced"), reached("other"), reached("stuck"):
            reached("quick").close()
            assert isinstance(doomed.exception(), error)
            assert ask(provider) == "alive"
        assert recorded.result().returncode == 0
        assert checked.result().exit_code == 0
    assert len(provider.ledger().calls) == 2


def test_a_place_that_is_being_written_is_refused_to_a_second_writer(tmp_path):
    case, out = write_case(tmp_path), tmp_path / "out"

    def again(_):
        with pytest.raises(InputError, match="another check is writing there"):
            check(case, out=out)

    (result,) = check(str(case), out=str(out), on_result=again).results
    assert (result.verdict, result.folder) == ("pass", str(out / "builtin/small"))
    assert (out / "report.html").exists()

    os.mkfifo(gate := tmp_path / "gate")
    with ThreadPoolExecutor(1) as pool:
        first = pool.submit(lambda: record(["cat", gate], output=tmp_path / "t.db").state)
        with gate.open("w"), pytest.raises(InputError, match="another tracerig is writing"):
            record(["true"], output=tmp_path / "t.db")
        assert first.result() == "finished"


@pytest.mark.parametrize(
    ("options", "said"),
    [({"cases": "go-net-htp"}, "go-net-http"), ({"cases": "node-fetch", "levels": ["lm"]}, "'llm'")],
)
def test_a_mistyped_name_gets_the_right_one(options, said):
    with pytest.raises(InputError, match=f"Did you mean '?{said}"):
        check(**options)
