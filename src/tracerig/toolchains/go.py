"""A main package of the Go module in the recipe's folder."""

import os
import re
from collections.abc import Iterable
from pathlib import Path

from tracerig.toolchains import libraries, tools
from tracerig.toolchains.cache import Cache
from tracerig.toolchains.inputs import (
    compiler_variables,
    contents,
    revision,
    sources,
    variables,
)
from tracerig.toolchains.job import Job, ask
from tracerig.toolchains.libraries import LibraryName
from tracerig.toolchains.recipe import Artifact, Recipe, Role

_SETTINGS = "GOAMD64|GOARM64|GOEXPERIMENT|GOFIPS140|CGO_CFLAGS"
_REPLACED = re.compile(r'=>\s*"?(\.{0,2}/[^\s"]*|\.\.)')


class GoRecipe(Recipe, frozen=True, kw_only=True, tag="go"):
    role: Role = "workload"
    package: str = "."
    strip: bool = True
    # Naming any turns cgo on.
    libraries: tuple[LibraryName, ...] = ()

    def make(self, cache: Cache) -> Artifact:
        go = tools.find("go", cache)
        settings = {"CGO_ENABLED": "0", "GOFLAGS": "-buildvcs=false -trimpath", "GOWORK": "off"}
        versions = [f"go {go.version}"]
        compiler_version = None
        if self.libraries:
            compiler = tools.find("cc", cache)
            compiler_version = compiler.version
            linked = [libraries.find(name, compiler, cache) for name in self.libraries]
            versions += [f"{each.name} {each.version}" for each in linked]
            settings |= {
                "CGO_ENABLED": "1",
                "CC": _quoted([str(compiler.path)]),
                "CGO_CPPFLAGS": _quoted(flag for each in linked for flag in each.compile_flags),
                "CGO_LDFLAGS": _quoted(flag for each in linked for flag in each.link_flags),
            }
        flags = ["-ldflags=-s -w"] if self.strip else []

        def compile_package(job: Job) -> None:
            processor = ask([go.path, "env", "GOHOSTARCH"], env=go.environment())
            target = {"GOOS": "linux", "GOARCH": processor, "GOCACHE": str(cache.root / "go")}
            job.run(
                [go.path, "build", *flags, "-o", job.folder / self.name, self.package],
                env=go.environment() | settings | target,
                cwd=self.folder,
            )

        read = contents(self.folder, sources(self.folder))
        inputs = [read, self.package, flags, settings, versions, compiler_version]
        inputs += [*variables(_SETTINGS, _written_settings() | os.environ), *_replacements(self.folder)]
        inputs += compiler_variables() if self.libraries else []
        folder = cache.entry(self.name, inputs, compile_package, title=self.name)
        return self.artifact(folder / self.name, ", ".join(versions))


def _written_settings() -> dict[str, str]:
    """What `go env -w` has kept."""
    usual = Path(os.environ.get("XDG_CONFIG_HOME") or os.path.expanduser("~/.config"), "go", "env")
    lines = _text(Path(os.environ.get("GOENV") or usual)).splitlines()
    return dict(line.split("=", 1) for line in lines if "=" in line)


def _replacements(folder: Path) -> list[str]:
    """The revisions of the local modules that go.mod puts in the place of others."""
    modules = (folder / name for name in _REPLACED.findall(_text(folder / "go.mod")))
    return [revision(module) for module in modules if module.is_dir()]


def _text(file: Path) -> str:
    """Go itself complains of a file that it needs and cannot read."""
    try:
        return os.fsdecode(file.read_bytes())
    except OSError:
        return ""


def _quoted(words: Iterable[str]) -> str:
    """Go splits these variables at spaces outside quotes, and knows no escapes."""
    return " ".join(f"'{word}'" if '"' in word else f'"{word}"' for word in words)
