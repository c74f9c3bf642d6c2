"""A virtualenv, made with uv from requirements and a file of pins."""

import os
import tempfile
from collections.abc import Sequence
from importlib.metadata import distributions
from pathlib import Path

from msgspec.structs import replace
from packaging.requirements import InvalidRequirement, Requirement
from packaging.utils import canonicalize_name

from tracerig.errors import BuildError
from tracerig.model.settings import read_text
from tracerig.toolchains import tools
from tracerig.toolchains.cache import Cache
from tracerig.toolchains.inputs import contents, local_revisions, variables
from tracerig.toolchains.job import Job, NoAnswer, ask
from tracerig.toolchains.python import Python, choose
from tracerig.toolchains.recipe import Artifact, Recipe

# Those of uv's variables that change which versions it picks.
_SETTINGS = "UV_(RESOLUTION|PRERELEASE|EXCLUDE_NEWER|CONSTRAINT|OVERRIDE)"


class VirtualenvRecipe(Recipe, frozen=True, kw_only=True, tag="virtualenv"):
    # The first one gives the artifact its version.
    requirements: tuple[str, ...]
    # Give it the name and the version of each instead.
    all_versions: bool = False
    constraints: str = ""
    # Files of pins that hold only where the requirements and `constraints` let them. The first wins.
    preferred: tuple[str, ...] = ()
    # A tracer's packages, installed beside the workload's own.
    added: tuple[str, ...] = ()
    # Anything that should make a new environment when it changes.
    revision: str = ""
    # What a case runs, in the environment's bin/.
    program: str = "python"
    # The oldest Python that it takes.
    python: str = "3.11"
    # Require an interpreter that loads libssl.so, and only once _ssl is imported.
    dynamic_ssl: bool = False
    # The environment variable that names another interpreter: a ready one, or the base for a new one.
    setting: str = ""

    def make(self, cache: Cache) -> Artifact:
        chosen = choose(self.setting, self.python, self.dynamic_ssl, cache)
        if os.environ.get(self.setting) and self._is_ready(chosen.command, cache):
            command = chosen.command
        else:
            command = self._installed(chosen, cache) / "bin" / "python"
        path = command if self.program == "python" else command.with_name(self.program)
        prefix = command.parent.parent
        artifact = self.artifact(path, self._version(prefix) or f"python {chosen.version}")
        if self.added:
            return replace(artifact, added=_versions_of(self.added, prefix), bin_dirs=(command.parent,))
        return artifact

    def _is_ready(self, command: Path, cache: Cache) -> bool:
        """With nowhere to install from, a dry run succeeds only if the requirements are already met."""
        rehearsal = ["--dry-run", "--no-index", "--no-config", "--no-cache", "--break-system-packages"]
        uv = tools.find("uv", cache).path
        try:
            ask(
                [uv, "pip", "install", *rehearsal, "--python", command, *self.requirements, *self.added],
                env={},
            )
        except NoAnswer:
            return False
        return True

    def _installed(self, base: Python, cache: Cache) -> Path:
        wanted = [*self.requirements, *self.added]
        # A workload that writes no bytecode would compile its SDK again at each start.
        options = ["--compile-bytecode"]

        def install(job: Job) -> None:
            uv, env = tools.find("uv", cache).path, _uv_environment(cache)
            job.run([uv, "venv", "--no-project", "--python", base.base, job.folder], env=env)
            # By a relative name, because uv splits this option's value at spaces.
            if self.constraints:
                (job.folder / "constraints.txt").write_bytes((self.folder / self.constraints).read_bytes())
            pins = ["--constraints", "constraints.txt"] if self.constraints else []
            if self.preferred:
                # uv keeps the pins that it finds in its output file, where it can.
                (job.folder / "resolved.txt").write_text(self._preferences(), "utf-8")
                (job.folder / "wanted.in").write_text("\n".join(wanted), "utf-8")
                resolve = ["pip", "compile", "--quiet", "wanted.in", "--output-file", "resolved.txt"]
                job.run([uv, *resolve, "--python", job.folder, *pins], env=env)
                pins = ["--constraints", "resolved.txt"]
            # uv does not look at a checkout's sources to see whether its build is out of date.
            fresh = [f"--refresh-package={Requirement(each).name}" for each in wanted if " @ file:" in each]
            job.run([uv, "pip", "install", "--python", job.folder, *pins, *fresh, *options, *wanted], env=env)
            if not (job.folder / "bin" / self.program).exists():
                raise job.failure(f"the environment has no bin/{self.program}.")

        pinned = contents(self.folder, filter(None, [self.constraints, *self.preferred]))
        inputs = [wanted, pinned, self.program, base.base, base.version, *filter(None, [self.revision])]
        inputs += [*local_revisions(wanted), *options, *variables(_SETTINGS)]
        # A key sorts the files by name, which hides any other order of precedence.
        if self.preferred and (order := [self.constraints, *self.preferred]) != sorted(pinned):
            inputs.append(order)
        return cache.entry(self.name, inputs, install, title=f"the {self.name} virtualenv", provisions=True)

    def _preferences(self) -> str:
        texts = [read_text(self.folder / name).splitlines() for name in self.preferred]
        taken: set[str] = set()
        kept = []
        for lines in texts:
            kept += [line for line in lines if line.partition("==")[0] not in taken]
            taken |= {line.partition("==")[0] for line in lines}
        return "\n".join(kept)

    def _version(self, prefix: Path) -> str:
        if self.all_versions:
            return _versions_of(self.requirements, prefix)
        return _version_of(self.requirements[0], prefix) if self.requirements else ""


def newest(names: Sequence[str], python: str, cache: Cache) -> list[str]:
    """The latest version of each package."""
    with tempfile.NamedTemporaryFile("w", suffix=".in") as wanted:
        print(*names, sep="\n", file=wanted, flush=True)
        resolve = ["pip", "compile", wanted.name, "--no-deps", "--no-header", "--no-annotate", "--refresh"]
        try:
            pins = ask(
                [tools.find("uv", cache).path, *resolve, f"--python-version={python}"],
                env=_uv_environment(cache),
            )
        except NoAnswer as error:
            raise BuildError(
                f"uv cannot tell the latest version of {' and '.join(names)}: {error}.",
                "Check the network and the name, or give a version.",
            ) from error
    versions = dict(line.split("==") for line in pins.split())
    return [versions[canonicalize_name(name)] for name in names]


def _versions_of(requirements: Sequence[str], prefix: Path) -> str:
    return ", ".join(f"{_name(each)} {_version_of(each, prefix)}".strip() for each in requirements)


def _version_of(requirement: str, prefix: Path) -> str:
    folders = [str(each) for each in prefix.glob("lib/python3*/site-packages")]
    return next((each.version for each in distributions(name=_name(requirement), path=folders)), "")


def _name(requirement: str) -> str:
    """A requirement may also be a path or a URL, which names no package."""
    try:
        return Requirement(requirement).name
    except InvalidRequirement:
        return requirement


def _uv_environment(cache: Cache) -> dict[str, str]:
    """The user's settings. uv's own variables win over pip's index."""
    env = {"UV_CACHE_DIR": str(cache.root / "uv"), "UV_SYSTEM_CERTS": "1"}
    if index := os.environ.get("PIP_INDEX_URL"):
        env["UV_INDEX_URL"] = index
    return env | dict(os.environ)
