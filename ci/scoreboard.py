"""The scoreboard's page, its picture and docs/scoreboard.md, from saved results alone."""

import argparse
import os
import shutil
import subprocess
import sys
from collections import defaultdict
from pathlib import Path

import jinja2
from msgspec.structs import replace

from tracerig.errors import InputError, MissingPrerequisite, TracerigError
from tracerig.model.result import Results
from tracerig.report import board, merge, read_results, write_reports
from tracerig.report.files import RESULTS
from tracerig.report.markdown import escape
from tracerig.tracers import tracer_names

ROOT = Path(__file__).resolve().parent.parent
SCORES = ROOT / "results" / "scores"
SIGNS = {"right": "✅", "wrong": "❌", "not reported": "⚪", "not applicable": "", "no verdict": "❔"}


def main() -> None:
    parser = argparse.ArgumentParser(prog="scoreboard", description=__doc__)
    add = parser.add_argument
    add(
        "folders", nargs="*", type=Path, metavar="DIR", help="--out folders (default: each in results/scores)"
    )
    add("--run", nargs="*", metavar="TRACER", help="first check these tracers, or all that ship")
    add("--out", type=Path, default=ROOT / "results" / "scoreboard", metavar="DIR", help="for the page")
    add("--docs", type=Path, default=ROOT / "docs", metavar="DIR", help="for the picture and the text")
    args = parser.parse_args()
    for name in [] if args.run is None else args.run or tracer_names():
        check = ["check", f"--tracer={name}", "--seed=1", "--jobs=2", f"--out={SCORES / name}"]
        subprocess.run([sys.executable, "-m", "tracerig", *check], check=False)
    folders = args.folders or sorted(file.parent for file in SCORES.glob(f"*/{RESULTS}"))
    if not folders:
        raise InputError(
            f"{SCORES} holds no results.", "Run `./nox -s scoreboard -- --run`, or name some folders."
        )
    results = publishable(merge([read_results(folder) for folder in folders]))
    write_reports(results, args.out)
    picture(args.out / "report.html", args.docs / "scoreboard.png")
    (args.docs / "scoreboard.md").write_text(text(results), "utf-8")
    print(f"The page is {os.path.relpath(args.out / 'report.html')}.")


def publishable(results: Results) -> Results:
    """Without what judges no tracer. A failure that nobody has looked into is not published."""
    kept = [each for each in results.results if each.runs or each.verdict == "error"]
    for each in kept:
        if each.verdict == "error" or each.partial or (each.verdict == "fail" and not each.known_failure):
            raise InputError(
                f"{each.case} under {each.tracer} is an error, a partial result or an unexplained failure.",
                "Confirm a failure in the raw output and on three seeds, and accept it with a reason.",
            )
    return replace(results, results=tuple(each for each in kept if each.verdict in ("pass", "fail")))


def text(results: Results) -> str:
    columns, lines = board.board(results)
    environment = jinja2.Environment(
        undefined=jinja2.StrictUndefined, trim_blocks=True, lstrip_blocks=True, keep_trailing_newline=True
    )
    environment.filters["md"] = escape
    template = environment.from_string((ROOT / "ci" / "scoreboard.md.jinja").read_text("utf-8"))
    versions = defaultdict(set)
    for result in results.results:
        for name, version in result.versions.items():
            versions[name].add(version)
    return template.render(
        results=results,
        columns=columns,
        lines=lines,
        board=board,
        signs=SIGNS,
        faults=faults,
        versions=versions,
    )


def faults(column: board.Column) -> dict[str, list[str]]:
    """Each reason for a failure, with the cases that have it."""
    cases = defaultdict(list)
    for result in sorted(column.results, key=lambda each: each.case):
        if result.known_failure:
            cases[result.known_failure].append(result.case)
    return cases


def picture(page: Path, file: Path) -> None:
    """The top of the page, down to the last of the SDK behaviours."""
    from playwright.sync_api import sync_playwright

    if not (chromium := shutil.which("chromium") or shutil.which("google-chrome")):
        raise MissingPrerequisite("the picture needs a browser.", "Install Chromium.")
    with sync_playwright() as playwright:
        tab = playwright.chromium.launch(executable_path=chromium).new_page(
            viewport={"width": 1792, "height": 900}
        )
        tab.goto(page.resolve().as_uri())
        rows = tab.locator(".board tbody tr")
        behaviours = rows.filter(has=tab.locator('[id^="at-sdk-"]'))
        last = (behaviours if behaviours.count() else rows).last.bounding_box()
        assert last
        clip = {"x": 0, "y": 0, "width": 1792, "height": last["y"] + last["height"] + 1}
        tab.screenshot(path=file, full_page=True, clip=clip)  # type: ignore[arg-type]


if __name__ == "__main__":
    try:
        main()
    except TracerigError as error:
        sys.exit(f"scoreboard: {error}")
