"""What a tracer's author does: start a file, judge a checkout, and accept its failures."""

import json
import subprocess
import tomllib

import pytest

from tests.suite.helpers import TRACERIG, results, tracerig
from tracerig.paths import shipped
from tracerig.tracers import load_tracer, tracer_names

# A stand-in for a library in the making. It hooks the real SDK, and writes evidence.
LIBRARY = """
import atexit, json, os, pathlib
from openai.resources.chat.completions import Completions

actions, create = [], Completions.create

def traced(self, **asked):
    reply = create(self, **asked)
    usage = {"input_tokens": reply.usage.prompt_tokens + %d}
    usage["output_tokens"] = reply.usage.completion_tokens + %d
    said = {"text": reply.choices[0].message.content, "usage": usage}
    messages = [{"role": each["role"], "text": each["content"]} for each in asked["messages"]]
    actions.extend([
        {"id": "c", "kind": "llm.call"},
        {"id": "q", "kind": "llm.request", "request": {"model": asked["model"], "messages": messages}},
        {"id": "r", "kind": "llm.response", "response": said},
    ])
    return reply

Completions.create = traced
file = pathlib.Path(os.environ["ACME_FILE"])
atexit.register(lambda: file.write_text(json.dumps({"version": 1, "actions": actions})))
"""
PROJECT = """
[build-system]
requires = ["setuptools"]
build-backend = "setuptools.build_meta"
[project]
name = "acme-tracing"
version = "0.3"
"""
FILE = """
name = "acme"
levels = ["llm"]
needs = ["python", "openai-chat"]
env = { ACME_FILE = "${dir}/evidence.json" }
evidence = { file = "${dir}/evidence.json" }
python = { install = ["acme-tracing"], startup = "import acme" }
"""


def test_a_checkout_is_judged_and_only_a_change_turns_it_red(tmp_path):
    (checkout := tmp_path / "my checkout").mkdir()
    (checkout / "pyproject.toml").write_text(PROJECT)
    (tmp_path / "tracer.toml").write_text(FILE)
    (case := tmp_path / "one").mkdir()
    (case / "scenario.json").write_text('{"turns": ["whole"]}')
    (case / "case.toml").write_text('description = "One"\ninclude = "${workloads}/sdk/clients.toml"\n')

    def check(*miscounts):
        (checkout / "acme.py").write_text(LIBRARY % miscounts)
        done = tracerig("check", "./one", "--tracer", "tracer.toml@my checkout", cwd=tmp_path)
        return done.returncode, done.stdout

    assert check(1, 0)[0] == 1
    [result] = results(tmp_path / "results")
    assert (result["tracer"], result["tracer_version"]) == ("acme@local", "acme-tracing 0.3")
    assert tracerig("accept", cwd=tmp_path).returncode == 0
    known = tomllib.loads((tmp_path / "known-failures.toml").read_text())
    assert known["one"]["findings"] == ["openai-chat: llm: input tokens"]
    again = tracerig("check", "--recheck=results", "--known-failures=known-failures.toml", cwd=tmp_path)
    assert (again.returncode, "1 failed as known" in again.stdout) == (0, True)
    status, said = check(1, 0)
    assert (status, "1 failed as known" in said) == (0, True)
    status, said = check(1, 1)
    assert (status, "not among its known failures: openai-chat: llm: output tokens" in said) == (1, True)
    status, said = check(0, 0)
    assert (status, "but passed: openai-chat: llm: input tokens" in said) == (1, True)
    tracerig("accept", cwd=tmp_path)
    assert tomllib.loads((tmp_path / "known-failures.toml").read_text()) == {}


def test_part_of_a_case_is_not_accepted(tmp_path):
    tracerig("check", "hard-keep-alive", "--run", "h1", cwd=tmp_path)
    [result] = results(tmp_path / "results")
    assert ([run["name"] for run in result["runs"]], "--run=h1" in result["repeat"]) == (["h1"], True)
    done = tracerig("accept", cwd=tmp_path)
    assert (done.returncode, "judged in part" in done.stderr) == (2, True)
    assert not (tmp_path / "known-failures.toml").exists()


@pytest.mark.parametrize(
    ("arguments", "said"),
    [
        (["--tracer", "builtin@latest"], "has no releases"),
        (["--tracer", "otle@latest"], "otel"),
        (["--tracer", "otel@./nowhere"], "a checkout or a wheel"),
        (["--run", "antropic"], "anthropic"),
    ],
)
def test_a_mistake_is_named(tmp_path, arguments, said):
    done = tracerig("check", "sdk-whole", *arguments, cwd=tmp_path)
    assert (done.returncode, said in done.stdout + done.stderr) == (2, True)


@pytest.mark.parametrize("kind", ["library", "proxy", "wrapper"])
def test_a_starter_loads_and_is_never_written_over(tmp_path, kind):
    assert tracerig("init", "acme", "--kind", kind, cwd=tmp_path).returncode == 0
    assert load_tracer(str(tmp_path / "acme")).name == "acme"
    assert tracerig("init", "acme", cwd=tmp_path).returncode == 2


def test_each_shipped_tracer_is_listed_and_has_a_scheduled_job():
    listed = json.loads(subprocess.check_output([*TRACERIG, "list", "--tracers", "--json"]))["tracers"]
    assert [each["name"] for each in listed] == tracer_names()
    workflow = (shipped() / ".github/workflows/tracers.yml").read_text()
    for each in listed:
        assert each["group"]
        if each["name"] not in ("actrail", "builtin"):
            assert any(map(str.isdigit, each["version"])), each
            assert f"- {each['name']}\n" in workflow
