"""The manual's links lead somewhere, and its reference is whole."""

import re

import pytest

from tracerig.cli import COMMANDS
from tracerig.paths import shipped

ROOT = shipped()
PAGES = [ROOT / "README.md", *sorted((ROOT / "docs").rglob("*.md"))]
REFERENCE = (ROOT / "docs/reference.md").read_text()


def prose(page):
    return re.sub(r"^ *```.*?^ *```$", "", page.read_text(), flags=re.S | re.M)


def anchors(page):
    """As GitHub makes them from the headings."""
    headings = re.findall(r"^#+ (.*)", prose(page), re.M)
    names = [re.sub(r"[^\w -]", "", heading.lower()).replace(" ", "-") for heading in headings]
    return {f"{name}-{names[:at].count(name)}".removesuffix("-0") for at, name in enumerate(names)}


def broken_links(page):
    for link in re.findall(r"\]\((?!\w+:)([^)\s]+)\)", re.sub(r"`[^`\n]*`", "", prose(page))):
        path, _, anchor = link.partition("#")
        target = page.parent / path if path else page
        if not target.exists() or (anchor and anchor not in anchors(target)):
            yield link


@pytest.mark.parametrize("page", PAGES, ids=lambda page: str(page.relative_to(ROOT)))
def test_every_link_leads_to_a_file_and_a_heading(page):
    assert list(broken_links(page)) == []


def test_a_broken_link_would_be_seen(tmp_path):
    (page := tmp_path / "a.md").write_text(
        "## `[x]` and y\n[1](#x-and-y) [2](a.md#z) [`3`](b.md) [4](a.md)\n"
    )
    assert list(broken_links(page)) == ["a.md#z", "b.md"]


def test_the_reference_has_a_line_for_each_command_and_for_no_other():
    assert set(re.findall(r"^\| `tracerig (\w+)", REFERENCE, re.M)) == set(COMMANDS)


def test_the_reference_names_each_variable():
    files = [
        *(ROOT / "src").rglob("*.py"),
        *(ROOT / "src").rglob("*.toml"),
        *ROOT.glob("workloads/*/build.toml"),
    ]
    source = "\n".join(file.read_text() for file in files)
    names = {
        *re.findall(r"\bTRACERIG_[A-Z_]*[A-Z]\b", source),
        *re.findall(r'^setting = "(\w+)"', source, re.M),
    }
    assert names
    assert sorted(name for name in names if f"`{name}`" not in REFERENCE) == []
