"""TLS libraries for C and cgo, headers included: the ones that pkg-config knows, or conda-forge's."""

import contextlib
import shlex
import tempfile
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
    # The folders of its headers in conda-forge's package.
    includes: tuple[str, ...] = ("include",)


_KNOWN = {
    "gnutls": _Known("gnutls/gnutls.h", "gnutls_check_version(NULL)", "3.6.3", ("-lgnutls",)),
    "nss": _Known(
        "ssl.h",
        "NSSSSL_GetVersion()",
        "3.53",
        ("-lssl3", "-lsmime3", "-lnss3", "-lnspr4"),
        ("include/nss", "include/nspr"),
    ),
    "openssl": _Known("openssl/ssl.h", "OpenSSL_version(OPENSSL_VERSION)", "3", ("-lssl", "-lcrypto")),
}


def find(name: LibraryName, compiler: Tool, cache: Cache) -> Library:
    known = _KNOWN[name]
    if not conda.forced(name):
        with contextlib.suppress(NoAnswer):
            own = _tried(name, _pkg_config("--cflags", name), _pkg_config("--libs", name), compiler, cache)
            if numbers(own.version) >= numbers(known.minimum):
                return own
    prefix = conda.prefix(name, cache)
    includes, lib = [f"-I{prefix / each}" for each in known.includes], str(prefix / "lib")
    try:
        return _tried(
            name, includes, [f"-L{lib}", "-Xlinker", "-rpath", "-Xlinker", lib, *known.links], compiler, cache
        )
    except NoAnswer as error:
        raise BuildError(
            f"{compiler.path} cannot build a program with the {name} in {prefix}: {error}.",
            f"Install pkg-config, and your distribution's development package for {name}.",
        ) from None


def _pkg_config(*question: str) -> list[str]:
    return shlex.split(ask(["pkg-config", *question]))


def _tried(name: str, flags: list[str], links: list[str], compiler: Tool, cache: Cache) -> Library:
    """Build and run a program that prints its version, which also shows that the library can be used."""
    known = _KNOWN[name]
    # As system headers, so that a warning in one does not stop a build.
    flags = [f"-isystem{flag[2:]}" if flag.startswith("-I") else flag for flag in flags]

    def learn() -> dict[str, str]:
        with tempfile.TemporaryDirectory() as scratch:
            source, program = Path(scratch, "version.c"), Path(scratch, "version")
            main = f"int main(void) {{ return puts({known.version}) < 0; }}"
            source.write_text(f"#include <stdio.h>\n#include <{known.header}>\n{main}\n")
            ask([compiler.path, *flags, source, "-o", program, *links])
            read = shlex.split(ask([compiler.path, *flags, "-M", source]))
            header = next(each for each in read if each.endswith(f"/{known.header}"))
            return {"path": header, "version": ".".join(map(str, numbers(ask([program]))))}

    fact = cache.fact(["library", name, flags, links, identity(compiler.path)], learn)
    return Library(name, fact["version"], tuple(flags), tuple(links))
