"""A main package of the Go module in the recipe's folder."""

from collections.abc import Iterable

from tracerig.toolchains import libraries, tools
from tracerig.toolchains.cache import Cache, contents, sources
from tracerig.toolchains.job import Job
from tracerig.toolchains.libraries import LibraryName
from tracerig.toolchains.recipe import Artifact, Recipe, Role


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
            target = {"GOOS": "linux", "GOARCH": "amd64", "GOCACHE": str(cache.root / "go")}
            job.run(
                [go.path, "build", *flags, "-o", job.folder / self.name, self.package],
                env=go.environment() | settings | target,
                cwd=self.folder,
            )

        read = contents(self.folder, sources(self.folder))
        inputs = [read, self.package, flags, settings, versions, compiler_version]
        folder = cache.entry(self.name, inputs, compile_package, title=self.name)
        return self.artifact(folder / self.name, ", ".join(versions))


def _quoted(words: Iterable[str]) -> str:
    """Go splits these variables at spaces outside quotes, and knows no escapes."""
    return " ".join(f"'{word}'" if '"' in word else f'"{word}"' for word in words)
