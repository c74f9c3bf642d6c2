"""A session for each folder of cases/, and the project's own checks. `./nox -l` lists them."""

import os
import sys
from pathlib import Path

import nox

if sys.version_info < (3, 11) or sys.platform != "linux":
    sys.exit("tracerig needs Linux and Python 3.11 or newer. With those, run ./nox.")

ROOT = Path(__file__).parent
sys.path.insert(0, str(ROOT))

from ci.matrix import Entry, entries  # noqa: E402

nox.needs_version = ">=2025.2.9"
nox.options.default_venv_backend = "uv|virtualenv"
nox.options.reuse_venv = "yes"
CORES = len(os.sched_getaffinity(0))
PYPROJECT = nox.project.load_toml(ROOT / "pyproject.toml")


def install(session: nox.Session, *groups: str, extras: str = "") -> None:
    """Install the checkout, its engine compiled, and dependency groups, at the pinned versions."""
    # uv would take an editable install from its cache even after `git clean` removed the engine.
    rebuild = session.venv_backend == "uv" and not any(ROOT.glob("src/tracerig/recorder/capture/*.so"))
    session.install(
        "--constraint=constraints.txt",
        *(["--reinstall-package=tracerig"] if rebuild else []),
        *nox.project.dependency_groups(PYPROJECT, *groups),
        *("--editable", f".[{extras}]" if extras else "."),
    )


def drive(session: nox.Session, *command: str, log: bool = True) -> None:
    """Run what starts cases. After Ctrl-C it gets time to clean up and report; nox alone allows 0.3 s."""
    session.run(*command, log=log, interrupt_timeout=30)


def add_case(case: Entry) -> None:
    def run(session: nox.Session) -> None:
        out = ROOT / "results" / case.name
        # The folder tells `invoke report` that this session ran.
        out.mkdir(parents=True, exist_ok=True)
        # If a step before the check fails, the last run's verdict must not stand for this one.
        for report in ("results.json", "junit.xml", "report.html", "summary.md"):
            (out / report).unlink(missing_ok=True)
        live = case.live or "--live" in session.posargs
        install(session, "tasks", extras="live" if live else "")
        steps = ("provision", "build-locators", "build-workloads", "check")
        invocation = [word for step in steps for word in (step, f"--case={case.name}")]
        drive(
            session,
            "invoke",
            *invocation,
            f"--out={out.relative_to(ROOT)}",
            "--",
            *session.posargs,
            log=False,
        )

    run.__doc__ = case.description
    nox.session(name=case.name, default=case.default, tags=["cases"])(run)


for entry in entries():
    add_case(entry)


@nox.session(default=False)
def cli(session: nox.Session) -> None:
    """Run the tracerig command: `./nox -s cli -- check --jobs 2`."""
    install(session, extras="live")
    drive(session, "tracerig", *session.posargs)


@nox.session(default=False)
def tests(session: nox.Session) -> None:
    """Run the tests."""
    install(session, "tasks", "tests", extras="live")
    usual = [f"--numprocesses={min(CORES, 8)}", "--quiet", "--durations=40"]
    session.run("pytest", *(session.posargs or usual))


@nox.session(default=False)
def sanitizers(session: nox.Session) -> None:
    """Run the engine's tests under AddressSanitizer and UBSan."""
    install(session, "tests")
    session.run("python", "tests/capture/sanitized.py", *(session.posargs or ["--quiet"]))


@nox.session(default=False)
def fuzz(session: nox.Session) -> None:
    """Fuzz the parsers that the project wrote: `./nox -s fuzz -- [TARGET...] --seconds 600`."""
    install(session, "fuzz")
    session.run("python", "-m", "fuzz", *session.posargs)


@nox.session(default=False)
def soak(session: nox.Session) -> None:
    """Check the default cases, or those named, 20 times with two jobs to a core. Stops at a failure."""
    install(session)
    for number in range(1, 21):
        session.log(f"pass {number} of 20")
        drive(
            session,
            "tracerig",
            "check",
            "--strict",
            f"--jobs={2 * CORES}",
            "--out=results/soak",
            *session.posargs,
        )


@nox.session(default=False)
def sabotage(session: nox.Session) -> None:
    """Damage real evidence in every way, and show each kind caught at its level."""
    install(session)
    drive(session, "python", "-m", "ci.sabotage", *session.posargs)


@nox.session(default=False)
def transparency(session: nox.Session) -> None:
    """Run CPython's and Go's own tests traced and untraced, and compare the results."""
    install(session)
    drive(session, "python", "-m", "ci.transparency", *session.posargs)


@nox.session(default=False)
def scoreboard(session: nox.Session) -> None:
    """Make the scoreboard from results/scores/. With `-- --run [TRACER...]`, get those results first."""
    install(session, "tests")
    drive(session, "python", "-m", "ci.scoreboard", *session.posargs)


@nox.session(default=False)
def package(session: nox.Session) -> None:
    """Build the sdist and the wheel, and run the main job from each and from a git URL, elsewhere."""
    session.install("--constraint=constraints.txt", "uv")
    session.run("python", "-m", "ci.package")


@nox.session(default=False)
def bench(session: nox.Session) -> None:
    """Measure untraced, tracerig and other tracers side by side. `-- --help` lists the figures."""
    install(session, extras="live")
    drive(session, "python", "-m", "bench", *session.posargs)


@nox.session(default=False)
def lint(session: nox.Session) -> None:
    """Check style, the layers of imports, the Go and Rust workloads, and the workflows."""
    install(session, "tasks", "lint")
    session.run("ruff", "check")
    session.run("ruff", "format", "--check")
    session.run("lint-imports", silent=True)
    session.run("python", "-m", "ci.lint")


@nox.session(default=False)
def types(session: nox.Session) -> None:
    """Check the source's type annotations."""
    install(session, "tasks", "lint", extras="live")
    session.run("mypy")


@nox.session(default=False)
def pins(session: nox.Session) -> None:
    """Write constraints.txt again; with `-- --upgrade`, at the newest versions."""
    session.install("--constraint=constraints.txt", "uv")
    groups = [f"--group={name}" for name in PYPROJECT["dependency-groups"]]
    options = ["--all-extras", "--universal", "--python-version=3.11", "--no-header", "--no-annotate"]
    command = ["uv", "pip", "compile", "pyproject.toml", "--output-file=constraints.txt", *groups, *options]
    session.run(*command, *session.posargs, silent=True)
