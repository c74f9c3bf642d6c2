import re
import subprocess
import sys
from pathlib import Path

import pytest

import tracerig
from tracerig.paths import shipped

EXAMPLES = "\n".join(re.findall(r"```python\n(.*?)```", (shipped() / "docs/python.md").read_text(), re.S))


def python(*arguments, **options):
    return subprocess.run([sys.executable, *arguments], capture_output=True, text=True, **options)


def test_importing_the_package_imports_nothing_else():
    done = python("-c", "import sys; old = {*sys.modules}; import tracerig; print(*{*sys.modules} - old)")
    assert done.stdout == "tracerig\n"


def test_recording_does_not_load_the_engine_or_the_suite_into_the_caller():
    done = python("-c", "import sys, tracerig; tracerig.record(['true']); print(*sys.modules)")
    assert "tracerig.tracefile" in done.stdout
    assert not re.findall(r"tracerig\.(?:recorder|suite|provider)", done.stdout)


def test_the_names_are_listed_and_no_other_is_made_up():
    assert set(tracerig.__all__) <= set(dir(tracerig))
    with pytest.raises(AttributeError, match="no attribute 'recrod'"):
        _ = tracerig.recrod


def test_the_examples_run(tmp_path):
    done = python("-c", EXAMPLES, cwd=tmp_path)
    assert (done.returncode, done.stderr) == (0, "")
    assert "finished clean\ndemo ['ping'] pong " in done.stdout
    assert "hard-keep-alive pass ['bytes', " in done.stdout


def test_the_stub_names_the_same_objects():
    stub = {}
    exec(Path(tracerig.__file__).with_suffix(".pyi").read_text(), stub)
    assert {name: stub[name] for name in stub["__all__"]} == {
        name: getattr(tracerig, name) for name in tracerig.__all__
    }


def test_no_module_goes_through_the_lazy_names_where_import_linter_cannot_follow():
    sources = "\n".join(file.read_text() for file in Path(tracerig.__file__).parent.rglob("*.py"))
    taken = set(re.findall(r"\w+", " ".join(re.findall(r"from tracerig import (.*)", sources))))
    assert "__version__" in taken
    assert taken.isdisjoint(tracerig.__all__)
