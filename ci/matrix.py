"""One job per folder of cases/, as a GitHub Actions matrix: `python -m ci.matrix`.

It needs only the standard library, so a workflow and noxfile.py can read it before any install.
"""

import json
import tomllib
from pathlib import Path
from typing import NamedTuple

CASES = Path(__file__).resolve().parent.parent / "cases"


class Entry(NamedTuple):
    name: str
    description: str
    # The other cases need what a machine may lack: a program of the user's, or a real provider's key.
    default: bool
    live: bool


def entries(cases: Path = CASES) -> list[Entry]:
    return [_entry(file) for file in sorted(cases.glob("*/case.toml"))]


def _entry(file: Path) -> Entry:
    try:
        table = tomllib.loads(file.read_text(encoding="utf-8-sig"))
    except ValueError:
        table = {}  # the case keeps its job, in which tracerig says what is wrong with the file
    live = table.get("proxy_mode") == "forward"
    return Entry(
        file.parent.name,
        str(table.get("description", "")),
        bool(table.get("default", True)) and not live,
        live,
    )


if __name__ == "__main__":
    print(json.dumps({"include": [{"case": each.name} for each in entries()]}))
