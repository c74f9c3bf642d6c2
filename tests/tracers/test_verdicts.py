"""Whole runs: the real mitmproxy and OpenTelemetry, the manual's own example, and known failures."""

import re
import shutil
from pathlib import Path

import pytest

from tests.suite.helpers import levels, results, tracerig, write_case
from tests.tracers.helpers import write_tracer
from tracerig import tracers
from tracerig.paths import shipped


def passed(result):
    return [name for name, verdict in levels(result).items() if verdict == "pass"]


def test_mitmproxy_passes_a_case_that_names_its_caller(tmp_path):
    done = tracerig("check", "openai-python", "--tracer", "mitmproxy", "--out", tmp_path)
    assert done.returncode == 0, done.stdout
    (result,) = results(tmp_path)
    assert passed(result) == ["http", "llm", "secrets", "isolation"]
    assert re.fullmatch(r"mitmproxy [\d.]+", result["tracer_version"])


def test_claude_taps_records_are_read_and_its_database_is_searched(tmp_path):
    tracerig(
        "check", "sdk-stream", "--run=anthropic", "--run=google", "--tracer=claude-tap", "--out", tmp_path
    )
    (result,) = results(tmp_path)
    anthropic, google = result["runs"]
    assert passed(anthropic) == ["http", "llm", "secrets", "isolation"]
    # It masks the other vendors' keys, and keeps `x-goog-api-key`.
    assert passed(google) == ["http", "llm", "isolation"]


def test_a_node_library_starts_before_the_client_and_is_named_with_its_sdk(tmp_path):
    done = tracerig("check", "sdk-tool-loop", "--tracer", "vercel-ai", "--out", tmp_path)
    assert done.returncode == 0, done.stdout
    (result,) = results(tmp_path)
    assert passed(result) == ["llm", "otel", "secrets", "isolation"]
    assert re.match(r"@ai-sdk/otel [\d.]+, ", result["tracer_version"])
    assert re.search(r" ai [\d.]+", result["versions"]["sdk-node"])


def test_otel_passes_its_case_and_what_it_sent_is_kept(tmp_path):
    done = tracerig("check", "openai-python", "node-fetch", "--tracer", "otel", "--out", tmp_path)
    assert done.returncode == 0, done.stdout
    python, node = results(tmp_path)
    assert passed(python) == ["llm", "otel", "secrets", "isolation"]
    assert node["verdict"] == "unsupported"
    assert list(tmp_path.glob("otel/openai-python/main/tracer/otlp/*-traces.pb"))


def test_otel_that_cannot_start_is_quoted_and_not_judged(tmp_path):
    mine = shutil.copytree(Path(tracers.__file__).parent / "otel", tmp_path / "otel")
    file = mine / "tracer.toml"
    file.write_text(file.read_text().replace("[env]\n", '[env]\nOTEL_TRACES_EXPORTER = "nonesuch"\n'))
    done = tracerig("check", "openai-python", "--tracer", mine, "--out", tmp_path / "out")
    (result,) = results(tmp_path / "out")
    assert done.returncode == 2, done.stdout
    assert set(levels(result).values()) == {"not judged", "unsupported"}
    assert "the tracer never loaded" in result["detail"]
    assert "nonesuch" in result["detail"]


def test_actrail_without_its_binaries_is_skipped_with_the_mend(tmp_path, monkeypatch):
    monkeypatch.delenv("ACTRAIL_BIN_DIR", raising=False)
    assert tracerig("check", "go-net-http", "--tracer", "actrail", "--out", tmp_path).returncode == 1
    (result,) = results(tmp_path)
    assert result["verdict"] == "skipped"
    assert "--bin-dir or ACTRAIL_BIN_DIR" in result["detail"]


def test_the_manuals_first_tracer_does_as_the_manual_says(tmp_path):
    manual = (shipped() / "docs/tracers.md").read_text()
    *first, admission = re.findall(r"```\w+\n# (sslhook/\S+)\n(.*?)```", manual, re.S)
    (command,) = re.findall(r"^tracerig (check .*sslhook)$", manual, re.M)
    (tmp_path / "sslhook").mkdir()

    def run(*blocks):
        for name, text in blocks:
            with (tmp_path / name).open("a") as file:
                file.write(text)
        tracerig(*command.split(), cwd=tmp_path)
        return results(tmp_path / "results")[0]

    result = run(*first)
    assert (passed(result), result["known_failure"]) == (["bytes", "isolation"], None)
    assert result["detail"].partition(";")[0].rstrip("0123456789") in manual
    assert run(admission)["known_failure"] == "Headers are recorded as they are sent."


# The built-in tracer, made to print the key in the case `small`.
LEAKY = """
    wrap = ["${tracerig}", "trace", "-o", "${dir}/trace.db", "--"]
    [cases.small]
    wrap = ["${tracerig}", "trace", "-o", "${dir}/trace.db", "--", "sh", "-c", 'echo $KEY; exec "$@"', "sh"]
    [known_failures.small]
    reason = "It prints the key."
"""
EXPORT = """
[evidence]
collect = ["${tracerig}", "export", "${dir}/trace.db", "--format", "evidence", "-o", "${dir}/evidence.json"]
file = "${dir}/evidence.json"
"""


@pytest.mark.parametrize(
    ("admitted", "then", "status", "said"),
    [
        (["secrets"], "", 0, "secrets: the API key"),
        (["secrets", "llm"], "", 1, "but passed: llm"),
        (["secrets"], "sys.exit(3)", 1, "exited with 3"),
        (["secrets", "llm"], "sys.exit(3)", 1, "the scenario did not take place"),
        (["secrets", "llm"], "__import__('time').sleep(600)", 2, "expected the workload to end"),
    ],
    ids=["as-listed", "one-passes", "another-fails", "broken-workload", "hung-workload"],
)
def test_a_known_failure_must_fail_exactly_as_listed(tmp_path, admitted, then, status, said):
    head = 'name = "mine"\nlevels = ["llm", "secrets"]\n'
    file = write_tracer(tmp_path, f"{LEAKY}levels = {admitted}", head, EXPORT)
    cases = (
        write_case(tmp_path, extra="timeout_seconds = 3" if "sleep" in then else "", then=then),
        write_case(tmp_path, "sound"),
    )
    done = tracerig("check", *cases, "--tracer", file, "--out", tmp_path / "out")
    small, sound = results(tmp_path / "out")
    verdict = "error" if status == 2 else "fail"
    assert (done.returncode, small["verdict"], sound["verdict"]) == (status, verdict, "pass")
    assert small["known_failure"] == (None if status else "It prints the key.")
    assert said in small["detail"]
