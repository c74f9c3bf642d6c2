#!/usr/bin/env bash
# The step of action.yml. It runs in the caller's checkout, and writes nothing there.
set -euo pipefail
tracerig=$(cd "$(dirname "$0")/.." && pwd)
out=$RUNNER_TEMP/tracerig-results

# The session installs the command, and would run it from tracerig's folder.
"$tracerig/nox" -s cli -- --version
read -ra cases <<<"${CASES:-}"
status=0
"$tracerig/.nox/cli/bin/tracerig" check --strict --tracer="$TRACER" --jobs="${JOBS:-2}" --out="$out" \
    ${KNOWN_FAILURES:+--known-failures="$KNOWN_FAILURES"} -- "${cases[@]}" || status=$?
if [ -f "$out/summary.md" ]; then
    cat "$out/summary.md" >>"$GITHUB_STEP_SUMMARY"
fi
exit "$status"
