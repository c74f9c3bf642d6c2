"""A folder of scripts with the packages that its lock file pins."""

import shutil
from collections.abc import Iterable
from pathlib import Path

import msgspec

from tracerig.toolchains import tools
from tracerig.toolchains.cache import Cache
from tracerig.toolchains.inputs import (
    contents,
    local_revisions,
    sources,
)
from tracerig.toolchains.job import Job
from tracerig.toolchains.npm import QUIET, npm_environment, npm_settings
from tracerig.toolchains.recipe import Artifact, Recipe

_MANIFESTS = ("package.json", "package-lock.json")


class Package(msgspec.Struct):
    version: str = ""
    dependencies: dict[str, str] = {}


class NpmProjectRecipe(Recipe, frozen=True, kw_only=True, tag="npm-project"):
    # The folder that holds package.json and package-lock.json.
    project: str = "."
    # The oldest Node.js that runs it.
    node: str = ""
    # A tracer's packages, installed beside the project's own: each a name, or a name, @ and a release.
    added: tuple[str, ...] = ()
    # A folder whose package.json and package-lock.json take the place of the project's.
    lock: str = ""
    # Anything that should make a new copy when it changes.
    revision: str = ""

    def make(self, cache: Cache) -> Artifact:
        """The artifact is a copy of the folder, because a module finds packages only from where it lies."""
        node, origin = tools.find("node", cache, self.node), self.folder / self.project
        pinning = self.folder / (self.lock or self.project)
        files = contents(origin, sorted({*_MANIFESTS, *sources(origin)})) | contents(pinning, _MANIFESTS)

        def install(job: Job) -> None:
            for name in files:
                (job.folder / name).parent.mkdir(parents=True, exist_ok=True)
                shutil.copyfile((pinning if name in _MANIFESTS else origin) / name, job.folder / name)
            # `install` keeps the pins where it can. It would link to a checkout, and not copy it.
            more = [each for each in self.added if each not in read_package(pinning).dependencies]
            command = ["install", "--install-links", *more] if more else ["ci"]
            npm = node.path.with_name("npm")
            job.run([npm, *command, *QUIET, "--ignore-scripts"], env=npm_environment(node, cache))

        inputs = [files, tools.numbers(node.version)[0], *self.added, *filter(None, [self.revision])]
        inputs += [*local_revisions(self.added), *npm_settings()]
        folder = cache.entry(self.name, inputs, install, title=f"the {self.name} packages", provisions=True)

        def versions(names: Iterable[str]) -> str:
            places = {name: folder / "node_modules" / name for name in names}
            return ", ".join(
                f"{name} {read_package(at).version}" for name, at in places.items() if at.exists()
            )

        artifact = self.artifact(folder, versions(read_package(origin).dependencies), node.bin_dirs)
        return msgspec.structs.replace(artifact, added=versions(map(package_name, self.added)))


def read_package(folder: Path) -> Package:
    return msgspec.json.decode((folder / "package.json").read_bytes(), type=Package)


def package_name(wanted: str) -> str:
    """A name may itself begin with an @."""
    return wanted[:1] + wanted[1:].partition("@")[0]
