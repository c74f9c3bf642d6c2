"""Builds the capture engine, and puts the cases, workloads and locators into the wheel.

The engine is a plain shared library that cffi loads in its out-of-line ABI mode, so building it
needs a C compiler but not Python's headers. `python setup.py build_ext --inplace` rebuilds it in a
checkout; CC, CFLAGS and LDFLAGS are honoured.
"""

import os
import shlex
import shutil
import subprocess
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


class BuildEngine(build_ext):
    def get_ext_filename(self, fullname: str) -> str:
        # It does not link against Python, so its name carries no interpreter's tag.
        return os.path.join(*fullname.split(".")) + ".so"

    def run(self) -> None:
        [engine] = self.extensions
        library = Path(self.get_ext_fullpath(engine.name))
        library.parent.mkdir(parents=True, exist_ok=True)
        # Built aside and renamed, because a running tracer may have the old one mapped.
        with tempfile.TemporaryDirectory(dir=library.parent) as folder:
            self.compile(engine.sources, Path(folder, library.name))
            ffi = FFI()
            ffi.cdef((NATIVE / "api.h").read_text())
            ffi.set_source(f"{PACKAGE}._abi", None)
            ffi.emit_python_code(os.path.join(folder, "_abi.py"))
            for built in Path(folder).iterdir():
                built.replace(library.with_name(built.name))

    def compile(self, sources: list[str], output: Path) -> None:
        compiler = shlex.split(os.environ.get("CC", "cc"))
        extra = shlex.split(f"{os.environ.get('CFLAGS', '')} {os.environ.get('LDFLAGS', '')}")
        try:
            subprocess.run([*compiler, *FLAGS, *extra, *sources, "-o", output, "-lrt"], check=True)
        except (OSError, subprocess.CalledProcessError) as error:
            raise CompileError(
                f"tracerig needs Linux on x86-64 and a C compiler (set CC): {error}"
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
