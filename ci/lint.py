"""Each other language's usual check: `python -m ci.lint`. C is compiled with warnings as errors anyway."""

import subprocess
import sys
from pathlib import Path

from tracerig.paths import cache_dir
from tracerig.toolchains import tool

ROOT = Path(__file__).resolve().parent.parent


def main() -> int:
    steps = [("actionlint", ROOT, [str(file) for file in sorted(ROOT.glob(".github/workflows/*.yml"))])]
    for module in sorted(ROOT.glob("workloads/**/go.mod")):
        steps.append(("go", module.parent, ["vet", "./..."]))
    for crate in sorted(ROOT.glob("workloads/**/Cargo.toml")):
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


if __name__ == "__main__":
    sys.exit(main())
