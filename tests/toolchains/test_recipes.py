import pytest

from tests.toolchains.helpers import script
from tracerig.errors import InputError, MissingPrerequisite
from tracerig.model.settings import read_toml
from tracerig.paths import shipped
from tracerig.toolchains import build, recipes, status


@pytest.mark.parametrize(
    ("table", "message"),
    [
        ('kind = "crago"', "Did you mean 'cargo'"),
        ('sources = ["a.c"]', "missing key `kind`"),
        ('kind = "cc"', "missing key `sources`"),
        ('kind = "cc"\nsource = ["a.c"]', "Did you mean 'sources'"),
        ('kind = "go"\nlibraries = ["opensll"]', "Did you mean 'openssl'"),
        ('kind = "go"\n["../out"]\nkind = "go"', "'../out' is not a recipe"),
    ],
)
def test_a_mistake_names_the_file_and_the_fix(recipe, table, message):
    with pytest.raises(InputError, match=r"build\.toml") as raised:
        recipe(table)
    assert message in str(raised.value)


def test_a_recipe_of_the_users_replaces_a_shipped_one(project):
    (project / "build.toml").write_text('[claude]\nkind = "program"\n')
    assert recipes()["claude"].kind == "npm"
    assert recipes([project, project / "has no recipes"])["claude"].kind == "program"


def test_no_two_shipped_recipes_share_a_name():
    files = [shipped() / "locators" / "build.toml", *shipped().glob("workloads/*/build.toml")]
    assert sum(len(read_toml(file)) for file in files) == len(recipes())


def test_roles_tell_the_three_build_tasks_apart():
    roles = [recipes()[name].role for name in ("gnutls-real", "go-net-http", "langgraph", "claude")]
    assert roles == ["locator", "workload", "provisioned", "provisioned"]


def test_only_npm_recipes_take_a_version():
    with pytest.raises(InputError, match="has no versions"):
        build(recipes()["go-net-http"], version="1.2.3")


@pytest.fixture
def supplied(recipe):
    return recipe('kind = "program"\nsetting = "DEMO_BINARY"\nhint = "Build it."')


def test_a_program_that_is_not_there_is_missing_with_its_mend(supplied):
    with pytest.raises(MissingPrerequisite):
        build(supplied)
    found = status(supplied)
    assert (found.state, found.detail) == ("missing", "demo is not installed.")
    assert found.next_step == "Build it. Put it on PATH, or set DEMO_BINARY to its path."


def test_a_program_comes_from_its_setting_before_path(supplied, tmp_path, monkeypatch):
    on_path = script(tmp_path / "bin" / "demo", "echo demo 1.0.0")
    monkeypatch.setenv("PATH", str(on_path.parent), prepend=":")
    assert (build(supplied).path, build(supplied).version) == (on_path, "1.0.0")

    monkeypatch.setenv("DEMO_BINARY", str(script(tmp_path / "mine", "echo 2.0.0-rc1")))
    assert build(supplied).version == "2.0.0-rc1"

    monkeypatch.setenv("DEMO_BINARY", str(tmp_path / "typo"))
    with pytest.raises(InputError, match=r"DEMO_BINARY is .*typo"):
        build(supplied)


def test_a_program_is_asked_its_version_without_the_users_keys(supplied, tmp_path, monkeypatch):
    seen = tmp_path / "seen"
    monkeypatch.setenv("HOME", "/home/someone")
    monkeypatch.setenv("OPENAI_API_KEY", "sk-of-the-user")
    monkeypatch.setenv("DEMO_BINARY", str(script(tmp_path / "mine", f"env > '{seen}'; exit 2")))
    assert build(supplied).version == "unknown"
    assert "HOME=" in seen.read_text()
    assert "sk-of-the-user" not in seen.read_text()
    assert "/home/someone" not in seen.read_text()
