"""Run untraced, tracerig and other tracers side by side, and print medians, spread and ratios.

A traced run that does not pass `bytes`, or `llm` for a proxy or library, ends the benchmark.
A missed target does not.
"""

import argparse
import os
import sys
import tempfile
from pathlib import Path

from bench import growth, overhead, parts, replaying, traffic
from bench.rig import Rig
from tracerig.errors import TracerigError, suggest
from tracerig.report import summarise

FIGURES = {
    figure.__name__: figure
    for figure in (
        *(overhead.claude, overhead.sdk, overhead.latency, overhead.burst, overhead.runtimes),
        *(overhead.files, overhead.startup),
        *(
            parts.decode,
            parts.probes,
            parts.suite,
            parts.jobs,
            parts.column,
        ),
        *(traffic.kept, traffic.counted, traffic.beside),
        *(growth.volume, growth.calls, growth.conversation),
        replaying.replay,
    )
}


def main() -> None:
    parser = argparse.ArgumentParser(prog="bench", description=__doc__)
    parser.add_argument("figures", nargs="*", metavar="FIGURE", help=f"{', '.join(FIGURES)} (default: all)")
    parser.add_argument(
        "--rounds", type=int, default=5, help="runs of each, after one to warm up (default: 5)"
    )
    parser.add_argument(
        "--bin-dir",
        type=Path,
        default=os.environ.get("ACTRAIL_BIN_DIR"),
        help="AcTrail's binaries, to add it",
    )
    parser.add_argument(
        "--release", type=Path, metavar="PROGRAM", help="the tracerig command of another release, to add it"
    )
    args = parser.parse_args()
    if unknown := sorted(set(args.figures) - set(FIGURES)):
        parser.error(f"there is no figure '{unknown[0]}'. {suggest(unknown[0], FIGURES)}")
    if args.rounds < 1:
        parser.error("give --rounds 1 or more.")
    print(f"{summarise([]).machine}; load {os.getloadavg()[0]:.1f}", flush=True)
    with tempfile.TemporaryDirectory(prefix="tracerig-") as scratch:
        rig = Rig(Path(scratch), args.rounds, args.bin_dir, args.release)
        for name in dict.fromkeys(args.figures or FIGURES):
            for figure in FIGURES[name](rig):
                print("\n".join(figure.lines()), flush=True)
    for run, reason in rig.failures.items():
        print(f"{run} did not pass `bytes`, so its time is not for the same work: {reason}")
    print("; ".join(filter(None, rig.versions.values())))


if __name__ == "__main__":
    try:
        main()
    except TracerigError as error:
        sys.exit(f"bench: {error}")
    except KeyboardInterrupt:
        sys.exit(130)
