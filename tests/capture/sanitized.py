"""Runs the engine's tests on a build with AddressSanitizer and UBSan. Arguments go to pytest."""

import os
import subprocess
import sys
import tempfile
from pathlib import Path

ROOT = Path(__file__).resolve().parents[2]
FLAGS = "-g -O1 -Werror -Wshadow -Wconversion -fsanitize=address,undefined -fno-sanitize-recover=all"

if __name__ == "__main__":
    with tempfile.TemporaryDirectory() as folder:
        build = [sys.executable, "setup.py", "-q", "build_ext", "--build-lib", folder]
        subprocess.run(build, cwd=ROOT, env=os.environ | {"CC": "gcc", "CFLAGS": FLAGS}, check=True)
        settings = {
            "TRACERIG_ENGINE": str(next(Path(folder).rglob("libengine.so"))),
            "LD_PRELOAD": subprocess.check_output(["gcc", "-print-file-name=libasan.so"], text=True).strip(),
            # Python frees little at exit, and LeakSanitizer would need ptrace for itself.
            "ASAN_OPTIONS": "detect_leaks=0",
        }
        # A sanitizer reports on descriptor 2 and aborts, so pytest must not hold that.
        tests = [sys.executable, "-m", "pytest", "--capture=sys", "tests/capture", *sys.argv[1:]]
        sys.exit(subprocess.run(tests, cwd=ROOT, env=os.environ | settings).returncode)
