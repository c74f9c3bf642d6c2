"""`check --live`, with a second local provider as the upstream and no way out of loopback."""

import os
import secrets

import pytest

from tests.suite.helpers import TRACERIG, levels, results, write_case
from tracerig.model.ledger import fingerprint, read_ledger
from tracerig.model.script import Script
from tracerig.process import Network, complete
from tracerig.provider import Provider

REAL_KEY = f"sk-{secrets.token_hex(20)}"


@pytest.fixture
def live(tmp_path):
    with (
        Network() as network,
        Provider(Script(text="from afar"), tmp_path / "up", network=network) as upstream,
    ):

        def check(*arguments, key=REAL_KEY):
            env = os.environ | {"UPSTREAM_KEY": key, "SSL_CERT_FILE": str(upstream.ca_file)}
            flags = ["--upstream-base-url", upstream.tls_base_url, "--upstream-api-key-env", "UPSTREAM_KEY"]
            argv = [*TRACERIG, "check", *arguments, *flags, "--out", tmp_path / "out"]
            return complete(argv, env=env, network=network, timeout=300)

        yield check, upstream


@pytest.mark.parametrize(("extra", "flags"), [("", ["--live"]), ('proxy_mode = "forward"', [])])
def test_only_the_upstream_sees_the_real_key(live, tmp_path, extra, flags):
    check, upstream = live
    keep_environment = f"open({str(tmp_path / 'environment')!r}, 'a').write(str(os.environ))"
    case = write_case(tmp_path, extra=extra, then=keep_environment)
    done = check(case, *flags)
    assert done.returncode == 0, done
    assert set(levels(results(tmp_path / "out")[0]).values()) == {"pass"}
    ledger = read_ledger(tmp_path / "out/builtin/small/main/ledger.jsonl")
    assert [call.reply.text for call in ledger.calls] == ["from afar"] * 2
    assert {connection.client for connection in upstream.ledger().connections} == {fingerprint(REAL_KEY)}
    written = [
        done.stdout,
        done.stderr,
        *(file.read_bytes() for file in tmp_path.rglob("*") if file.is_file()),
    ]
    assert not any(REAL_KEY.encode() in content for content in written)


def test_nothing_goes_upstream_unless_asked(live, tmp_path):
    check, upstream = live
    done = check(write_case(tmp_path))
    assert (done.returncode, b"Add --live" in done.stderr) == (2, True)
    assert upstream.ledger().connections == ()


def test_without_the_key_a_live_case_is_skipped(live, tmp_path):
    check, _ = live
    assert check(write_case(tmp_path), "--live", key="").returncode == 1
    (result,) = results(tmp_path / "out")
    assert result["verdict"] == "skipped"
    assert "UPSTREAM_KEY" in result["detail"]


def test_a_run_that_needs_a_fault_is_unsupported(live, tmp_path):
    check, _ = live
    assert (
        check(write_case(tmp_path, extra='provider = { faults = [{ kind = "cut" }] }'), "--live").returncode
        == 1
    )
    assert results(tmp_path / "out")[0]["verdict"] == "unsupported"


def test_a_pass_without_some_of_the_runs_is_partial(live, tmp_path):
    check, _ = live
    runs = '[[run]]\n[[run]]\nname = "cut"\nprovider = { faults = [{ kind = "cut" }] }'
    assert check(write_case(tmp_path, extra=runs), "--live").returncode == 0
    assert results(tmp_path / "out")[0]["partial"]
