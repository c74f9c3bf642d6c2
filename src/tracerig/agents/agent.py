"""A vendor's CLI, ready to run: in the user's own environment, or offline."""

import os
import shutil
from collections.abc import Iterable, Mapping
from dataclasses import dataclass, field
from pathlib import Path
from typing import Self

from tracerig.agents.vendors import Endpoint, Vendor
from tracerig.errors import MissingPrerequisite
from tracerig.process import Network, clean_environment


@dataclass(frozen=True)
class Agent:
    vendor: Vendor
    executable: Path
    env: Mapping[str, str] = field(repr=False)
    network: Network | None = None
    # A command to run it under, such as a tracer's.
    prefix: tuple[str, ...] = ()
    # For the CLI, in every turn.
    args: tuple[str, ...] = ()
    model: str | None = None
    # The arguments that `offline` needs, apart from the caller's.
    _settings: tuple[str, ...] = ()

    @classmethod
    def installed(cls, vendor: Vendor, executable: Path | None = None) -> Self:
        """The user's CLI, with their settings, sign-in and network."""
        return cls(vendor, (executable or on_path(vendor)).absolute(), dict(os.environ))

    @classmethod
    def offline(
        cls,
        vendor: Vendor,
        executable: Path,
        endpoint: Endpoint,
        *,
        home: Path,
        network: Network | None,
        bin_dirs: Iterable[Path] = (),
    ) -> Self:
        """A CLI that knows only `endpoint` and `home`, where its settings are written."""
        offline = vendor.offline(endpoint)
        env = clean_environment(home.absolute(), bin_dirs) | vendor.trust | offline.env
        for name, text in offline.files.items():
            (home / name).parent.mkdir(parents=True, exist_ok=True)
            (home / name).write_text(text)
        return cls(vendor, executable.absolute(), env, network, _settings=offline.args)

    def argv(self, prompt: str, resume: str | None = None) -> list[str]:
        extra = [*self._settings, *(["--model", self.model] if self.model else []), *self.args]
        return [*self.prefix, str(self.executable), *self.vendor.arguments(prompt, resume, extra)]


def on_path(vendor: Vendor) -> Path:
    if not (found := shutil.which(vendor.name)):
        raise MissingPrerequisite(
            f"there is no `{vendor.name}` on PATH.", "Install it, or add its folder to PATH."
        )
    return Path(found).absolute()
