"""Builds the capture engine, and puts the cases, workloads and locators into the wheel.

The engine is a plain shared library that cffi loads in its out-of-line ABI mode, so building it
needs a C compiler but not Python's headers. Where it cannot be built, the package installs without it,
and only the built-in tracer is lacking. `python setup.py build_ext --inplace` rebuilds it in a checkout;
CC, CFLAGS and LDFLAGS are honoured.
"""

import os
import platform
import shlex
import shutil
import subprocess
import sys
import tempfile
from pathlib import Path

from cffi import FFI
from setuptools import Extension, setup
from setuptools.command.bdist_wheel import bdist_wheel
from setuptools.command.build_ext import build_ext
from setuptools.command.build_py import build_py
from setuptools.errors import CompileError

PACKAGE = "tracerig.recorder.capture"
NATIVE = Path("src", *PACKAGE.split("."), "native")
FLAGS = ["-std=c11", "-O2", "-Wall", "-Wextra", "-fPIC", "-shared", "-pthread", "-fvisibility=hidden"]
SHIPPED = ["cases", "workloads", "locators"]
NOT_SHIPPED = shutil.ignore_patterns("__pycache__", "node_modules", "target", ".venv")


def find_compiler() -> list[str]:
    """Empty where the engine cannot be built. A compiler that CC names is taken on trust, and may fail."""
    if (sys.platform, platform.machine()) != ("linux", "x86_64"):
        return []
    if named := shlex.split(os.environ.get("CC", "")):
        return named
    return next(([name] for name in ("cc", "gcc", "clang") if shutil.which(name) and works(name)), [])


def works(compiler: str) -> bool:
    """A compiler is often installed without the C library's headers. None of our C is tried here."""
    with tempfile.TemporaryDirectory() as folder:
        Path(folder, "trial.c").write_text("#include <errno.h>\nint main(void) { return errno; }\n")
        return subprocess.run([compiler, "trial.c"], cwd=folder, capture_output=True).returncode == 0


class BuildEngine(build_ext):
    def get_ext_filename(self, fullname: str) -> str:
        # It does not link against Python, so its name carries no interpreter's tag.
        return os.path.join(*fullname.split(".")) + ".so"

    def run(self) -> None:
        [engine] = self.extensions
        library = Path(self.get_ext_fullpath(engine.name))
        library.parent.mkdir(parents=True, exist_ok=True)
        if not (compiler := find_compiler()):
            self.warn("the built-in tracer is left out: it needs Linux on x86-64 and a C compiler.")
            library.unlink(missing_ok=True)  # an older build would not fit these sources
            return
        # Built aside and renamed, because a running tracer may have the old one mapped.
        with tempfile.TemporaryDirectory(dir=library.parent) as folder:
            self.compile(compiler, engine.sources, Path(folder, library.name))
            ffi = FFI()
            ffi.cdef((NATIVE / "api.h").read_text())
            ffi.set_source(f"{PACKAGE}._abi", None)
            ffi.emit_python_code(os.path.join(folder, "_abi.py"))
            for built in Path(folder).iterdir():
                built.replace(library.with_name(built.name))

    def compile(self, compiler: list[str], sources: list[str], output: Path) -> None:
        extra = shlex.split(f"{os.environ.get('CFLAGS', '')} {os.environ.get('LDFLAGS', '')}")
        try:
            subprocess.run([*compiler, *FLAGS, *extra, *sources, "-o", output, "-lrt"], check=True)
        except (OSError, subprocess.CalledProcessError) as error:
            raise CompileError(
                f"{shlex.join(compiler)} could not build the capture engine. Check CC, CFLAGS and LDFLAGS."
            ) from error


class BuildWithShipped(build_py):
    def run(self) -> None:
        super().run()
        if self.editable_mode:
            return  # tracerig.paths finds them in the checkout
        target = Path(self.build_lib, "tracerig", "shipped")
        shutil.rmtree(target, ignore_errors=True)
        for name in SHIPPED:
            shutil.copytree(name, target / name, ignore=NOT_SHIPPED)


class WheelForAnyPython(bdist_wheel):
    def get_tag(self) -> tuple[str, str, str]:
        return "py3", "none", super().get_tag()[2]


setup(
    ext_modules=[Extension(f"{PACKAGE}.libengine", sorted(map(str, NATIVE.glob("*.c"))))],
    cmdclass={"build_ext": BuildEngine, "build_py": BuildWithShipped, "bdist_wheel": WheelForAnyPython},
)
