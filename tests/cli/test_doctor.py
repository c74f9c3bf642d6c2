"""`doctor` and the built-in tracer on machines that lack something."""

import os
import shutil
import subprocess
import sys
from pathlib import Path

import pytest

import tracerig as package
from tests.forbid import forbidding
from tests.suite.helpers import tracerig
from tests.toolchains.helpers import script

ROOT = Path(__file__).parents[2]
# Going through every case takes seconds, and one will do here.
DOCTOR = """
import sys
from tracerig import cli, suite
suite.all_cases = lambda: suite.find_cases(["go-net-http"])
sys.exit(cli.main(["doctor"]))
"""


def run_doctor(wrap=lambda argv: argv, env=None):
    return subprocess.run(wrap([sys.executable, "-c", DOCTOR]), env=env, capture_output=True, text=True)


def states(doctor):
    rows = (line for line in doctor.stdout.splitlines() if line[:1].strip())
    return {row[9:31].strip(): row.split()[0] for row in rows}


def with_prelude(tmp_path, code):
    """An environment whose Pythons run `code` first."""
    (tmp_path / "sitecustomize.py").write_text(code)
    return os.environ | {"PYTHONPATH": str(tmp_path)}


def test_probes_are_set_by_ptrace_where_the_memory_file_cannot_write_code():
    doctor = run_doctor(wrap=lambda argv: forbidding("proc_mem", argv))
    assert (doctor.returncode, states(doctor)["probes"]) == (0, "ok"), doctor.stdout


def test_doctor_notices_that_no_probe_can_be_set():
    doctor = run_doctor(wrap=lambda argv: forbidding("proc_mem", forbidding("poketext", argv)))
    found = states(doctor)
    assert (found["ptrace and seccomp"], found["provider"], found["probes"]) == ("ok", "ok", "missing")
    assert doctor.returncode == 1
    assert "not-probed" in doctor.stdout


def test_doctor_notices_a_provider_that_does_not_start(tmp_path):
    broken = with_prelude(tmp_path, "import sys; sys.modules['trustme'] = None")
    doctor = run_doctor(env=broken)
    found = states(doctor)
    assert (doctor.returncode, found["provider"], found["go-net-http"]) == (1, "missing", "missing")
    assert "trustme" in doctor.stdout


def test_the_provider_and_the_census_need_nothing_that_condas_python_lacks(tmp_path):
    env = with_prelude(
        tmp_path, "import os; [vars(os).pop(name, 0) for name in ('memfd_create', 'pidfd_open')]"
    )
    use = (
        "import os; from tracerig.provider import Provider; from tracerig.process.readings import Statuses;"
        "Provider().stop(); Statuses().follow(os.getpid()); print(hasattr(os, 'memfd_create'))"
    )
    assert subprocess.check_output([sys.executable, "-c", use], env=env) == b"False\n"


@pytest.mark.parametrize(
    ("prefix", "cause"), [([], "no C compiler works"), (["setarch", "i686"], "this one is i686")]
)
def test_without_the_engine_doctor_says_why_and_the_rest_works(tmp_path, prefix, cause):
    left_out = shutil.ignore_patterns("*.so", "_abi.py", "__pycache__")
    shutil.copytree(Path(package.__file__).parent, tmp_path / "src/tracerig", ignore=left_out)
    for name in ("cases", "workloads", "locators"):
        (tmp_path / name).symlink_to(ROOT / name)
    env = os.environ | {"PYTHONPATH": str(tmp_path / "src")}
    doctor = run_doctor(env=env, wrap=lambda argv: [*prefix, *argv])
    found = states(doctor)
    assert (found["capture engine"], found["provider"], found["go-net-http"]) == ("missing", "ok", "ok")
    assert (doctor.returncode, cause in doctor.stdout) == (1, True)
    trace = tracerig("trace", "-o", tmp_path / "t.db", "true", env=env, wrap=lambda argv: [*prefix, *argv])
    assert (trace.returncode, cause in trace.stderr) == (2, True)


@pytest.mark.parametrize(
    ("compiler", "prefix", "installs"),
    [
        (None, [], True),
        ("exit 1", [], True),
        ('[ "$1" = trial.c ]', [shutil.which("setarch"), "i686"], True),
        ('[ "$1" = trial.c ]', [], False),
    ],
    ids=["no compiler", "no headers", "another processor", "an error in the engine"],
)
def test_the_engine_is_left_out_only_where_it_cannot_be_built(tmp_path, compiler, prefix, installs):
    if compiler:
        script(tmp_path / "bin/cc", compiler)
    build = [*prefix, sys.executable, "setup.py", "build_ext", "--build-lib", tmp_path]
    done = subprocess.run(
        build, cwd=ROOT, env={"PATH": str(tmp_path / "bin")}, capture_output=True, text=True
    )
    assert (done.returncode == 0) == installs
    assert ("tracer is left out" if installs else "could not build the capture engine") in done.stderr
    assert not list(tmp_path.rglob("*.so"))
