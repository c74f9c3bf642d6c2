"""A C program, and the shared libraries that are built with it."""

import glob
import os
import re
from pathlib import Path

from msgspec import field

from tracerig.toolchains import libraries, tools
from tracerig.toolchains.cache import Cache
from tracerig.toolchains.inputs import (
    compiler_variables,
    contents,
    sources,
)
from tracerig.toolchains.job import Job
from tracerig.toolchains.libraries import LibraryName
from tracerig.toolchains.recipe import Artifact, Recipe, Role

# What the machine's libraries deprecate is no fault of the sources, and must not stop a case.
_WARNINGS = ("-Wall", "-Wextra", "-Werror", "-Wno-error=deprecated-declarations")
_FLAGS = ("-std=c11", "-O2", "-D_GNU_SOURCE", "-pthread", *_WARNINGS)
# A library that the program opens with dlopen must not be loaded at start-up as well.
_LINK_FLAGS = ("-Wl,--as-needed", "-Wl,-rpath,$ORIGIN", "-ldl")
# What may stand before a path in the same word.
_OPTION = re.compile(r"^(@|-(I|L|iquote|isystem|include))")
_INCLUDE = re.compile(rb'^[ \t]*#[ \t]*include[ \t]*["<]([^">\n]+)', re.M)


class CcRecipe(Recipe, frozen=True, kw_only=True, tag="cc"):
    role: Role = "workload"
    # Names or glob patterns.
    sources: tuple[str, ...]
    flags: tuple[str, ...] = ()
    libraries: tuple[LibraryName, ...] = ()
    # A library's file name, and its sources. It is put beside the program, which links to it.
    shared: dict[str, tuple[str, ...]] = field(default_factory=dict)

    def make(self, cache: Cache) -> Artifact:
        compiler = tools.find("cc", cache)
        linked = [libraries.find(name, compiler, cache) for name in self.libraries]
        flags = [*_FLAGS, *(flag for each in linked for flag in each.compile_flags), *self.flags]
        links = [*_LINK_FLAGS, *(flag for each in linked for flag in each.link_flags)]
        program = self._matching(self.sources)
        shared = {name: self._matching(patterns) for name, patterns in self.shared.items()}

        def compile_all(job: Job) -> None:
            def link(name: str, *arguments: str) -> str:
                output = str(job.folder / name)
                job.run([compiler.path, *flags, *arguments, "-o", output, *links], cwd=self.folder)
                return output

            own = [link(name, "-shared", "-fPIC", f"-Wl,-soname,{name}", *shared[name]) for name in shared]
            link(self.name, *program, *own)

        headers = [name for name in sources(self.folder) if name.endswith(".h")]
        compiled = [*program, *(name for each in shared.values() for name in each)]
        read = contents(self.folder, [*compiled, *headers, *_reached(self.folder, compiled, self.flags)])
        inputs = [read, program, shared, flags, links, linked, compiler.version, *compiler_variables()]
        folder = cache.entry(self.name, inputs, compile_all, title=self.name)
        version = ", ".join(f"{each.name} {each.version}" for each in linked) or compiler.version
        return self.artifact(folder / self.name, version)

    def _matching(self, patterns: tuple[str, ...]) -> list[str]:
        """A pattern that matches nothing stays as it is, to be reported as a missing file."""
        return [name for each in patterns for name in sorted(glob.glob(each, root_dir=self.folder)) or [each]]


def _reached(folder: Path, compiled: list[str], flags: tuple[str, ...]) -> set[str]:
    """The files that the flags name, and all that those and the sources include, however deeply.

    Asking the compiler would cost a process at every use. Ignoring #if only ever counts too much.
    """
    words = [_OPTION.sub("", word) for flag in flags for word in re.split("[,=]", flag)]
    searched = [word for word in words if word and os.path.isdir(folder / word)]
    archives = [f"{place}/lib{word[2:]}.a" for place in searched for word in words if word.startswith("-l")]
    found: dict[str, str] = {}
    left = [*compiled, *words, *archives]
    while left:
        name = left.pop()
        if not os.path.isfile(folder / name) or (real := os.path.realpath(folder / name)) in found:
            continue
        found[real] = os.path.normpath(name)
        for included in map(os.fsdecode, _INCLUDE.findall((folder / name).read_bytes())):
            left += [os.path.join(place, included) for place in (os.path.dirname(name), *searched)]
    return set(found.values())
