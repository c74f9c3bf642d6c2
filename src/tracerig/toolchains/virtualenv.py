"""A virtualenv, made with uv from requirements and a file of pins."""

import configparser
import contextlib
import os
import re
from pathlib import Path

from tracerig.toolchains import tools
from tracerig.toolchains.cache import Cache, contents
from tracerig.toolchains.job import Job, NoAnswer, ask
from tracerig.toolchains.python import Python, choose
from tracerig.toolchains.recipe import Artifact, Recipe


class VirtualenvRecipe(Recipe, frozen=True, kw_only=True, tag="virtualenv"):
    # The first one gives the artifact its version.
    requirements: tuple[str, ...]
    # Give it the name and the version of each instead.
    all_versions: bool = False
    constraints: str = ""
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
        return self.artifact(path, self._version(command.parent.parent) or f"python {chosen.version}")

    def _is_ready(self, command: Path, cache: Cache) -> bool:
        """With nowhere to install from, a dry run succeeds only if the requirements are already met."""
        rehearsal = ["--dry-run", "--no-index", "--no-config", "--no-cache", "--break-system-packages"]
        uv = tools.find("uv", cache).path
        try:
            ask([uv, "pip", "install", *rehearsal, "--python", command, *self.requirements], env={})
        except NoAnswer:
            return False
        return True

    def _installed(self, base: Python, cache: Cache) -> Path:
        def install(job: Job) -> None:
            uv, env = tools.find("uv", cache).path, _uv_environment(cache)
            job.run([uv, "venv", "--no-project", "--python", base.base, job.folder], env=env)
            # By a relative name, because uv splits this option's value at spaces.
            if self.constraints:
                (job.folder / "constraints.txt").write_bytes((self.folder / self.constraints).read_bytes())
            pins = ["--constraints", "constraints.txt"] if self.constraints else []
            job.run([uv, "pip", "install", "--python", job.folder, *pins, *self.requirements], env=env)
            if not (job.folder / "bin" / self.program).exists():
                raise job.failure(f"the environment has no bin/{self.program}.")

        pinned = contents(self.folder, [self.constraints] if self.constraints else [])
        inputs = [self.requirements, pinned, self.program, base.base, base.version]
        return cache.entry(self.name, inputs, install, title=f"the {self.name} virtualenv", provisions=True)

    def _version(self, prefix: Path) -> str:
        names = [re.split(r"[^\w.-]", requirement)[0] for requirement in self.requirements]
        if self.all_versions:
            return ", ".join(f"{name} {_version_of(name, prefix)}".strip() for name in names)
        return _version_of(names[0], prefix) if names else ""


def _version_of(name: str, prefix: Path) -> str:
    stem = re.sub(r"[-_.]+", "_", name).lower()
    for record in prefix.glob(f"lib/python3*/site-packages/{stem}-*.dist-info"):
        return record.stem.partition("-")[2]
    return ""


def _uv_environment(cache: Cache) -> dict[str, str]:
    """The user's settings. Where uv has none of its own, it gets pip's index and certificates."""
    env = {"UV_CACHE_DIR": str(cache.root / "uv"), "UV_SYSTEM_CERTS": "1"}
    home = os.environ.get("XDG_CONFIG_HOME") or os.path.expanduser("~/.config")
    pip = configparser.RawConfigParser()
    with contextlib.suppress(configparser.Error, UnicodeError):
        legacy, chosen = os.path.expanduser("~/.pip/pip.conf"), os.environ.get("PIP_CONFIG_FILE", "")
        pip.read(["/etc/pip.conf", legacy, f"{home}/pip/pip.conf", chosen])
    if certificates := os.environ.get("PIP_CERT") or pip.get("global", "cert", fallback=""):
        env["SSL_CERT_FILE"] = certificates
    index = os.environ.get("PIP_INDEX_URL") or pip.get("global", "index-url", fallback="")
    uv_files = ["/etc/uv/uv.toml", f"{home}/uv/uv.toml", os.environ.get("UV_CONFIG_FILE", "")]
    if index and "UV_INDEX_URL" not in os.environ and not any(map(os.path.isfile, uv_files)):
        env["UV_DEFAULT_INDEX"] = index
    return env | dict(os.environ)
