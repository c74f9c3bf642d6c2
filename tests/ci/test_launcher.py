import os
import shutil
import subprocess
import sys

from tracerig.paths import shipped


def test_nox_does_not_run_in_an_ascii_locale(tmp_path):
    launcher = shutil.copy(shipped() / "nox", tmp_path)
    (tmp_path / "constraints.txt").touch()
    # Tools that are set up already, with a `nox` that says how Python would read a .pth file.
    (tools := tmp_path / ".nox/_tools/bin").mkdir(parents=True)
    (tools / "python").symlink_to(sys.executable)
    (tools.parent / "ready").write_text(f"{tmp_path}  \n")
    (tmp_path / "nox.py").write_text("import locale; print(locale.getencoding())")
    said = subprocess.check_output([launcher], env={"PATH": os.defpath, "LC_ALL": "C"}, text=True)
    assert said == "UTF-8\n"
