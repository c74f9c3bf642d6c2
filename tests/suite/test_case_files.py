import codecs

import msgspec
import pytest

from tests.suite.helpers import write_case
from tracerig.errors import InputError
from tracerig.model.case import load_case
from tracerig.model.result import DEFAULT_LEVELS
from tracerig.paths import shipped
from tracerig.suite import all_cases, find_cases
from tracerig.suite.builds import recipes_of


def test_runs_inherit_the_top_of_the_file_and_tables_merge_by_key(tmp_path):
    extra = """
        expect = { calls = 1, tls = false }
        [[run]]
        name = "one"
        [[run]]
        name = "two"
        env = { MORE = "yes" }
        expect = { calls = 2 }
    """
    one, two = load_case(write_case(tmp_path, extra=extra)).runs
    assert one.command == two.command
    assert two.env == {"KEY": "${api_key}", "MORE": "yes"}
    assert (one.expect.calls, two.expect.calls, two.expect.tls) == (1, 2, False)


def test_a_case_is_laid_over_the_runs_that_it_includes(tmp_path):
    shared = """
        expect = { calls = 5, api = "gemini" }
        [[run]]
        name = "one"
        tags = ["a"]
        expect = { calls = 6 }
        [[run]]
        name = "two"
    """
    extra = """
        include = "../shared.toml"
        expect = { calls = 1 }
        [[run]]
        name = "own"
        [[run]]
        name = "two"
        expect = { calls = 2 }
    """
    (tmp_path / "shared.toml").write_text(shared)
    runs = load_case(write_case(tmp_path, extra=extra)).runs
    assert [(run.name, run.tags, run.expect.calls, run.expect.api) for run in runs] == [
        ("one", ("a",), 1, "gemini"),
        ("two", (), 2, "gemini"),
        ("own", (), 1, None),
    ]
    (tmp_path / "shared.toml").write_text("[[run]]\ntag = []")
    with pytest.raises(InputError, match=r"shared\.toml.*unknown key 'run\[0\]\.tag'"):
        load_case(tmp_path / "small")


@pytest.mark.parametrize(
    ("extra", "cause", "next_step"),
    [
        ('include = "absent.toml"', "absent.toml: No such file", "path"),
        ("timeout_second = 3", "unknown key 'timeout_second'", "'timeout_seconds'"),
        ("[[run]]\nprovider = { send_don = true }", "unknown key 'run[0].provider.send_don'", "'send_done'"),
        (
            'provider = { faults = [{ kind = "cutt" }] }',
            "'cutt' is not a value of provider.faults[0].kind",
            "'cut'",
        ),
        ('levels = ["byte"]', "'byte' is not a value of levels[0]", "'bytes'"),
        ('levels = ["secrets"]', "could never pass", "'bytes' or 'llm'"),
        ('model = "${modle}"', "unknown placeholder ${modle}", "'model'"),
        ('timeout_seconds = "long"', "`timeout_seconds`", "Mend"),
        ("timeout_seconds = long", "line 5", "Mend"),
        ("[[run]]\n[[run]]", "two runs are named 'main'", "own name"),
        ('[[run]]\nname = "../up"', "cannot name a folder", "letters"),
        ("[[run]]\ncommand = []", "has no command", "command = "),
        ('files = { "a" = "absent.txt" }', "absent.txt: No such file", "path"),
        ('bystander = "plain"\nprovider = { gather_calls = 2 }', "waits for more calls", '"same"'),
        ('provider = { text = "${base_url}" }', "${base_url} in `provider`", "no value"),
        ('prompt = "${api_key}"', "would write ${api_key} to a file", "env"),
    ],
)
def test_a_mistake_is_named_with_its_file_and_its_fix(tmp_path, extra, cause, next_step):
    with pytest.raises(InputError) as raised:
        load_case(write_case(tmp_path, extra=extra))
    assert str(tmp_path) in raised.value.cause
    assert cause in raised.value.cause
    assert next_step in raised.value.next_step


@pytest.mark.parametrize(
    "save",
    [
        lambda text: codecs.BOM_UTF8 + text.encode(),
        lambda text: text.replace("\n", "\r\n").encode(),
        lambda text: text.encode("utf-16"),
    ],
    ids=["bom", "crlf", "utf-16"],
)
def test_a_file_reads_the_same_however_an_editor_saved_it(tmp_path, save):
    file = write_case(tmp_path / "два слова", extra='prompt = """Привет\n${marker}"""') / "case.toml"
    plain = load_case(file)
    file.write_bytes(save(file.read_text()))
    assert load_case(file) == plain


def test_a_legacy_encoding_is_refused_with_its_line(tmp_path):
    file = write_case(tmp_path, extra="# café") / "case.toml"
    file.write_bytes(file.read_text().encode("cp1252"))
    with pytest.raises(InputError, match="line 5 is not UTF-8"):
        load_case(file)


def test_a_case_that_reaches_a_real_provider_is_never_a_default(tmp_path):
    assert not load_case(write_case(tmp_path, extra='proxy_mode = "forward"\ndefault = true')).default


def test_no_names_means_the_default_cases():
    assert find_cases([]) == [case for case in all_cases() if case.default]


def test_no_default_case_needs_a_program_that_the_user_must_supply():
    needy = [case for case in all_cases() if any(recipe.kind == "program" for recipe in recipes_of(case))]
    assert needy
    assert [case.name for case in needy if case.default] == []


@pytest.mark.parametrize("name", ["go-net-http", "gnutls-nss-llm", "langgraph-openai", "agentscope-openai"])
def test_the_main_cases_ask_for_every_level(name):
    (case,) = find_cases([name])
    assert case.default
    assert case.levels == DEFAULT_LEVELS


def test_the_go_case_tells_the_tracer_nothing():
    (case,) = find_cases(["go-net-http"])
    tracer_file = (shipped() / "src/tracerig/tracers/builtin/tracer.toml").read_text()
    assert case.name not in tracer_file
    for run in case.runs:
        assert not any(name.startswith("TRACERIG") for name in run.env)
    told = msgspec.json.encode([(run.env, run.files, run.command[1:]) for run in case.runs]).decode()
    for word in ("resolver", "pclntab", "library", "openssl", "crypto/tls", "binary"):
        assert word not in told.lower()
