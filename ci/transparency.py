"""Runs other people's test suites traced and untraced, on loopback alone, and compares each test's result."""

import argparse
import re
import subprocess
import sys
import tempfile
from collections.abc import Callable
from pathlib import Path
from typing import NamedTuple
from xml.etree import ElementTree

from tracerig.errors import MissingPrerequisite, TracerigError, suggest
from tracerig.process import Network, Tree, clean_environment, tracing
from tracerig.toolchains import tool

ROOT = Path(__file__).resolve().parent.parent
_PYTHON = ("test_asyncio", "test_ssl", "test_signal", "test_subprocess", "test_selectors")
_GO = ("os/exec", "os/signal")
_LIMIT_SECONDS = 1800
_GO_RESULT = re.compile(r"^\s*--- (PASS|FAIL|SKIP): (\S+)", re.M)
Outcomes = dict[str, str]


class Suite(NamedTuple):
    # Both take a folder of the run's own, in which its output is the file `log`.
    command: Callable[[Path], list[str]]
    outcomes: Callable[[Path], Outcomes]
    cwd: Path | None = None
    bin_dirs: tuple[Path, ...] = ()


def main() -> int:
    parser = argparse.ArgumentParser(prog="transparency", description=__doc__)
    parser.add_argument(
        "suites", nargs="*", metavar="SUITE", help=f"{', '.join(_PYTHON + _GO)} (default: all)"
    )
    parser.add_argument("--python", default=sys.executable, help="an interpreter that has its `test` package")
    args = parser.parse_args()
    if unknown := sorted(set(args.suites) - {*_PYTHON, *_GO}):
        parser.error(f"there is no suite '{unknown[0]}'. {suggest(unknown[0], _PYTHON + _GO)}")
    differences = 0
    for name in args.suites or _PYTHON + _GO:
        out = ROOT / "results" / "transparency" / name.replace("/", "-")
        out.mkdir(parents=True, exist_ok=True)
        suite = go_suite(name, out) if name in _GO else python_suite(name, args.python)
        differences += report(name, *(run(suite, out / side) for side in ("untraced", "traced")))
    print(f"{differences} differences. The logs are in results/transparency.")
    return int(differences > 0)


def python_suite(name: str, python: str) -> Suite:
    if subprocess.run([python, "-c", f"import test.{name}"], capture_output=True, check=False).returncode:
        raise MissingPrerequisite(
            f"{python} lacks CPython's {name}.",
            "Install them (on Debian, libpython3.X-testsuite), or name another interpreter with --python.",
        )

    def outcomes(folder: Path) -> Outcomes:
        cases = (
            ElementTree.parse(folder / "junit.xml").iter("testcase")
            if (folder / "junit.xml").exists()
            else ()
        )
        return {
            case.get("name", ""): next(
                (each.tag for each in case if each.tag in ("failure", "error", "skipped")), "pass"
            )
            for case in cases
        }

    return Suite(
        lambda folder: [python, "-m", "test", "-v", f"--junit-xml={folder}/junit.xml", name], outcomes
    )


def go_suite(package: str, out: Path) -> Suite:
    go = tool("go", progress=print)
    subprocess.run([go.path, "test", "-c", "-o", out / "test", package], env=go.environment(), check=True)
    listing = [str(go.path), "list", "-f", "{{.Dir}}", package]
    sources = Path(subprocess.check_output(listing, env=go.environment(), text=True).strip())

    def outcomes(folder: Path) -> Outcomes:
        log = (folder / "log").read_text(errors="replace")
        return {name: outcome.lower() for outcome, name in _GO_RESULT.findall(log)}

    return Suite(lambda _: [str(out / "test"), "-test.v"], outcomes, sources, go.bin_dirs)


def run(suite: Suite, folder: Path) -> Outcomes:
    folder.mkdir(exist_ok=True)
    (folder / "junit.xml").unlink(missing_ok=True)
    with tempfile.TemporaryDirectory() as home, Network() as network, open(folder / "log", "wb") as log:
        if not network.isolated:
            raise MissingPrerequisite(
                f"there is no network namespace: {network.reason}", "See `tracerig doctor`."
            )
        prefix = tracing(Path(home, "trace.db"), "suite") if folder.name == "traced" else ()
        environment = clean_environment(Path(home), suite.bin_dirs)
        command, cwd = [*prefix, *suite.command(folder)], suite.cwd or home
        with Tree(command, env=environment, cwd=cwd, network=network, stdout=log, stderr=log) as tree:
            returncode = tree.wait(_LIMIT_SECONDS)
    return suite.outcomes(folder) | {"the suite's exit status": str(returncode)}


def report(name: str, untraced: Outcomes, traced: Outcomes) -> int:
    """Returns how many results differ."""
    passed = sum(outcome == "pass" for outcome in untraced.values())
    if not passed:
        raise TracerigError(f"no test of {name} passed untraced.", "See its log in results/transparency.")
    differing = sorted(test for test in untraced | traced if untraced.get(test) != traced.get(test))
    print(
        f"{name}: {len(untraced) - 1} tests, of which {passed} pass untraced; {len(differing)} differ",
        flush=True,
    )
    for test in differing:
        print(f"    {test}: {untraced.get(test, 'not run')} untraced, {traced.get(test, 'not run')} traced")
    return len(differing)


if __name__ == "__main__":
    try:
        sys.exit(main())
    except TracerigError as error:
        sys.exit(f"transparency: {error}")
