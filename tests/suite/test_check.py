"""`tracerig check` as a user runs it: the real provider, the built-in tracer and a real client."""

import json
import os
import shutil
import uuid
from xml.etree import ElementTree

import psutil
import pytest

from tests.canary.helpers import STAND_IN
from tests.forbid import forbidding
from tests.suite.helpers import levels, results, tracerig, write_case
from tracerig.model.result import DEFAULT_LEVELS
from tracerig.suite.draw import draw


@pytest.fixture(scope="module")
def saved(tmp_path_factory):
    """The --out folder of one passing run."""
    folder = tmp_path_factory.mktemp("два слова")
    done = tracerig("check", write_case(folder), "--out", folder / "out", "--seed", 7, "--strict")
    assert done.returncode == 0, done.stdout + done.stderr
    assert "Seed 7" in done.stdout
    return folder / "out"


def survivors(token):
    return [p for p in psutil.process_iter(["cmdline"]) if token in " ".join(p.info["cmdline"] or ())]


def test_a_pass_is_recorded_in_every_report(saved):
    (result,) = results(saved)
    assert (result["case"], result["tracer"], result["verdict"]) == ("small", "builtin", "pass")
    assert levels(result) == dict.fromkeys(DEFAULT_LEVELS, "pass")
    junit = ElementTree.parse(saved / "junit.xml").getroot()
    assert (junit.get("tests"), junit.get("failures"), junit.get("skipped")) == ("1", "0", "0")
    assert "A small case" in (saved / "report.html").read_text()


def test_the_key_is_in_no_file(saved):
    key = draw(7, "small", "main").workload.key.encode()
    assert [file for file in saved.rglob("*") if file.is_file() and key in file.read_bytes()] == []


def test_a_recheck_gives_the_same_checks(saved, tmp_path):
    assert tracerig("check", "--recheck", saved, "--out", tmp_path).returncode == 0
    ((again,), (first,)) = results(tmp_path), results(saved)
    assert (tmp_path / again.pop("folder")).samefile(saved / first.pop("folder"))
    assert again == first


def test_the_same_seed_draws_the_same_reply(saved, tmp_path):
    def reply(out):
        return (out / "builtin/small/main/stdout.log").read_text()

    case = write_case(tmp_path)
    tracerig("check", case, "--out", tmp_path / "same", "--seed", 7)
    tracerig("check", case, "--out", tmp_path / "other", "--seed", 8)
    assert reply(saved) == reply(tmp_path / "same") != reply(tmp_path / "other")


def test_a_failure_shows_the_first_differing_byte_and_how_to_repeat_it(saved, tmp_path):
    done = tracerig("check", "--recheck", saved, "--out", tmp_path, "--sabotage", "flip-row")
    (result,) = results(tmp_path)
    assert (done.returncode, result["verdict"], levels(result)["bytes"]) == (1, "fail", "fail")
    for words in ("expected", "seen", "^ byte", "--seed=7 --sabotage=flip-row"):
        assert words in done.stdout
    assert ElementTree.parse(tmp_path / "junit.xml").find(".//failure") is not None


def test_one_level_can_be_judged_alone(saved, tmp_path):
    assert tracerig("check", "--recheck", saved, "--out", tmp_path, "--level", "graph").returncode == 0
    assert levels(results(tmp_path)[0]) == {"graph": "pass"}


@pytest.mark.parametrize("how", ["an older run judged again", "one level of the same run"])
def test_a_failure_is_not_merged_away(saved, tmp_path, how):
    case = write_case(tmp_path, then="print(os.environ['KEY'])")
    assert tracerig("check", case, "--out", tmp_path / "red").returncode == 1
    again = [saved] if "older" in how else [tmp_path / "red", "--level", "llm"]
    assert tracerig("check", "--recheck", *again, "--out", tmp_path / "green").returncode == 0
    tracerig("report", tmp_path / "red", tmp_path / "green", "--out", tmp_path / "all")
    assert [result["verdict"] for result in results(tmp_path / "all")] == ["fail"]


def test_a_run_that_has_lost_a_file_of_the_tracers_is_not_judged(saved, tmp_path):
    copy = shutil.copytree(saved, tmp_path / "copy")
    (copy / "builtin/small/main/tracer/trace.db").unlink()
    done = tracerig("check", "--recheck", copy, "--out", tmp_path / "out")
    assert (done.returncode, "has lost tracer/trace.db" in done.stdout) == (2, True)


def test_a_workload_that_fails_fails_the_case_in_its_own_words(tmp_path):
    case = write_case(tmp_path, then="sys.exit('the disk is on fire ' + os.environ['KEY'])")
    done = tracerig("check", case, "--out", tmp_path / "out")
    assert done.returncode == 1
    assert "the disk is on fire ***" in done.stdout


def test_a_workload_that_hangs_is_stopped_with_all_its_children(tmp_path):
    token = f"600.{uuid.uuid4().int % 10**9}"
    then = f"os.system('setsid sleep {token} & sleep {token}')"
    case = write_case(tmp_path, extra='timeout_seconds = 3\nbystander = "plain"', then=then)
    done = tracerig("check", case, "--out", tmp_path / "out")
    assert done.returncode == 2
    assert "expected the workload to end within 3 s" in done.stdout
    assert survivors(token) == []


def test_a_daemon_does_not_outlive_a_passing_case(tmp_path):
    token = f"600.{uuid.uuid4().int % 10**9}"
    case = write_case(tmp_path, then=f"os.system('setsid sleep {token} &')")
    assert tracerig("check", case, "--out", tmp_path / "out").returncode == 0
    assert survivors(token) == []


@pytest.mark.parametrize(
    ("says", "status"), [("echo ready; head -c 300000 /dev/zero", 0), ("printf 'half a line'", 2)]
)
def test_a_companion_neither_blocks_on_its_output_nor_hangs_the_case(tmp_path, says, status):
    os.mkfifo(said := tmp_path / "said")
    companion = json.dumps(["sh", "-c", f"{says}; echo > {said}; sleep 600"])
    extra = f'companion = {companion}\nbystander = "plain"\ntimeout_seconds = {2 if status else 60}'
    case = write_case(tmp_path, extra=extra, then=f"open({str(said)!r}).read()")
    done = tracerig("check", case, "--out", tmp_path / "out")
    assert done.returncode == status, done.stdout
    assert not status or "did not become ready" in done.stdout


@pytest.mark.parametrize(
    ("extra", "said"),
    [('files = { "${work}" = "client.py" }', "Is a directory"), ('[[run]]\nenv = { "A=B" = "" }', "'A=B'")],
)
def test_a_case_that_cannot_be_set_up_does_not_end_the_others(tmp_path, extra, said):
    cases = write_case(tmp_path, "bad", extra), write_case(tmp_path)
    done = tracerig("check", *cases, "--out", tmp_path / "out")
    assert [each["verdict"] for each in results(tmp_path / "out")] == ["error", "pass"]
    assert (done.returncode, said in done.stdout) == (2, True)


def test_an_unknown_case_names_the_nearest(tmp_path):
    done = tracerig("check", "go-net-htp", "--out", tmp_path / "out")
    assert (done.returncode, done.stdout) == (2, "")
    assert "Did you mean 'go-net-http'?" in done.stderr
    assert not (tmp_path / "out").exists()


def test_a_failed_build_is_an_error_with_the_compilers_words(tmp_path):
    case = write_case(tmp_path, extra='probe = "broken"')
    (case / "broken.c").write_text("int main(void) { return undeclared_name; }\n")
    (case / "build.toml").write_text('[broken]\nkind = "cc"\nsources = ["broken.c"]\n')
    done = tracerig(
        "check", case, "--out", tmp_path / "out", env=os.environ | {"TRACERIG_CACHE": str(tmp_path)}
    )
    assert (done.returncode, results(tmp_path / "out")[0]["verdict"]) == (2, "error")
    assert "undeclared_name" in done.stdout


def test_a_skip_is_no_pass_and_fails_a_strict_run(tmp_path):
    def check(*arguments):
        env = os.environ | {"PATH": "/usr/bin:/bin", "XIAOO_BINARY": ""}
        return tracerig("check", "xiaoo-rustls", *arguments, "--out", tmp_path / "out", env=env)

    alone = check()
    assert alone.returncode == 1
    assert "XIAOO_BINARY" in alone.stdout
    assert set(levels(results(tmp_path / "out")[0]).values()) == {"skipped"}
    case = write_case(tmp_path)
    assert check(case, "--jobs", 2).returncode == 0
    assert check(case, "--strict").returncode == 1
    assert ElementTree.parse(tmp_path / "out/junit.xml").getroot().get("failures") == "1"


def test_files_that_are_not_ours_are_never_replaced(tmp_path):
    precious = tmp_path / "out/builtin/small/notes.txt"
    precious.parent.mkdir(parents=True)
    precious.write_text("mine")
    done = tracerig("check", write_case(tmp_path), "--out", tmp_path / "out")
    assert (done.returncode, precious.read_text()) == (2, "mine")
    assert "Choose another --out" in done.stderr


def test_forbidden_ptrace_skips_the_case_and_doctor_explains(tmp_path):
    def wrap(argv):
        return forbidding("ptrace", argv)

    done = tracerig("check", write_case(tmp_path), "--out", tmp_path / "out", wrap=wrap)
    assert (done.returncode, results(tmp_path / "out")[0]["verdict"]) == (1, "skipped")
    assert "ptrace" in done.stdout
    doctor = tracerig("doctor", wrap=wrap)
    assert doctor.returncode == 1
    assert all(word in doctor.stdout for word in ("Docker", "Yama", "AppArmor"))


def test_without_a_namespace_the_case_runs_and_says_so(tmp_path):
    def wrap(argv):
        return forbidding("unshare", argv)

    case = write_case(tmp_path, then="assert os.environ['HTTPS_PROXY'].startswith('http://127.0.0.1:')")
    done = tracerig("check", case, "--out", tmp_path / "out", wrap=wrap)
    assert (done.returncode, results(tmp_path / "out")[0]["network"]) == (0, "proxy-variables")
    assert "refused a network namespace" in done.stdout
    assert "refused a network namespace" in tracerig("doctor", wrap=wrap).stdout


def stand_in_case(tmp_path, drive):
    (case := tmp_path / "driven.toml").write_text(f'description = "Drives a stand-in"\n[drive]\n{drive}')
    return case, os.environ | {"TRACERIG_CLAUDE": str(STAND_IN)}


def test_a_case_that_drives_agents_says_when_it_had_no_namespace(tmp_path):
    case, env = stand_in_case(tmp_path, 'driver = "canary"\nvendor = "claude"')
    tracerig("check", case, "--out", tmp_path / "out", env=env, wrap=lambda argv: forbidding("unshare", argv))
    (result,) = results(tmp_path / "out")
    assert (result["verdict"], result["network"]) == ("pass", "proxy-variables")
    assert "refused a network namespace" in result["notes"][0]


@pytest.mark.parametrize(
    "drive",
    [
        'driver = "swarm"\nvendor = "claude"',
        'driver = "acp"\nagents = [{ recipe = "claude", vendor = "claude" }]',
    ],
    ids=["swarm", "acp"],
)
def test_forbidden_ptrace_skips_a_case_that_traces_its_agents(tmp_path, drive):
    case, env = stand_in_case(tmp_path, drive)
    tracerig("check", case, "--out", tmp_path / "out", env=env, wrap=lambda argv: forbidding("ptrace", argv))
    (result,) = results(tmp_path / "out")
    assert (result["verdict"], "ptrace" in result["detail"]) == ("skipped", True)


def test_doctor_notices_a_cache_that_cannot_be_written(tmp_path):
    (tmp_path / "file").touch()
    doctor = tracerig("doctor", env=os.environ | {"TRACERIG_CACHE": str(tmp_path / "file/cache")})
    assert "file/cache cannot be written" in doctor.stdout


def test_list_prints_each_case_with_its_description():
    listed = json.loads(tracerig("list", "--json").stdout)
    assert listed["version"] == 1
    plain = tracerig("list").stdout
    assert "go-net-http" in [case["name"] for case in listed["cases"]]
    assert all(case["name"] in plain and case["description"] in plain for case in listed["cases"])
