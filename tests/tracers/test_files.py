"""What shows when a tracer's file is loaded or prepared."""

import pytest

from tests.suite.helpers import write_case
from tests.tracers.helpers import write_tracer
from tracerig.errors import InputError, MissingPrerequisite
from tracerig.suite import find_cases
from tracerig.tracers import load_tracer, tracer_names

DAEMON = '[daemon]\nstart = ["d"]\n'


def test_the_shipped_tracers_load():
    assert [load_tracer(name).name for name in tracer_names()] == tracer_names()
    assert {"actrail", "builtin", "mitmproxy", "otel"} <= set(tracer_names())


@pytest.mark.parametrize(
    ("body", "cause", "mend"),
    [
        ('warp = ["x"]', "unknown key 'warp'", "'wrap'"),
        (DAEMON + 'redy_text = "x"', "unknown key 'daemon.redy_text'", "'ready_text'"),
        (DAEMON, "does not say when it is ready", "ready_port"),
        (DAEMON + 'ready_text = "x"\nsignal = "SIGTREM"', "'SIGTREM' is not a value", "'SIGTERM'"),
        ('wrap = ["${dri}/x"]', "`wrap` cannot use ${dri}", "'dir'"),
        ('wrap = ["${build.go-net-htp}"]', "cannot use ${build.go-net-htp}", "'build.go-net-http'"),
        ('wrap = ["${pid}"]', "cannot use ${pid}", "Only `attach`"),
        ('wrap = ["${bin_dir}/x"]', "cannot use ${bin_dir}", "[binaries]"),
        ('wrap = ["${tracerig} trace"]', "cannot use ${tracerig}", "whole word"),
        ('env = { K = "${api_key}" }', "`env` cannot use ${api_key}", "never told"),
        ('env = { K = "${otlp_endpoint}" }', "cannot use ${otlp_endpoint}", "otlp = true"),
        ('version = ["x", "${base_url}"]', "`version` cannot use ${base_url}", "no value yet"),
        ('vars = { a = "", b = "${var.a}" }', "`vars` cannot use ${var.a}", "no value yet"),
        ('replace = { base_uri = "x" }', "unknown key 'replace.base_uri'", "'base_url'"),
        ('files = { "${dir}/x" = "absent" }', "cannot read", "path"),
        ("[cases.go-net-htp]", "[cases.go-net-htp] names no case", "'go-net-http'"),
        ("[cases.go-net-http.runs.cgoo]", "has no run 'cgoo'", "'cgo'"),
        ('[cases.node-fetch]\nenv = { A = "${prot}" }', "`cases.node-fetch.env` cannot use", "'port'"),
        ('[cases.node-fetch]\nvars = { a = "" }', "unknown key 'cases.node-fetch.vars.a'", "[vars]"),
        ('[known_failures.node-fech]\nlevels = ["llm"]\nreason = "r"', "names no case", "'node-fetch'"),
        ('[known_failures.node-fetch]\nlevels = ["otel"]\nreason = "r"', "not offered", "`levels`"),
        ('[known_failures.node-fetch]\nlevels = ["llm"]', "missing key `reason`", "Mend"),
        ('needs = ["python", ["openai"]]', "'openai', which is the tag of no run", "Did you mean 'openai-"),
        ('case_dirs = ["absent"]', "which is no folder", "relative"),
    ],
)
def test_a_mistake_is_named_with_its_mend(tmp_path, body, cause, mend):
    with pytest.raises(InputError) as raised:
        load_tracer(write_tracer(tmp_path, body))
    assert str(tmp_path) in raised.value.cause
    assert cause in raised.value.cause
    assert mend in raised.value.next_step


def test_a_mistake_in_a_template_shows_at_load(tmp_path):
    (tmp_path / "config").write_text("socket = ${scrach}/s")
    with pytest.raises(InputError, match="Did you mean 'scratch'"):
        load_tracer(write_tracer(tmp_path, 'files = { "${dir}/config" = "config" }'))


def test_evidence_must_be_somewhere(tmp_path):
    with pytest.raises(InputError, match="does not say where"):
        load_tracer(write_tracer(tmp_path, evidence="[evidence]"))


def test_a_file_may_name_its_authors_own_cases(tmp_path):
    own, table = write_case(tmp_path / "cases"), '[cases.small]\nlevels = ["http"]'
    with pytest.raises(InputError, match="case_dirs"):
        load_tracer(write_tracer(tmp_path, table))
    assert load_tracer(write_tracer(tmp_path, table), cases=find_cases([str(own)])).levels("small") == (
        "http",
    )
    tracer = load_tracer(write_tracer(tmp_path, f'case_dirs = ["cases"]\n{table}'))
    assert (tracer.levels("small"), tracer.levels("node-fetch")) == (("http",), ("llm",))


def test_needs_choose_runs_but_for_a_case_with_levels_of_its_own(tmp_path):
    body = 'needs = ["python", ["anthropic-sdk", "google-sdk"]]\n[cases.sdk-image]\nlevels = ["llm"]'
    tracer = load_tracer(write_tracer(tmp_path, body))
    whole, image, other = (
        [run.name for run in case.runs if tracer.applies_to(case.name, run.tags)]
        for case in find_cases(["sdk-whole", "sdk-image", "node-fetch"])
    )
    assert (whole, len(image), other) == (["anthropic", "google"], 6, [])


def test_a_build_beside_the_file_is_made_and_gives_the_version(tmp_path):
    (tmp_path / "build.toml").write_text('[shell]\nkind = "program"\nprogram = "bash"')
    assert (
        load_tracer(write_tracer(tmp_path, 'wrap = ["${build.shell}"]')).prepare(print).startswith("shell ")
    )


def test_what_is_required_and_missing_is_a_skip(tmp_path):
    tracer = load_tracer(write_tracer(tmp_path, 'require = ["sh", "-c", "echo Load the module. >&2; false"]'))
    with pytest.raises(MissingPrerequisite, match="Load the module"):
        tracer.prepare(print)


def test_binaries_come_from_the_flag_or_else_the_variable(tmp_path, monkeypatch):
    body = 'version = ["cat", "${bin_dir}/d"]\n[binaries]\nfiles = ["d"]\nsetting = "MINE_DIR"'
    file = write_tracer(tmp_path, body)
    for name in "flag", "variable":
        (tmp_path / name).mkdir()
        (tmp_path / name / "d").write_text(name)
    with pytest.raises(MissingPrerequisite, match="--bin-dir or MINE_DIR"):
        load_tracer(file).prepare(print)
    monkeypatch.setenv("MINE_DIR", str(tmp_path / "variable"))
    assert load_tracer(file).prepare(print) == "variable"
    assert load_tracer(file, tmp_path / "flag").prepare(print) == "flag"
    with pytest.raises(InputError, match="has no d"):
        load_tracer(file, tmp_path).prepare(print)
    with pytest.raises(InputError, match="takes no binaries"):
        load_tracer("builtin", tmp_path)


@pytest.mark.parametrize(
    ("evidence", "cause"),
    [
        ("otlp = true\nrename = { a = 1 }", "give 'a' the name of an attribute"),
        ('otlp = true\nrename = { "a.*" = "b" }', "must end both names"),
        ('otlp = true\nrename = { "a.*.c" = "b.*.c" }', "must end both names"),
        ('file = "x"\nrename = { a = "b" }', "needs otlp = true"),
    ],
)
def test_a_renaming_that_cannot_work_is_refused(tmp_path, evidence, cause):
    with pytest.raises(InputError, match=cause):
        load_tracer(str(write_tracer(tmp_path, "", evidence=f"[evidence]\n{evidence}\n")))
