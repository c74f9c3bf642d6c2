"""One job of the matrix: `python -m ci.job CASE`. Only a case that is not a default may be skipped."""

import json
import subprocess
import sys

from ci.matrix import CASES, entries


def main(name: str) -> int:
    root = CASES.parent
    file = root / "results" / name / "results.json"
    optional = any(entry.name == name and not entry.default for entry in entries())
    status = subprocess.call([root / "nox", "-s", name, *([] if optional else ["--", "--strict"])])
    results = json.loads(file.read_bytes())["results"] if file.exists() else []
    if optional and results and all(result["verdict"] == "skipped" for result in results):
        print(f"::warning title={name} was skipped::{results[0]['detail'].splitlines()[0]}")
        return 0
    return status


if __name__ == "__main__":
    sys.exit(main(*sys.argv[1:]))
