"""A folder of scripts with the packages that its lock file pins."""

import shutil

import msgspec

from tracerig.toolchains import tools
from tracerig.toolchains.cache import Cache, contents, sources
from tracerig.toolchains.job import Job
from tracerig.toolchains.npm import QUIET, npm_environment
from tracerig.toolchains.recipe import Artifact, Recipe


class _Package(msgspec.Struct):
    version: str = ""
    dependencies: dict[str, str] = {}


class NpmProjectRecipe(Recipe, frozen=True, kw_only=True, tag="npm-project"):
    # The folder that holds package.json and package-lock.json.
    project: str = "."
    # The oldest Node.js that runs it.
    node: str = ""

    def make(self, cache: Cache) -> Artifact:
        """The artifact is a copy of the folder, because a module finds packages only from where it lies."""
        node, origin = tools.find("node", cache, self.node), self.folder / self.project
        files = contents(origin, sorted({"package.json", "package-lock.json", *sources(origin)}))

        def install(job: Job) -> None:
            for name in files:
                (job.folder / name).parent.mkdir(parents=True, exist_ok=True)
                shutil.copyfile(origin / name, job.folder / name)
            npm = node.path.with_name("npm")
            job.run([npm, "ci", *QUIET, "--ignore-scripts"], env=npm_environment(node, cache))

        inputs = [files, tools.numbers(node.version)[0]]
        folder = cache.entry(self.name, inputs, install, title=f"the {self.name} packages", provisions=True)

        def package(place: str) -> _Package:
            return msgspec.json.decode((folder / place / "package.json").read_bytes(), type=_Package)

        versions = (f"{name} {package(f'node_modules/{name}').version}" for name in package("").dependencies)
        return self.artifact(folder, ", ".join(versions), node.bin_dirs)
