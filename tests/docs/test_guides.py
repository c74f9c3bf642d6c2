"""Follows each guide as a reader would, in an empty folder.

A block whose first line is `# PATH` is a file to save. In a `console` block each `$ ` line is run, and must
print what stands under it, where any number may differ and `…` stands for anything. A command must exit 0
unless `$ echo $?` follows. `tracerig provider` goes on in a second terminal until its section ends.
"""

import contextlib
import os
import re
import subprocess
import sys
from pathlib import Path

import pytest

from tracerig.paths import shipped
from tracerig.process import Network, Tree, clean_environment

GUIDES = sorted((shipped() / "docs/guides").glob("*.md"))
BLOCK = re.compile(r"^```(\w+)\n(.*?)^```$", re.S | re.M)
STEP = re.compile(r"^\$ (.*)\n((?:(?!\$ ).*\n)*)(?:\$ echo \$\?\n(\d+)\n)?", re.M)
NUMBER = r"\d(?:[\d,.]*\d)?"
PROVIDER = "tracerig provider"


def fits(shown, printed):
    def plain(text):
        return re.sub(NUMBER, "0", " ".join(text.split()))

    pieces = (re.escape(plain(piece)) for piece in shown.split("…"))
    return re.fullmatch(".*".join(pieces), plain(printed)) is not None


def follow(section, folder, **place):
    """Returns how many commands it ran."""
    count = 0
    with contextlib.ExitStack() as terminals:
        for language, text in BLOCK.findall(section):
            if file := re.match(r"# (\S+\.\w+)\n", text):
                (folder / file[1]).write_text(text)
            for command, shown, status in STEP.findall(text) if language == "console" else ():
                streams = {"stdout": subprocess.PIPE, "stderr": subprocess.STDOUT}
                tree = terminals.enter_context(Tree(["sh", "-c", command], cwd=folder, **streams, **place))
                printed, stays = "", command.startswith(PROVIDER)
                for line in tree.stdout:
                    printed += line.decode()
                    if stays and line.startswith(b"proxy_base_url="):
                        break
                assert fits(shown, printed), f"$ {command}\n{printed}"
                assert stays or tree.wait() == int(status or 0), f"$ {command}\n{printed}"
                count += 1
    return count


@pytest.mark.parametrize("guide", GUIDES, ids=lambda guide: guide.stem)
def test_a_guide_works_as_it_is_written(guide, tmp_path):
    page, commands = guide.read_text(), Path(sys.executable).parent
    (folder := tmp_path / "work").mkdir()
    with contextlib.ExitStack() as stack:
        if PROVIDER in page:  # its port is fixed
            network = stack.enter_context(Network())
            place = {"network": network, "env": clean_environment(tmp_path / "home", [commands])}
        else:  # `check` may have to install something, and isolates each run by itself
            place = {"env": os.environ | {"PATH": f"{commands}:{os.environ['PATH']}"}}
        ran = sum(follow(section, folder, **place) for section in page.split("\n## "))
    assert ran == len(re.findall(r"^\$ (?!echo \$\?)", page, re.M)) > 0


def test_the_readmes_trace_is_the_one_that_a_guide_makes():
    readme, guides = (shipped() / "README.md").read_text(), "".join(map(Path.read_text, GUIDES))
    steps = [step for kind, text in BLOCK.findall(readme) if kind == "console" for step in STEP.findall(text)]
    assert steps
    assert [command for command, shown, _ in steps if f"$ {command}\n{shown}```" not in guides] == []


@pytest.mark.parametrize(
    ("printed", "same"),
    [("PASS  a  12.5 s\nrun: b\nend\n", True), ("FAIL a 1 s\nend", False), ("PASS a 1 s\nend\nmore", False)],
)
def test_only_numbers_spacing_and_what_is_left_out_may_differ(printed, same):
    assert fits("PASS a 3.1 s\n…\nend\n", printed) == same
