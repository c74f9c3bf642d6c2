"""The steps of a case, one at a time. `invoke --list` lists them."""

import sys
from pathlib import Path

from invoke.context import Context
from invoke.exceptions import Exit
from invoke.tasks import task

from tracerig import cli
from tracerig.errors import TracerigError
from tracerig.process import interrupted_once
from tracerig.suite.builds import build_role

CASE_HELP = {"case": "only what this case needs; repeatable"}


@task(iterable=["case"], help=CASE_HELP)
def provision(_: Context, case: list[str]) -> None:
    """Install the virtualenvs and vendor CLIs that the cases run."""
    _build("provisioned", case)


@task(iterable=["case"], help=CASE_HELP)
def build_locators(_: Context, case: list[str]) -> None:
    """Compile the GnuTLS and NSS locator programs and their test libraries."""
    _build("locator", case)


@task(iterable=["case"], help=CASE_HELP)
def build_workloads(_: Context, case: list[str]) -> None:
    """Compile the Go, Rust and C workloads."""
    _build("workload", case)


@task(iterable=["case"], help={"case": "a name or a path; repeatable (default: the default cases)"})
def check(_: Context, case: list[str], tracer: str = "", out: str = "results", strict: bool = False) -> None:
    """Run and judge cases. What follows `--` goes to `tracerig check`."""
    flags = [f"--out={out}", *([f"--tracer={tracer}"] if tracer else []), *(["--strict"] if strict else [])]
    # invoke joins the remainder with spaces, which would split a path that has one.
    passed = sys.argv[sys.argv.index("--") + 1 :] if "--" in sys.argv else []
    _tracerig("check", *case, *flags, *passed)


@task
def report(_: Context, out: str = "results") -> None:
    """Merge the results that the cases' sessions left below a folder."""
    folders = sorted(str(file.parent) for file in Path(out).glob("*/results.json"))
    _tracerig("report", *(folders or [out]), f"--out={out}")


def _build(role: str, cases: list[str]) -> None:
    try:
        with interrupted_once():
            build_role(role, cases, lambda line: print(line, file=sys.stderr))
    except TracerigError as error:
        raise Exit(f"tracerig: {error}", code=2) from error


def _tracerig(*argv: str) -> None:
    if status := cli.main(argv):
        raise Exit(code=status)
