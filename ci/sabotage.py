"""Proof that the checks bite: `python -m ci.sabotage [CASE...]`.

It records real runs once, then judges them again under each kind of damage. A kind counts as caught only
if its own level fails in every run.
"""

import os
import sys
import tempfile
from pathlib import Path

from msgspec.structs import replace

from tracerig.checks import SABOTAGE
from tracerig.process import TIME_SCALE
from tracerig.report.terminal import console, render
from tracerig.suite import Options, check, find_cases, recheck

# TLS over HTTP/1.1 and HTTP/2, a tunnel, a WebSocket, and several calls on one connection.
CASES = ("go-net-http", "hard-connect-tunnel", "hard-websocket", "hard-keep-alive")
# The levels that a case asks for by name are shown on one run of this.
EFFECTS, ITS_RUN = "tools-mcp-sdk", "stdio"


def main(names: list[str]) -> int:
    out = console()
    with tempfile.TemporaryDirectory(prefix="tracerig-") as scratch:
        saved, judged = Path(scratch, "saved"), Path(scratch, "judged")
        scale = float(os.environ.get(TIME_SCALE) or 1)
        options = Options(out=saved, jobs=2, strict=True, time_scale=scale, on_progress=print)
        cases = find_cases(names or CASES)
        if not names:
            (case,) = find_cases([EFFECTS])
            cases.append(replace(case, runs=tuple(run for run in case.runs if run.name == ITS_RUN)))
        whole = check(cases, options)
        for result in whole.results:
            out.print(render(result, 20))
        if whole.exit_code:
            print("Damage proves nothing until the whole evidence passes.")
            return whole.exit_code
        print(f"\nSeed {options.seed}.\n{'kind':<16}{'level':<11}{'caught':<8}what the check said")
        tried = missed = 0
        for kind, damage in SABOTAGE.items():
            fit = [case.name for case in cases if damage.level in case.levels]
            # The other kinds would only take long on that case's many actions.
            if not (fit := [name for name in fit if name != EFFECTS] or fit):
                print(f"{kind:<16}{damage.level:<11}none of these cases asks for that level")
                continue
            tried += 1
            results = recheck(saved, Options(out=judged, sabotage=kind, levels=(damage.level,)), fit)
            checks = [run.checks[0] for result in results.results for run in result.runs]
            caught = [check for check in checks if check.verdict == "fail"]
            missed += len(caught) < len(checks) or not checks
            said = next((check for check in checks if check.verdict != "fail"), checks[0]).detail
            print(f"{kind:<16}{damage.level:<11}{f'{len(caught)}/{len(checks)}':<8}{said[:100]}")
    print(f"{tried - missed} passed, {missed} failed")
    return 1 if missed else 0


if __name__ == "__main__":
    sys.exit(main(sys.argv[1:]))
