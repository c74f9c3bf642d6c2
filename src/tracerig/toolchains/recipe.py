"""What every kind of recipe has, and what it yields."""

from pathlib import Path
from typing import Literal

from msgspec import Struct

from tracerig.toolchains.cache import Cache

Role = Literal["locator", "workload", "provisioned"]
TlsLibrary = Literal["openssl", "boringssl", "rustls", "go", "gnutls", "nss", "jdk"]


class Artifact(Struct, frozen=True):
    name: str
    # What a case runs.
    path: Path
    # Of the provisioned program, or of the toolchain that built this one.
    version: str
    # The libraries that `tracerig probes` must find in it.
    tls: tuple[str, ...] = ()
    # Folders that go in front of PATH when it runs.
    bin_dirs: tuple[Path, ...] = ()
    # The names and versions of a tracer's packages that were installed in it.
    added: str = ""


class Recipe(Struct, frozen=True, kw_only=True, forbid_unknown_fields=True, tag_field="kind"):
    """A table of a build.toml. `name` is the table's, and `folder` is the file's."""

    name: str
    folder: Path
    role: Role = "provisioned"
    tls: tuple[TlsLibrary, ...] = ()

    @property
    def kind(self) -> str:
        return str(self.__struct_config__.tag)

    def make(self, cache: Cache) -> Artifact:
        raise NotImplementedError

    def artifact(self, path: Path, version: str, bin_dirs: tuple[Path, ...] = ()) -> Artifact:
        return Artifact(self.name, path, version, self.tls, bin_dirs)
