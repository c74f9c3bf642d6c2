"""Locales, paths and users that differ from a developer's own."""

import json
import os
import pwd
import shutil

import pytest

from tests.suite.helpers import results, tracerig, write_case
from tracerig.cli import main
from tracerig.errors import InputError
from tracerig.model.case import load_case
from tracerig.paths import cache_dir, swarm_root

ASCII = {"LANG": "C", "LC_ALL": "POSIX", "PYTHONUTF8": "0", "PYTHONCOERCECLOCALE": "0"}


@pytest.mark.parametrize("locale", [{"LC_ALL": "C.UTF-8"}, ASCII], ids=["UTF-8", "ASCII"])
def test_other_scripts_work_in_every_path_and_text(tmp_path, locale):
    root = tmp_path / "место 空"
    extra = 'prompt = "привет ${marker}"\nfiles = { "${home}/файл" = "шаблон" }\n'
    case = write_case(root, "мой случай", extra)
    (case / "шаблон").write_text("é")
    env = os.environ | locale | {"TMPDIR": str(root), "TRACERIG_CACHE": str(root / "кэш")}

    def run(*arguments):
        done = tracerig(*arguments, env=env)
        assert done.returncode == 0, done.stdout + done.stderr
        return done.stdout

    assert "мой случай" in run("check", case, "--out", root / "вывод")
    run("report", root / "вывод", "--out", root / "отчёт")
    assert [(each["case"], each["verdict"]) for each in results(root / "отчёт")] == [("мой случай", "pass")]
    (trace,) = root.rglob("trace.db")
    assert "user: привет" in run("show", trace)
    assert "привет" in run("export", trace, "--content")
    run("view", trace)
    assert trace.with_suffix(".html").is_file()
    program = shutil.copy("/bin/true", root / "правда")
    assert json.loads(tracerig("probes", program, "--json", env=env).stdout)["executable"] == str(program)


def test_an_ascii_locale_reaches_the_traced_command_as_it_is(tmp_path):
    done = tracerig("trace", "-o", tmp_path / "t.db", "--", "/usr/bin/env", env=ASCII | _python_path())
    assert dict(line.split("=", 1) for line in done.stdout.splitlines()) == ASCII | _python_path()


def _python_path():
    return {name: os.environ[name] for name in ("PYTHONPATH",) if name in os.environ}


def test_text_that_the_terminal_cannot_show_is_escaped(tmp_path):
    program = shutil.copy("/bin/true", tmp_path / "é")
    done = tracerig("probes", program, env=os.environ | {"PYTHONIOENCODING": "ascii"})
    assert done.stdout == f"{tmp_path}/\\xe9\n"


def test_a_path_that_is_not_utf_8_is_named_as_the_cause(tmp_path):
    done = tracerig("check", write_case(tmp_path, os.fsdecode(b"caf\xe9")), "--out", tmp_path / "out")
    assert done.returncode == 2
    assert "is not UTF-8: it has the byte 0xe9" in done.stderr


@pytest.mark.parametrize(
    ("xdg", "cache", "state"),
    [("/xdg", "/xdg", "/xdg"), *((ignored, "/me/.cache", "/me/.local/state") for ignored in ("", "here"))],
)
def test_the_users_folders_are_where_xdg_says(monkeypatch, xdg, cache, state):
    monkeypatch.setattr(os, "environ", {"HOME": "/me", "XDG_CACHE_HOME": xdg, "XDG_STATE_HOME": xdg})
    assert (str(cache_dir()), str(swarm_root())) == (f"{cache}/tracerig", f"{state}/tracerig/swarm")


@pytest.mark.parametrize("command", [["doctor"], ["check", "go-net-http"]])
def test_a_user_with_no_home_is_told_what_to_set(tmp_path, monkeypatch, capsys, command):
    for name in ("TRACERIG_CACHE", "XDG_CACHE_HOME", "HOME"):
        monkeypatch.delenv(name, raising=False)
    monkeypatch.setattr(pwd, "getpwuid", {}.__getitem__)
    monkeypatch.chdir(tmp_path)
    assert main(command) == 2
    said = "".join(capsys.readouterr())
    assert "Set TRACERIG_CACHE or HOME" in said
    assert "Traceback" not in said


@pytest.mark.parametrize(
    ("extra", "cause"),
    [
        ("a = " + "[" * 5000, "nested too deeply"),
        ("a = " + "1" * 5000, "not valid TOML"),
        ('files = { a = "\\u0000" }', "null byte"),
        ("a\u00a0= 1", r"U\+00A0 \(no-break space\)"),
        ("a = \u201cb\u201d", "left double quotation mark"),
    ],
    ids=["deep", "long number", "NUL", "pasted space", "pasted quotes"],
)
def test_unreadable_toml_gets_its_cause(tmp_path, extra, cause):
    with pytest.raises(InputError, match=cause):
        load_case(write_case(tmp_path, extra=extra))
