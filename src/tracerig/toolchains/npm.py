"""A command from an npm package, at its pinned version or at the one that the user picks."""

import json
import os
import re
import shutil
import ssl

from tracerig.errors import BuildError, InputError
from tracerig.model.settings import read_text
from tracerig.process import Network, clean_environment
from tracerig.toolchains import tools
from tracerig.toolchains.cache import Cache, Pending
from tracerig.toolchains.inputs import variables
from tracerig.toolchains.job import Job, NoAnswer, ask
from tracerig.toolchains.program import executable, version_of
from tracerig.toolchains.recipe import Artifact, Recipe

_VERSION = re.compile(r"\d+\.\d+\.\d+([-+][\w.+-]+)?")
QUIET = ("--no-audit", "--no-fund", "--no-update-notifier")


class NpmRecipe(Recipe, frozen=True, kw_only=True, tag="npm"):
    package: str
    version: str
    # The command that it installs. By default it has the recipe's name.
    program: str = ""
    # The oldest Node.js that runs it.
    node: str = ""
    # The environment variable that takes the place of `version`.
    setting: str = ""
    # A package-lock.json for `version`, which pins what the package depends on.
    lock: str = ""

    def make(self, cache: Cache) -> Artifact:
        return self.make_version(cache, None)

    def make_version(self, cache: Cache, asked: str | None) -> Artifact:
        """`asked` is a version, "latest" or the user's own binary."""
        from_setting = None if asked else os.environ.get(self.setting)
        choice = asked or from_setting or self.version
        if choice == "latest":
            return self._installed(self._latest(cache), cache)
        if _VERSION.fullmatch(choice):
            return self._installed(choice, cache)
        origin = self.setting if from_setting else f"the version of {self.name}"
        path = executable(choice, origin, "Give a version such as 1.2.3, `latest`, or the path of a binary.")
        with path.open("rb") as file:
            is_script = file.read(2) == b"#!"
        bin_dirs = tools.find("node", cache, self.node).bin_dirs if is_script else ()
        return self.artifact(path, version_of(path, bin_dirs, cache), bin_dirs)

    def _latest(self, cache: Cache) -> str:
        if cache.dry:
            raise Pending(f"the latest {self.package}", provisions=True)
        return latest_version(self.package, self.node, cache)

    def _installed(self, version: str, cache: Cache) -> Artifact:
        node = tools.find("node", cache, self.node)
        npm, spec = node.path.with_name("npm"), f"{self.package}@{version}"
        launcher = f"node_modules/.bin/{self.program or self.name}"
        pins = self._pins() if self.lock and version == self.version else ""

        def install(job: Job) -> None:
            manifest = {"private": True, "dependencies": {self.package: version}}
            (job.folder / "package.json").write_text(json.dumps(manifest))
            if pins:
                (job.folder / "package-lock.json").write_text(pins, "utf-8")
            # `install` keeps the pins too. `ci` would refuse a lock that lacks another platform's binary.
            command = ["install", *QUIET, "--ignore-scripts", "--package-lock"]
            job.run([npm, *command], env=npm_environment(node, cache))
            # The install script may start the agent, so it gets what that gets: no network, no real HOME.
            # Those of dependencies are left out. They compile optional addons, and download to do it.
            home = job.folder / "home"
            with Network() as network:
                env = clean_environment(home, node.bin_dirs)
                job.run([npm, "rebuild", *QUIET, self.package], env=env, network=network)
            shutil.rmtree(home)
            if not (job.folder / launcher).exists():
                raise job.failure(f"{spec} has no {launcher}.")

        # Native addons are built for one major version of Node.js.
        inputs = [spec, launcher, tools.numbers(node.version)[0], *filter(None, [pins]), *npm_settings()]
        folder = cache.entry(self.name, inputs, install, title=spec, provisions=True)
        return self.artifact(folder / launcher, version, node.bin_dirs)

    def _pins(self) -> str:
        file = self.folder / self.lock
        text = read_text(file)
        try:
            locked = json.loads(text)["packages"][f"node_modules/{self.package}"]["version"]
        except (ValueError, LookupError, TypeError):
            locked = None
        if locked != self.version:
            raise InputError(
                f"{file} is not a lock file for {self.package}@{self.version}.",
                "Write it again with `npm install --package-lock-only`, or take `lock` out of the recipe.",
            )
        return text


def latest_version(package: str, oldest_node: str, cache: Cache) -> str:
    node = tools.find("node", cache, oldest_node)
    view = ["view", *QUIET, f"{package}@latest", "version"]
    try:
        return ask([node.path.with_name("npm"), *view], env=npm_environment(node, cache))
    except NoAnswer as error:
        raise BuildError(
            f"npm cannot tell the latest version of {package}: {error}.",
            "Check the network and `npm config get registry`, or name a version.",
        ) from error


def npm_settings() -> list[str]:
    """The variables that change which packages npm installs."""
    return variables("NODE_ENV|(?i:npm_config_(omit|include|before|os|cpu|libc|legacy_peer_deps))")


def npm_environment(node: tools.Tool, cache: Cache) -> dict[str, str]:
    env = node.environment() | {"npm_config_cache": str(cache.root / "npm")}
    # Node.js reads neither SSL_CERT_FILE nor the machine's own authorities.
    if bundle := ssl.get_default_verify_paths().cafile:
        env.setdefault("NODE_EXTRA_CA_CERTS", bundle)
    return env
