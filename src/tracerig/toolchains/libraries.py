"""TLS libraries for C and cgo, headers included. The compiler is asked, so pkg-config is not needed."""

import tempfile
from collections.abc import Iterator
from pathlib import Path
from typing import Literal, NamedTuple

from tracerig.errors import BuildError
from tracerig.toolchains import conda
from tracerig.toolchains.cache import Cache, identity
from tracerig.toolchains.job import NoAnswer, ask
from tracerig.toolchains.tools import Tool, numbers

LibraryName = Literal["gnutls", "nss", "openssl"]


class Library(NamedTuple):
    name: str
    version: str
    compile_flags: tuple[str, ...]
    link_flags: tuple[str, ...]


class _Known(NamedTuple):
    header: str
    # A C expression for the version of the library that is loaded.
    version: str
    minimum: str
    links: tuple[str, ...]
    # The folders under include/ that it needs, the header's first, as distributions name them.
    layouts: tuple[tuple[str, ...], ...] = (("",),)


_KNOWN = {
    "gnutls": _Known("gnutls/gnutls.h", "gnutls_check_version(NULL)", "3.6.3", ("-lgnutls",)),
    "nss": _Known(
        "ssl.h",
        "NSSSSL_GetVersion()",
        "3.53",
        ("-lssl3", "-lsmime3", "-lnss3", "-lnspr4"),
        (("nss", "nspr"), ("nss3", "nspr4")),
    ),
    "openssl": _Known("openssl/ssl.h", "OpenSSL_version(OPENSSL_VERSION)", "3", ("-lssl", "-lcrypto")),
}
_SYSTEM = Path("/usr")


def find(name: LibraryName, compiler: Tool, cache: Cache) -> Library:
    if not conda.forced(name):
        for library in _working(name, _SYSTEM, compiler, cache):
            if numbers(library.version) >= numbers(_KNOWN[name].minimum):
                return library
    prefix = conda.prefix(name, cache)
    for library in _working(name, prefix, compiler, cache):
        return library
    raise BuildError(
        f"{compiler.path} cannot build a program with the {name} in {prefix}.",
        f"Install your distribution's development package for {name}.",
    )


def _working(name: str, prefix: Path, compiler: Tool, cache: Cache) -> Iterator[Library]:
    known = _KNOWN[name]
    lib = str(prefix / "lib")
    search = () if prefix == _SYSTEM else (f"-L{lib}", "-Xlinker", "-rpath", "-Xlinker", lib)
    for layout in known.layouts:
        folders = [prefix / "include" / folder for folder in layout]
        header = folders[0] / known.header
        if header.is_file():
            # Naming /usr/include itself would change the order in which the compiler searches.
            flags = tuple(f"-isystem{folder}" for folder in folders if folder != _SYSTEM / "include")
            library = Library(name, "", flags, (*search, *known.links))
            try:
                yield library._replace(version=_version(library, header, compiler, cache))
            except NoAnswer:
                continue


def _version(library: Library, header: Path, compiler: Tool, cache: Cache) -> str:
    """Build and run a program that prints it, which also shows that the library can be used."""
    known = _KNOWN[library.name]

    def learn() -> dict[str, str]:
        with tempfile.TemporaryDirectory() as scratch:
            source, program = Path(scratch, "version.c"), Path(scratch, "version")
            main = f"int main(void) {{ return puts({known.version}) < 0; }}"
            source.write_text(f"#include <stdio.h>\n#include <{known.header}>\n{main}\n")
            ask([compiler.path, *library.compile_flags, source, "-o", program, *library.link_flags])
            return {"path": str(header), "version": ".".join(map(str, numbers(ask([program]))))}

    return cache.fact(["library", library, identity(compiler.path)], learn)["version"]
