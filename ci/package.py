"""Build dist/, and run the main job from each way of installing: `python -m ci.package`.

Each goes into a new virtualenv outside the checkout, and runs from a folder that holds nothing.
"""

import shutil
import subprocess
import sys
import tempfile
from pathlib import Path

ROOT = Path(__file__).resolve().parent.parent
UV = (sys.executable, "-m", "uv", "--quiet")


def main() -> None:
    dist = ROOT / "dist"
    shutil.rmtree(dist, ignore_errors=True)
    # uv builds the wheel from the sdist, so a file that the sdist lacks shows in both.
    subprocess.run([*UV, "build", f"--out-dir={dist}"], cwd=ROOT, check=True)
    (wheel,), (sdist,) = dist.glob("*.whl"), dist.glob("*.tar.gz")
    for source in (str(wheel), str(sdist), f"git+{ROOT.as_uri()}"):
        print(f"installing {source}", flush=True)
        with tempfile.TemporaryDirectory(prefix="tracerig ") as scratch:
            _try(source, Path(scratch))


def _try(source: str, scratch: Path) -> None:
    venv, elsewhere = scratch / "venv", scratch / "elsewhere"
    elsewhere.mkdir()
    subprocess.run([*UV, "venv", f"--python={sys.executable}", venv], cwd=ROOT, check=True)
    install = [*UV, "pip", "install", f"--python={venv}", "--constraint=constraints.txt", source]
    subprocess.run(install, cwd=ROOT, check=True)
    tracerig = venv / "bin/tracerig"
    subprocess.run([tracerig, "check", "go-net-http", "--strict"], cwd=elsewhere, check=True)
    # These read every case, recipe and page template that the package must carry.
    trace = next(elsewhere.rglob("trace.db"))
    for command in (["doctor"], ["view", str(trace), "-o", "trace.html"]):
        subprocess.run([tracerig, *command], cwd=elsewhere, check=True, stdout=subprocess.DEVNULL)
    (installed,) = venv.glob("lib/*/site-packages/tracerig")
    if lacking := [name for name in _sources() if not (installed / name).exists()]:
        sys.exit(f"{source} lacks {', '.join(lacking)}. Add them to package-data in pyproject.toml.")


def _sources() -> list[str]:
    """The committed files that an installed package must have, by their place in it."""
    listed = ["git", "ls-tree", "-r", "--name-only", "HEAD", "src/tracerig", "cases", "workloads", "locators"]
    names = subprocess.check_output(listed, cwd=ROOT, text=True).splitlines()
    return [
        name.removeprefix("src/tracerig/") if name.startswith("src/") else f"shipped/{name}"
        for name in names
        if "/native/" not in name
    ]


if __name__ == "__main__":
    try:
        main()
    except subprocess.CalledProcessError as error:
        sys.exit(f"`{' '.join(map(str, error.cmd))}` exited {error.returncode}.")
