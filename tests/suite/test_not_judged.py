"""Runs that show nothing about the tracer say why. The tracers here are stand-ins that force each fault."""

import json
import os

import pytest

from tests.suite.helpers import levels, results, tracerig, write_case
from tests.tracers.helpers import EVIDENCE, write_tracer
from tracerig import suite
from tracerig.paths import shipped
from tracerig.suite.drivers import canary

OFFERED = ("llm", "secrets", "isolation")
HEAD = f'name = "mine"\nlevels = {json.dumps(OFFERED)}\n'
NOT_JUDGED = dict.fromkeys(OFFERED, "not judged")
OTLP = "[evidence]\notlp = true\n"
PLAIN = 'bystander = "plain"\n'


def check(tmp_path, body="", *flags, evidence=EVIDENCE, extra=PLAIN, then="", **options):
    """The exit status, the offered levels' verdicts and the detail, which a recheck must give again."""
    tracer, out = write_tracer(tmp_path, body, HEAD, evidence), tmp_path / "out"
    case = write_case(tmp_path, extra=extra, then=then)
    done = tracerig("check", case, "--tracer", tracer, "--out", out, *flags, **options)
    (result,) = results(out)
    tracerig("check", "--recheck", out, "--out", tmp_path / "again")
    assert [(levels(each), each["detail"]) for each in results(tmp_path / "again")] == [
        (levels(result), result["detail"])
    ]
    assert "sk-" not in done.stdout
    return done.returncode, {level: levels(result)[level] for level in OFFERED}, result["detail"]


def writing(text):
    return "setup = " + json.dumps([["sh", "-c", 'echo "$0" > "$1"', text, "${dir}/evidence.json"]])


def wrapping(script):
    return f"wrap = {json.dumps(['sh', '-c', script, 'sh'])}"


@pytest.mark.parametrize("text", ["<html>", '{"version": 1, "rows": {}}', '{"version": 99}'])
def test_evidence_that_cannot_be_read(tmp_path, text):
    status, verdicts, detail = check(tmp_path, writing(text))
    assert (status, verdicts) == (2, NOT_JUDGED)
    assert "in a form that tracerig does not read" in detail


def test_a_leak_is_still_one_when_the_evidence_cannot_be_read(tmp_path):
    status, verdicts, detail = check(tmp_path, writing("<html>"), then="print(os.environ['KEY'])")
    assert (status, verdicts) == (2, NOT_JUDGED | {"secrets": "fail"})
    assert "the API key is in the clear in the tracer's stdout.log" in detail


EXPORT_SPAN = """
span = {"traceId": "a" * 32, "spanId": "b" * 16, "name": "ask the oracle", "startTimeUnixNano": "1",
        "endTimeUnixNano": "2", "attributes": [{"key": "oracle.question", "value": {"stringValue": prompt}}]}
sent = json.dumps({"resourceSpans": [{"scopeSpans": [{"scope": {"name": "delphi"}, "spans": [span]}]}]})
urllib.request.urlopen(urllib.request.Request(os.environ["SPANS"], sent.encode(), {"Content-Type": "application/json"}))
"""  # noqa: E501


def test_spans_in_an_unknown_convention_are_named(tmp_path):
    body = 'env = { SPANS = "${otlp_endpoint}/v1/traces" }'
    status, verdicts, detail = check(tmp_path, body, evidence=OTLP, then=EXPORT_SPAN)
    assert (status, verdicts) == (2, NOT_JUDGED)
    assert all(
        each in detail
        for each in ("does not read", "oracle.question", "ask the oracle", "delphi", "docs/conventions.md")
    )


EXPORT_CALL = """
held = {"gen_ai.operation.name": "chat", "gen_ai.request.model": "tracerig-model", %r: %s}
span = {"traceId": "a" * 32, "spanId": "b" * 16, "name": "chat", "kind": 3,
        "startTimeUnixNano": time.time_ns(), "endTimeUnixNano": time.time_ns(),
        "attributes": [{"key": key, "value": {"stringValue": value}} for key, value in held.items()]}
sent = json.dumps({"resourceSpans": [{"scopeSpans": [{"spans": [span]}]}]})
urllib.request.urlopen(urllib.request.Request(os.environ["SPANS"], sent.encode(), {"Content-Type": "application/json"}))
"""  # noqa: E501


@pytest.mark.parametrize(
    ("key", "value", "said"),
    [
        ("oracle.question", "prompt", "The prompt is in: oracle.question."),
        ("oracle.answer", "json.dumps([text])", "The reply is in: oracle.answer."),
        # The tracer's own faults: the content is nowhere, or is broken where the conventions have it.
        ("oracle.mood", "'calm'", None),
        ("gen_ai.input.messages", "json.dumps([{'role': 'user', 'content': prompt}])[:-2]", None),
        ("gen_ai.input.messages", "json.dumps([{'role': 'user', 'content': text}])", None),
    ],
)
def test_content_under_a_name_of_the_tracers_own_is_not_called_lost(tmp_path, key, value, said):
    body = 'env = { SPANS = "${otlp_endpoint}/v1/traces" }'
    status, verdicts, detail = check(tmp_path, body, evidence=OTLP, then=EXPORT_CALL % (key, value))
    assert (status, verdicts["llm"]) == ((2, "not judged") if said else (1, "fail"))
    assert said in detail if said else "does not read" not in detail


EXPORT_OWN_NAMES = """
held = {"oracle.model": body["model"], "oracle.question": prompt, "oracle.answer": text}
values = {key: {"stringValue": value} for key, value in held.items()}
values |= {f"oracle.used.{key}": {"intValue": reply["usage"][key]} for key in ("prompt_tokens", "completion_tokens")}
span = {"traceId": "a" * 32, "spanId": "b" * 16, "name": "ask", "startTimeUnixNano": began, "endTimeUnixNano": time.time_ns(),
        "attributes": [{"key": key, "value": value} for key, value in values.items()]}
sent = json.dumps({"resourceSpans": [{"scopeSpans": [{"spans": [span]}]}]})
urllib.request.urlopen(urllib.request.Request(os.environ["SPANS"], sent.encode(), {"Content-Type": "application/json"}))
"""  # noqa: E501
RENAME = """
[evidence.rename]
"oracle.model" = "gen_ai.request.model"
oracle.question = "gen_ai.prompt"
"oracle.used.*" = "gen_ai.usage.*"
"""


@pytest.mark.parametrize(
    ("more", "status", "said"),
    [
        ('"oracle.answer" = "gen_ai.completion"', 0, ""),
        ("", 2, "The reply is in: oracle.answer."),
        ('"oracle.answer" = "gen_ai.prompt"', 2, "The reply is in: oracle.answer."),
        ('"oracle.answer" = "gen_ai.completion.0.reasoning"', 1, "`text`"),
    ],
    ids=["all", "one-left", "taken", "wrong"],
)
def test_the_tracers_own_names_are_read_once_its_file_renames_them(tmp_path, more, status, said):
    body = 'env = { SPANS = "${otlp_endpoint}/v1/traces" }'
    found = check(tmp_path, body, evidence=OTLP + RENAME + more, then=EXPORT_OWN_NAMES)
    assert (found[0], said in found[2]) == (status, True), found


def test_a_failure_has_a_note_on_a_piece_that_is_in_some_other_span(tmp_path):
    then = EXPORT_SPAN.replace('"b" * 16', '"c" * 16') + EXPORT_CALL % ("oracle.mood", "'calm'")
    status, _, _ = check(tmp_path, 'env = { SPANS = "${otlp_endpoint}/v1/traces" }', evidence=OTLP, then=then)
    assert status == 1
    assert any(
        "a prompt that the calls lack is in oracle.question" in each
        for each in results(tmp_path / "out")[0]["notes"]
    )


WRITE_PROCESS = """
span = {"traceId": "a" * 32, "spanId": "b" * 16, "name": "agent", "startTimeUnixNano": "1",
        "endTimeUnixNano": "2", "attributes": [{"key": "command_line", "value": {"stringValue": prompt}}]}
said = {"version": 1, "actions": [{"id": "1", "kind": "process.exec"}]}
with open(os.environ["OUT"], "w") as file:
    json.dump(said | {"otlp": {"resourceSpans": [{"scopeSpans": [{"spans": [span]}]}]}}, file)
"""


def test_a_tracer_that_saw_the_prompt_only_on_a_command_line_has_lost_the_call(tmp_path):
    status, verdicts, _ = check(tmp_path, 'env = { OUT = "${dir}/evidence.json" }', then=WRITE_PROCESS)
    assert (status, verdicts["llm"]) == (1, "fail")


@pytest.mark.parametrize("evidence", [EVIDENCE, OTLP], ids=["file", "otlp"])
def test_a_library_that_the_loader_went_on_without(tmp_path, evidence):
    body = 'env = { LD_PRELOAD = "${here}/libabsent.so" }'
    status, verdicts, detail = check(tmp_path, body, evidence=evidence)
    assert (status, verdicts) == (2, NOT_JUDGED)
    assert all(each in detail for each in ("never loaded", "libabsent.so", "cannot be preloaded", "Mend"))


def test_a_python_hook_that_failed_to_import(tmp_path):
    (tmp_path / "sitecustomize.py").write_text("import absent_exporter")
    # The case's interpreter is isolated, so this starts it again without -I.
    body = wrapping('python=$1; shift 2; exec "$python" "$@"') + '\nenv = { PYTHONPATH = "${here}" }'
    status, verdicts, detail = check(tmp_path, body, evidence=OTLP)
    assert (status, verdicts) == (2, NOT_JUDGED)
    assert "never loaded" in detail
    assert "No module named 'absent_exporter'" in detail


def test_a_wrapper_that_dies_before_the_workload(tmp_path):
    status, verdicts, detail = check(
        tmp_path, wrapping("echo no licence for $KEY >&2; exit 3"), evidence=OTLP
    )
    assert (status, verdicts) == (2, NOT_JUDGED)
    assert all(each in detail for each in ("never loaded", "exited 3", "no licence for ***", "Mend"))


def test_a_tracer_that_loads_and_sees_nothing_fails_but_has_leaked_nothing(tmp_path):
    status, verdicts, detail = check(tmp_path, wrapping('echo hooked >&2; exec "$@"'), evidence=OTLP)
    assert (status, verdicts) == (1, NOT_JUDGED | {"llm": "fail"})
    assert "The tracer delivered nothing at all. Its stderr ends:\nhooked" in detail


@pytest.mark.parametrize(
    ("then", "said"),
    [
        ("assert 'HOOKED' not in os.environ, 'no such method'", "AssertionError: no such method"),
        ("'HOOKED' in os.environ and urllib.request.urlopen(request).read()", "expect.calls is 1"),
    ],
    ids=["crash", "second-call"],
)
def test_a_tracer_that_breaks_the_workload_is_told_so_and_may_admit_it(tmp_path, then, said):
    extra = PLAIN + "expect = { calls = 1 }"
    status, verdicts, detail = check(
        tmp_path, 'env = { HOOKED = "1" }', evidence=OTLP, extra=extra, then=then
    )
    assert (status, verdicts) == (1, NOT_JUDGED | {"llm": "fail"})
    assert detail.startswith("the scenario takes place without the tracer, but not under it")
    assert said in detail
    known = tmp_path / "known-failures.toml"
    assert tracerig("accept", tmp_path / "out", "-o", known).returncode == 0
    again = tracerig(
        "check", "--recheck", tmp_path / "out", "--known-failures", known, "--out", tmp_path / "a"
    )
    assert (again.returncode, again.stdout.split()[0]) == (0, "KNOWN")


LEAVES = """
body["stream"] = True
stream = urllib.request.urlopen(urllib.request.Request(request.full_url, json.dumps(body).encode(), headers))
stream.read() if os.environ.get("READS_ALL") else stream.readline()
"""


@pytest.mark.parametrize(
    ("by_itself", "status", "said"),
    [("", 1, "after it could have left its stream"), ("os.environ['READS_ALL'] = '1'", 2, "may be too slow")],
    ids=["the-tracer", "the-workload"],
)
def test_a_hang_in_a_stalled_stream_is_the_tracers_only_if_there_is_none_without_it(
    tmp_path, by_itself, status, said
):
    extra = 'timeout_seconds = 6\nprovider = { faults = [{ kind = "stall", call = 2 }] }\n'
    found = check(
        tmp_path, 'env = { READS_ALL = "1" }', evidence=OTLP, extra=PLAIN + extra, then=by_itself + LEAVES
    )
    assert found[0] == status
    assert said in found[2]


def test_a_workload_that_fails_by_itself_is_not_blamed_on_the_tracer(tmp_path):
    status, _, detail = check(tmp_path, wrapping('exec "$@"'), evidence=OTLP, then="sys.exit(3)")
    assert status == 1
    assert "the scenario did not take place" in detail


LIMITS = {
    "workload": ("", "timeout_seconds = 4\n", "__import__('time').sleep(600)", "to end within 2 s"),
    "daemon": (
        '[daemon]\nstart = ["sleep", "600"]\nready_text = "ready"\nready_seconds = 1',
        "",
        "",
        "not ready within 0.5 s",
    ),
    "companion": ("", 'timeout_seconds = 1\ncompanion = ["sleep", "600"]\n', "", "ready within 0.5 s"),
}


@pytest.mark.parametrize(("body", "extra", "then", "said"), LIMITS.values(), ids=LIMITS)
def test_a_time_limit_is_scaled_and_is_no_failure(tmp_path, body, extra, then, said):
    status, verdicts, detail = check(tmp_path, body, "--time-scale=0.5", extra=PLAIN + extra, then=then)
    assert (status, verdicts) == (2, NOT_JUDGED)
    assert all(each in detail for each in (said, "may be too slow", "--time-scale"))


def test_a_larger_scale_lets_a_slow_workload_pass_and_tells_it_so(tmp_path):
    then = "__import__('time').sleep(1.5); assert os.environ['TRACERIG_TIME_SCALE'] == '20'"
    case, out = write_case(tmp_path, extra="timeout_seconds = 1", then=then), tmp_path / "out"
    done = tracerig("check", case, "--out", out, env=os.environ | {"TRACERIG_TIME_SCALE": "20"})
    assert done.returncode == 0, done.stdout
    assert "--time-scale=20" in results(out)[0]["repeat"]


@pytest.mark.parametrize("scale", ["0", "-1", "nan", "inf", "1e9", "2,5", "2x"])
def test_a_scale_that_makes_no_sense_is_refused(tmp_path, scale):
    done = tracerig("check", write_case(tmp_path), f"--time-scale={scale}", "--out", tmp_path / "out")
    assert done.returncode == 2
    assert "--time-scale" in done.stderr
    assert not (tmp_path / "out").exists()


def test_a_variable_that_is_no_number_is_named(tmp_path):
    env = os.environ | {"TRACERIG_TIME_SCALE": "2,5"}
    done = tracerig("check", write_case(tmp_path), "--out", tmp_path / "out", env=env)
    assert done.returncode == 2
    assert "TRACERIG_TIME_SCALE is '2,5'" in done.stderr


def test_a_canary_s_turn_that_runs_out_of_time_is_not_judged(tmp_path, monkeypatch):
    (case := tmp_path / "slow").mkdir()
    drive = '[drive]\ndriver = "canary"\nvendor = "claude"\nargs = ["--fault=hang"]'
    (case / "case.toml").write_text(f'description = "A stand-in CLI that never ends"\n{drive}')
    monkeypatch.setenv("TRACERIG_CLAUDE", str(shipped() / "workloads/standin/cli.py"))
    monkeypatch.setattr(canary, "TURN_SECONDS", 0.25)
    options = suite.Options(out=tmp_path / "out", time_scale=2)
    (result,) = suite.check(suite.find_cases([str(case)]), options).results
    assert (result.verdict, result.checks[0].verdict) == ("error", "not judged")
    assert "passed its time limit of 0.5 s" in result.detail
    assert "--time-scale" in result.detail
