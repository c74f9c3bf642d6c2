"""Each other language's usual check: `python -m ci.lint`. The locators' builds treat warnings as errors."""

import os
import subprocess
import sys
from pathlib import Path

from tracerig.paths import cache_dir
from tracerig.toolchains import tool

ROOT = Path(__file__).resolve().parent.parent


def main() -> int:
    steps = [("actionlint", ROOT, [str(file) for file in sorted(ROOT.glob(".github/workflows/*.yml"))])]
    engine = [str(file) for file in sorted(ROOT.glob("src/tracerig/recorder/capture/native/*.c"))]
    warnings = ["-Wall", "-Wextra", "-Wshadow", "-Wconversion", "-Werror"]
    steps.append(("cc", ROOT, ["-std=c11", "-O2", "-fPIC", "-shared", *warnings, *engine, "-o", os.devnull]))
    for module in _manifests("go.mod"):
        steps.append(("go", module.parent, ["vet", "./..."]))
    for crate in _manifests("Cargo.toml"):
        target = f"--target-dir={cache_dir() / 'clippy'}"
        steps.append(
            ("cargo", crate.parent, ["clippy", "--locked", "--quiet", target, "--", "--deny=warnings"])
        )
    failed = 0
    for name, folder, arguments in steps:
        found = tool(name, progress=print)
        print(f"{name} in {folder.relative_to(ROOT)}", flush=True)
        failed += subprocess.call([found.path, *arguments], cwd=folder, env=found.environment()) != 0
    return failed


def _manifests(name: str) -> list[Path]:
    return sorted(file for folder in ("workloads", "tests") for file in (ROOT / folder).rglob(name))


if __name__ == "__main__":
    sys.exit(main())
