"""Write a starter file for a tracer of your own, as NAME/tracer.toml."""

import argparse
import re
import shlex
from pathlib import Path

from tracerig.errors import InputError

_STARTERS = Path(__file__).parent.parent / "tracers" / "starters"


def configure(parser: argparse.ArgumentParser) -> None:
    parser.add_argument("folder", type=Path, metavar="NAME", help="the folder, whose name is the tracer's")
    parser.add_argument(
        "--kind",
        choices=sorted(file.stem for file in _STARTERS.glob("*.toml")),
        default="library",
        help="a Python library that sends OTLP (the default), a proxy, or a wrapper that writes evidence",
    )


def run(args: argparse.Namespace) -> int:
    name, file = args.folder.resolve().name, args.folder / "tracer.toml"
    if not re.fullmatch(r"\w[\w.-]*", name):
        raise InputError(f"'{name}' cannot name a tracer.", "Use letters, digits, dots and dashes.")
    if file.exists():
        raise InputError(f"{file} is already there.", "Edit it, or name another folder.")
    args.folder.mkdir(parents=True, exist_ok=True)
    file.write_text((_STARTERS / f"{args.kind}.toml").read_text("utf-8").replace("NAME", name), "utf-8")
    print(f"Wrote {file}. Fill in the lines that it marks, and then run:")
    print(f"  tracerig check sdk-whole --tracer {shlex.quote(str(file))}")
    return 0
