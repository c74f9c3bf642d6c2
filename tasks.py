"""The steps of a case, one at a time. `invoke --list` lists them."""

import contextlib
import signal
import sys
from collections.abc import Iterator
from pathlib import Path

from invoke.context import Context
from invoke.exceptions import Exit
from invoke.tasks import task

from tracerig import cli
from tracerig.errors import TracerigError
from tracerig.process import interrupted_once
from tracerig.report import write_reports
from tracerig.report.text import tally
from tracerig.suite.builds import build_role
from tracerig.suite.sessions import merge_sessions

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
    with _as_a_command():
        results = merge_sessions(Path(out))
        write_reports(results, Path(out))
    print(f"{tally(results)}. Report: {Path(out, 'report.html')}")


def _build(role: str, cases: list[str]) -> None:
    with _as_a_command():
        build_role(role, cases, lambda line: print(line, file=sys.stderr))


@contextlib.contextmanager
def _as_a_command() -> Iterator[None]:
    """Errors and signals end a task as they end `tracerig`."""
    try:
        with interrupted_once():
            yield
    except (TracerigError, OSError) as error:
        raise Exit(f"tracerig: {error}", code=2) from error
    except KeyboardInterrupt as interrupt:
        raise Exit("tracerig: interrupted", code=128 + signal.SIGINT) from interrupt


def _tracerig(*argv: str) -> None:
    if status := cli.main(argv):
        raise Exit(code=status)
