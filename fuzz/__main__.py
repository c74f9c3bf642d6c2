"""Fuzz tracerig's parsers, one target after another. Exits 1 if any of them fails."""

import argparse
import importlib.util
import os
import re
import subprocess
import sys
import tempfile
from pathlib import Path

from fuzz.targets import NAMES, load
from tracerig.errors import TracerigError, suggest

# An input that takes longer is a hang, and a process that grows larger is a blow-up.
_SECONDS_PER_INPUT = 10
_MEGABYTES = 1024
_LAST_LINES = 40
_PROGRESS = re.compile(r"#(\d+)\s+DONE\s+cov: (\d+)")


def main() -> int:
    parser = argparse.ArgumentParser(prog="python -m fuzz", description=__doc__)
    parser.add_argument("targets", metavar="TARGET", nargs="*", help=f"default: all of {', '.join(NAMES)}")
    parser.add_argument("--seconds", type=int, default=90, help="for each target (default: 90)")
    parser.add_argument("--out", type=Path, default=Path("results/fuzz"), help="default: results/fuzz")
    parser.add_argument("--replay", metavar="FILE", type=Path, help="run one finding of one target")
    args = parser.parse_args()
    for name in set(args.targets) - set(NAMES):
        parser.error(f"there is no target '{name}'. {suggest(name, NAMES)}")
    if args.seconds < 1:
        parser.error("--seconds must be at least 1")
    if args.replay:
        if len(args.targets) != 1:
            parser.error("--replay needs the one target that made the finding")
        if not args.replay.is_file():
            parser.error(f"{args.replay} is not a file")
        load(args.targets[0]).run(args.replay.read_bytes())
        print(f"{args.replay} passes")
        return 0
    if importlib.util.find_spec("atheris") is None:
        parser.error("atheris is not installed; run `./nox -s fuzz`")
    try:
        passed = [_fuzz(name, args.out.absolute() / name, args.seconds) for name in args.targets or NAMES]
    except (TracerigError, OSError) as error:
        parser.exit(2, f"{error}\n")
    return 0 if all(passed) else 1


def _fuzz(name: str, folder: Path, seconds: int) -> bool:
    """The corpus stays in `folder`, so that a later run goes on from this one."""
    corpus, log = folder / "corpus", folder / "log"
    corpus.mkdir(parents=True, exist_ok=True)
    for number, seed in enumerate(load(name).seeds()):
        (corpus / f"seed-{number}").write_bytes(seed)
    options = [f"-max_total_time={seconds}", f"-timeout={_SECONDS_PER_INPUT}", f"-rss_limit_mb={_MEGABYTES}"]
    command = [
        sys.executable,
        "-m",
        "fuzz.worker",
        name,
        *options,
        f"-artifact_prefix={folder}/",
        str(corpus),
    ]
    # libFuzzer ends the worker before Python can remove its temporary files.
    with log.open("wb") as output, tempfile.TemporaryDirectory() as scratch:
        env = os.environ | {"TMPDIR": scratch}
        status = subprocess.call(command, env=env, stdin=subprocess.DEVNULL, stdout=output, stderr=output)
    text = log.read_text(errors="replace")
    if status == 0 and (done := _PROGRESS.search(text)):
        print(f"{name:<12} passes: {int(done[1]):,} inputs, {int(done[2]):,} edges", flush=True)
        return True
    print(*text.splitlines()[-_LAST_LINES:], f"{name:<12} FAILS: see {log}", sep="\n", flush=True)
    for finding in re.findall("Test unit written to (.*)", text):
        print(f"  python -m fuzz {name} --replay {finding}", flush=True)
    return False


if __name__ == "__main__":
    sys.exit(main())
