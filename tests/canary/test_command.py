"""`tracerig canary`, on the stand-in."""

import json
import os
import socket
import stat
import subprocess
import sys

import psutil
import pytest

from tests.canary.helpers import STAND_IN, faults
from tracerig.cli import main
from tracerig.model.ledger import read_ledger
from tracerig.model.script import Script
from tracerig.process import Network, clean_environment, complete
from tracerig.provider import Provider
from tracerig.report import read_results

TRACERIG = (sys.executable, "-m", "tracerig")
SECRET = "sk-live-0123456789abcdef"


@pytest.fixture
def canary(tmp_path, capsys):
    def run(*args, vendor="claude"):
        code = main(["canary", vendor, f"--out={tmp_path / 'out'}", *map(str, args)])
        return code, *capsys.readouterr()

    return run


@pytest.fixture
def installed(tmp_path):
    """A folder for PATH, in which the stand-in is `claude`."""
    (folder := tmp_path / "bin").mkdir()
    (folder / "claude").symlink_to(STAND_IN)
    return folder


def test_a_pass_prints_one_line_and_writes_the_reports(canary, tmp_path):
    code, out, _ = canary("--version", STAND_IN)
    assert code == 0
    assert out == (
        "verdict=pass agent=claude release=0.0.1 mode=offline transport=pipe "
        "scenarios=fresh,resume,parallel,stop exit_codes=0,0,0,0,0 completed_turns=5 marker_observed=true "
        "same_provider_session=true generation=2 isolated_cwd=true active_sessions=0\n"
    )
    (result,) = read_results(tmp_path / "out").results
    assert (result.case, result.verdict, result.versions) == ("canary-claude", "pass", {"claude": "0.0.1"})
    assert [check.name for check in result.checks] == ["fresh", "resume", "parallel", "stop"]
    assert {"junit.xml", "report.html"} < set(os.listdir(tmp_path / "out"))
    (call,) = read_ledger(tmp_path / "out/canary/claude/fresh/ledger.jsonl").calls
    assert call.messages[-1].text.endswith('\n"quoted" 100% ! & | < > ^ Привет')


@pytest.mark.parametrize("form", [(), ("--json",)])
def test_the_vendors_text_is_only_in_the_private_debug_log(canary, tmp_path, form):
    log = tmp_path / "debug.log"
    log.write_text("an older log")
    log.chmod(0o644)
    said = f"Invalid API key {SECRET}. Please run /login"
    code, out, err = canary(
        "--version", STAND_IN, "--scenario=fresh", "--debug-log", log, *form, "--", "--complain", said
    )
    assert code == 1
    if form:
        (finding,) = json.loads(out)["findings"]
        assert (finding["kind"], finding["categories"]) == ("exit-code", ["authentication", "login"])
    else:
        assert "scenario=fresh kind=exit-code categories=authentication,login exit_codes=1 " in out
    written = "".join(file.read_text() for file in (tmp_path / "out").rglob("*") if file.is_file())
    assert "categories=authentication,login" in written
    assert SECRET not in out + err + written
    assert (log.read_text(), stat.S_IMODE(log.stat().st_mode)) == (f"fresh 1 stderr: {said}\n", 0o600)


def test_the_debug_log_does_not_follow_a_link(canary, tmp_path):
    (precious := tmp_path / "precious").write_text("kept")
    (link := tmp_path / "link").symlink_to(precious)
    code, _, err = canary("--version", STAND_IN, "--debug-log", link)
    assert (code, precious.read_text()) == (2, "kept")
    assert "is not a plain file" in err


def test_the_launcher_that_path_resolves_to_is_the_one_that_runs(canary, installed, monkeypatch):
    monkeypatch.setenv("PATH", f"{installed}:{os.environ['PATH']}")
    code, out, _ = canary("--launcher", installed / "claude", "--scenario=fresh")
    assert (code, "release=0.0.1" in out) == (0, True)


@pytest.mark.parametrize("vendor", ["claude", "codex"], ids=["another file", "nothing"])
def test_a_launcher_that_path_does_not_resolve_to_fails(canary, installed, tmp_path, monkeypatch, vendor):
    (copy := tmp_path / "copy").write_bytes(STAND_IN.read_bytes())
    monkeypatch.setenv("PATH", str(installed))
    code, out, err = canary("--launcher", copy, vendor=vendor)
    assert (code, "kind=wrong-launcher" in out, "PATH" in err) == (1, True, True)
    assert read_results(tmp_path / "out").exit_code == 1


@pytest.mark.parametrize(
    ("vendor", "args", "said"),
    [
        ("cluade", [], "Did you mean 'claude'?"),
        ("claude", ["--scenario=stp"], "Did you mean 'stop'?"),
        ("claude", ["--live"], "Set TRACERIG_VENDOR_CANARY=1"),
        ("claude", ["--live", "--version=1.2.3"], "Drop --version"),
        ("claude", ["--live", "--fault=401"], "without --live"),
        ("claude", ["--fault=200"], "400 to 599"),
        ("claude", ["--timeout=0"], "above 0"),
        ("claude", ["--launcher=/no/such/file"], "is not a file"),
        ("claude", ["--version=newest"], "`latest`"),
    ],
)
def test_bad_input_exits_2(canary, monkeypatch, tmp_path, vendor, args, said):
    monkeypatch.setenv("TRACERIG_VENDOR_CANARY", "0")
    # Should a guard give way, there is no CLI of the user's to find.
    monkeypatch.setenv("PATH", str(tmp_path))
    code, _, err = canary(*args, vendor=vendor)
    assert code == 2
    assert said in err


def test_a_live_canary_with_no_cli_is_skipped_and_does_not_exit_0(canary, monkeypatch, tmp_path):
    monkeypatch.setenv("TRACERIG_VENDOR_CANARY", "1")
    monkeypatch.setenv("PATH", str(tmp_path))
    code, out, err = canary("--live")
    assert (code, out.split()[0]) == (1, "verdict=skipped")
    assert "no `claude` on PATH" in err


def live(installed, tmp_path, *args):
    """The exit status and the report, with a local provider where the user's own would be."""
    # The delay keeps a turn in flight for the stop.
    script = Script(echo=r"MARKER-\w+", delay_seconds=1)
    with Network() as network, Provider(script, tmp_path / "provider", network=network) as provider:
        env = clean_environment(tmp_path / "home", [installed]) | {
            "TRACERIG_VENDOR_CANARY": "1",
            "ANTHROPIC_BASE_URL": provider.base_url,
            "ANTHROPIC_API_KEY": SECRET,
        }
        argv = [*TRACERIG, "canary", "claude", "--live", "--json", "--launcher", STAND_IN, *args]
        done = complete(argv, timeout=300, env=env, cwd=tmp_path, network=network)
    return done.returncode, json.loads(done.stdout)


def test_a_live_cli_that_runs_one_session_at_a_time_fails(installed, tmp_path):
    status, report = live(installed, tmp_path, "--scenario=parallel", "--", *faults("one-at-a-time"))
    assert (status, report["findings"][0]["kind"]) == (1, "not-concurrent")


def test_a_live_canary_uses_the_cli_and_the_settings_that_it_finds(installed, tmp_path):
    home = tmp_path / "home"
    status, report = live(installed, tmp_path)
    assert (status, report["mode"], report["release"]) == (0, "live", "0.0.1")
    assert [each["verdict"] for each in report["findings"]] == ["pass"] * 4
    assert len(list(home.glob(".stand-in/*.json"))) == 4
    assert not list((home / "tmp").iterdir())
    assert read_results(tmp_path / "results").results[0].case == "canary-claude-live"


def test_sigterm_leaves_no_process_no_folder_and_no_green_report(tmp_path):
    (scratch := tmp_path / "scratch").mkdir()
    with socket.socket(socket.AF_UNIX) as waited_for:
        # The stand-in connects, and waits for an answer that never comes.
        waited_for.bind(str(tmp_path / "s"))
        waited_for.listen()
        argv = [*TRACERIG, "canary", "claude", "--version", STAND_IN, "--"]
        argv += [*faults("sleepers"), f"--daemon={tmp_path / 's'}"]
        env = os.environ | {"TMPDIR": str(scratch)}
        with subprocess.Popen(argv, env=env, cwd=tmp_path) as process, waited_for.accept()[0]:
            below = psutil.Process(process.pid).children(recursive=True)
            process.terminate()
            assert process.wait(60) == 130
    assert not [each for each in below if each.is_running()]
    assert not list(scratch.iterdir())
    assert read_results(tmp_path / "results").interrupted
