"""A binary of the Cargo package in the recipe's folder, built from its lock file."""

import os
import shutil

from tracerig.toolchains import tools
from tracerig.toolchains.cache import Cache, contents, sources
from tracerig.toolchains.job import Job
from tracerig.toolchains.recipe import Artifact, Recipe, Role


class CargoRecipe(Recipe, frozen=True, kw_only=True, tag="cargo"):
    role: Role = "workload"
    # The binary target. By default it has the recipe's name.
    program: str = ""

    def make(self, cache: Cache) -> Artifact:
        compiler, cargo = tools.find("cc", cache), tools.find("cargo", cache)
        program = self.program or self.name

        def compile_package(job: Job) -> None:
            target = job.folder / "target"
            cc = str(compiler.path)
            env = cargo.environment() | {"CC": cc, "CARGO_TARGET_X86_64_UNKNOWN_LINUX_GNU_LINKER": cc}
            places = ["--path", str(self.folder), "--root", str(job.folder), "--target-dir", str(target)]
            job.run([cargo.path, "install", "--locked", "--no-track", "--bin", program, *places], env=env)
            shutil.rmtree(target)

        read = contents(self.folder, sources(self.folder))
        inputs = [read, program, cargo.version, compiler.version, os.environ.get("RUSTFLAGS")]
        folder = cache.entry(self.name, inputs, compile_package, title=self.name)
        return self.artifact(folder / "bin" / program, f"rust {cargo.version}")
