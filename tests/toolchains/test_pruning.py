import json
import os
import subprocess
import sys
import time

import pytest

from tests.toolchains.helpers import output
from tracerig.cli import main
from tracerig.process import Tree
from tracerig.toolchains import build
from tracerig.toolchains.cache import Cache

# Takes the named entries, says so, and lasts until its input closes.
USER = """
import sys
from tracerig.toolchains.cache import Cache
for name in sys.argv[1:]:
    Cache().entry(name, 0, lambda job: (job.folder / "data").write_bytes(bytes(500_000)), title=name)
print(flush=True)
sys.stdin.read()
"""


def use(*names):
    subprocess.run([sys.executable, "-c", USER, *names], input=b"", capture_output=True, check=True)


def age(cache, days):
    for path in cache.rglob("*"):
        os.utime(path, (time.time() - days * 86400,) * 2)


@pytest.fixture
def ask(capsys):
    def run(*arguments):
        assert main(["cache", *arguments, "--json"]) == 0
        return json.loads(capsys.readouterr().out)

    return run


def names(items):
    return sorted(item["name"].removeprefix("builds/").partition("-")[0] for item in items)


def test_pruning_goes_by_last_use_and_takes_what_was_left_unfinished(cache, ask):
    use("old", "used")
    (cache / "uv").mkdir()
    age(cache, 31)
    use("used")
    (cache / "npm").mkdir()
    (cache / "builds/killed-0123456789abcdef").mkdir()
    held = ask()["items"]
    assert names(held) == ["killed", "npm", "old", "used", "uv"]
    assert [item["bytes"] >= 500_000 for item in held] == [True, True, False, False, False]

    assert names(ask("prune", "--older-than=40", "--dry-run")["removed"]) == ["killed"]
    assert names(ask("prune")["removed"]) == ["killed", "old", "uv"]
    assert names(ask()["items"]) == ["npm", "used"]
    assert names(ask("prune", "--all")["removed"]) == ["npm", "used"]
    assert not list((cache / "builds").iterdir())


def test_what_a_running_process_was_given_is_kept(cache, ask):
    use("idle", "found")
    pipes = {"stdin": subprocess.PIPE, "stdout": subprocess.PIPE}
    with Tree([sys.executable, "-c", USER, "found", "built"], **pipes) as user:
        user.stdout.readline()
        pruned = ask("prune", "--all")
    assert names(pruned["removed"]) == ["idle"]
    assert list(pruned["kept"].values()) == ["a running process uses it"] * 2
    assert names(ask("prune", "--all")["removed"]) == ["built", "found"]


def test_nothing_is_pruned_during_a_build(cache, capsys):
    statuses = []
    Cache().entry("demo", 0, lambda _: statuses.append(main(["cache", "prune", "--all"])), title="demo")
    assert statuses == [2]
    assert "another process is building" in capsys.readouterr().err


def test_a_half_pruned_entry_is_built_again(cache, project, recipe):
    (project / "main.c").write_text('#include <stdio.h>\nint main(void) { puts("whole"); }\n')
    demo = recipe('kind = "cc"\nsources = ["main.c"]')
    program = build(demo).path
    program.with_name(".complete").unlink()
    program.write_text("half")
    assert output(build(demo).path) == "whole"


def test_a_folder_that_is_not_only_a_cache_keeps_its_own_files(cache, ask):
    use("ours")
    for name in ("go/src", "builds/mine", "Documents"):
        (cache / name).mkdir(parents=True)
    pruned = ask("prune", "--all")
    assert (names(pruned["removed"]), list(pruned["kept"])) == (["ours"], ["go"])
    assert all((cache / name).exists() for name in ("go/src", "builds/mine", "Documents"))


def test_a_cache_that_does_not_exist_is_empty_and_stays_away(cache, capsys):
    assert (main(["cache"]), main(["cache", "prune"])) == (0, 0)
    assert capsys.readouterr().out.count("0.0 MB in 0 items") == 2
    assert not cache.exists()


@pytest.mark.parametrize("days", ["-1", "nan", "7d"])
def test_a_bad_age_is_refused(cache, capsys, days):
    with pytest.raises(SystemExit):
        main(["cache", "prune", f"--older-than={days}"])
    assert "is not a number of days" in capsys.readouterr().err


def test_a_flag_for_pruning_alone_prunes_nothing(cache, capsys):
    assert main(["cache", "--all"]) == 2
    assert "tracerig cache prune" in capsys.readouterr().err
