"""Proof that the checks bite: `python -m ci.sabotage [CASE...]`.

It records real runs once, then judges them again under each kind of damage. A kind counts as caught only
if its own level fails in every run.
"""

import os
import sys
import tempfile
from pathlib import Path

from tracerig.checks import SABOTAGE
from tracerig.process import TIME_SCALE
from tracerig.report.terminal import console, render
from tracerig.suite import Options, check, find_cases, recheck

# TLS over HTTP/1.1 and HTTP/2, a tunnel, a WebSocket, and several calls on one connection.
CASES = ("go-net-http", "hard-connect-tunnel", "hard-websocket", "hard-keep-alive")


def main(names: list[str]) -> int:
    out = console()
    with tempfile.TemporaryDirectory(prefix="tracerig-") as scratch:
        saved, judged = Path(scratch, "saved"), Path(scratch, "judged")
        scale = float(os.environ.get(TIME_SCALE) or 1)
        options = Options(out=saved, jobs=2, strict=True, time_scale=scale, on_progress=print)
        whole = check(find_cases(names or CASES), options)
        for result in whole.results:
            out.print(render(result, 20))
        if whole.exit_code:
            print("Damage proves nothing until the whole evidence passes.")
            return whole.exit_code
        print(f"\nSeed {options.seed}.\n{'kind':<16}{'level':<11}{'caught':<8}what the check said")
        missed = 0
        for kind, damage in SABOTAGE.items():
            results = recheck(saved, Options(out=judged, sabotage=kind, levels=(damage.level,)))
            checks = [run.checks[0] for result in results.results for run in result.runs]
            caught = [check for check in checks if check.verdict == "fail"]
            missed += len(caught) < len(checks) or not checks
            said = next((check for check in checks if check.verdict != "fail"), checks[0]).detail
            print(f"{kind:<16}{damage.level:<11}{f'{len(caught)}/{len(checks)}':<8}{said[:100]}")
    print(f"{len(SABOTAGE) - missed} passed, {missed} failed")
    return 1 if missed else 0


if __name__ == "__main__":
    sys.exit(main(sys.argv[1:]))
