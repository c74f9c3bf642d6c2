"""uv runs for real here, against an index on disk."""

import sys
import zipfile

import pytest

from tests.toolchains.helpers import output, script
from tracerig.errors import BuildError, InputError, MissingPrerequisite
from tracerig.toolchains import build, status

TABLE = 'kind = "virtualenv"\nconstraints = "pins.txt"\nsetting = "DEMO_PYTHON"\n'


@pytest.fixture(autouse=True)
def index(tmp_path, project, monkeypatch):
    """Holds demo-lib 1.0 and 2.0. It is given as pip's index, which uv would not look at by itself."""
    folder = tmp_path / "index" / "demo-lib"
    folder.mkdir(parents=True)
    for version in ("1.0", "2.0"):
        info = f"demo_lib-{version}.dist-info"
        with zipfile.ZipFile(folder / f"demo_lib-{version}-py3-none-any.whl", "w") as wheel:
            wheel.writestr("demo_lib.py", f"def main(): print('{version}')")
            wheel.writestr(f"{info}/METADATA", f"Metadata-Version: 2.1\nName: demo-lib\nVersion: {version}\n")
            wheel.writestr(f"{info}/WHEEL", "Wheel-Version: 1.0\nRoot-Is-Purelib: true\nTag: py3-none-any\n")
            wheel.writestr(f"{info}/entry_points.txt", "[console_scripts]\ndemo-run = demo_lib:main\n")
            wheel.writestr(f"{info}/RECORD", "")
    links = [f'<a href="{wheel.name}">{wheel.name}</a>' for wheel in folder.iterdir()]
    (folder / "index.html").write_text("\n".join(links))
    (project / "pins.txt").write_text("demo-lib==1.0\n")
    monkeypatch.setenv("PIP_INDEX_URL", folder.parent.as_uri())
    monkeypatch.setenv("XDG_CONFIG_HOME", str(tmp_path))
    monkeypatch.setenv("UV_NO_CONFIG", "1")
    for name in ("UV_INDEX_URL", "UV_DEFAULT_INDEX", "UV_CONSTRAINT", "UV_CONFIG_FILE"):
        monkeypatch.delenv(name, raising=False)


@pytest.fixture
def demo(recipe):
    return recipe(TABLE + 'requirements = ["demo-lib"]')


def test_the_pins_decide_and_are_part_of_the_key(recipe, project):
    demo = recipe(TABLE + 'requirements = ["demo-lib"]\nprogram = "demo-run"')
    assert status(demo).state == "will be provisioned"
    first = build(demo)
    assert (first.version, output(first.path)) == ("1.0", "1.0")

    (project / "pins.txt").write_text("demo-lib==2.0\n")
    assert output(build(demo).path) == "2.0"
    assert (
        build(recipe(TABLE + 'requirements = ["demo-lib>=1"]\nall_versions = true')).version == "demo-lib 2.0"
    )


def test_packages_are_compiled_before_their_first_use(demo):
    assert list(build(demo).path.parent.parent.rglob("demo_lib.*.pyc"))


def test_a_moved_cache_is_not_trusted(demo, cache, tmp_path, monkeypatch):
    build(demo)
    monkeypatch.setenv("TRACERIG_CACHE", str(cache.rename(tmp_path / "moved")))
    assert status(demo).state == "will be provisioned"


def test_a_ready_environment_is_used_as_it_is(demo, project, monkeypatch):
    ready = build(demo).path
    (project / "pins.txt").write_text("demo-lib==2.0\n")
    for choice in (ready, ready.parent.parent):
        monkeypatch.setenv("DEMO_PYTHON", str(choice))
        assert (build(demo).path, build(demo).version) == (ready, "1.0")


def test_any_other_interpreter_is_the_base_of_a_new_one(demo, recipe, project, monkeypatch):
    too_old = build(demo).path
    (project / "pins.txt").write_text("demo-lib==2.0\n")
    monkeypatch.setenv("DEMO_PYTHON", str(too_old))
    made = build(recipe(TABLE + 'requirements = ["demo-lib>=2"]'))
    assert output(made.path, "-c", "import demo_lib; demo_lib.main()") == "2.0"
    assert output(too_old, "-c", "import demo_lib; demo_lib.main()") == "1.0"


def test_a_python_that_has_openssl_from_the_start_is_refused(recipe, tmp_path, monkeypatch):
    early = script(tmp_path / "python", f"""exec '{sys.executable}' -c "import ssl\n$3" """)
    monkeypatch.setenv("DEMO_PYTHON", str(early))
    with pytest.raises(MissingPrerequisite, match="late, dynamic _ssl is needed") as raised:
        build(recipe(TABLE + 'requirements = ["demo-lib"]\ndynamic_ssl = true'))
    assert "apt-get install python3" in raised.value.next_step
    assert "DEMO_PYTHON" in raised.value.next_step


def test_a_python_that_is_too_old_is_replaced_unless_the_user_chose_it(recipe, monkeypatch):
    demanding = recipe(TABLE + 'requirements = ["demo-lib"]\npython = "3.99"')
    assert status(demanding).detail == "python from conda-forge"

    monkeypatch.setenv("DEMO_PYTHON", sys.executable)
    with pytest.raises(MissingPrerequisite, match=r"Python 3\.99 or newer is needed, but .* is Python 3"):
        build(demanding)


@pytest.mark.parametrize("choice", ["/no/such/python", "/bin/true"])
def test_a_setting_that_is_no_python_is_named(demo, monkeypatch, choice):
    monkeypatch.setenv("DEMO_PYTHON", choice)
    with pytest.raises(InputError, match=f"DEMO_PYTHON is '{choice}'"):
        build(demo)


def test_a_program_that_the_packages_lack_fails_the_build(recipe):
    with pytest.raises(BuildError, match="has no bin/other"):
        build(recipe(TABLE + 'requirements = ["demo-lib"]\nprogram = "other"'))
