"""Shell scripts, #! lines, package.json and pyenv's files lead to an ELF file, or to an InputError."""

from collections.abc import Iterator
from contextlib import suppress

from fuzz.inputs import MARK, parts, scratch
from tracerig.errors import InputError
from tracerig.recorder.probes.launchers import follow

_SCRIPTS = (
    b'#!/bin/sh\nexport D="$(dirname "$(readlink -f "$0")")" # here\nexec -a x env -u A B=1 "$D/tool" "$@"\n',
    b'#!/bin/sh\nexec "${0%/*}/../node_modules/a-linux-x64/tool"\n',
    b"#!/usr/bin/env -S sh -e\n",
)
_MANIFESTS = (
    b'{"name": "@a/tool", "bin": "shims/tool", "optionalDependencies": {"a-linux-x64": "1"}}',
    b'{"bin": {"other": "shims/tool"}, "optionalDependencies": {"a-linux-x64": "1", "a-darwin": "1"}}',
)


def seeds() -> Iterator[bytes]:
    return (MARK.join([script, manifest, b"3.11:3.12\n"]) for script in _SCRIPTS for manifest in _MANIFESTS)


def run(data: bytes) -> None:
    folder = scratch() / "package"
    native = folder / "node_modules/a-linux-x64/tool"
    if not native.exists():
        for inner in (native.parent, folder / "shims", folder / "versions", folder / "bin"):
            inner.mkdir(parents=True)
        native.write_bytes(b"\x7fELF")
        native.chmod(0o755)
        (folder / "bin/tool").symlink_to("../shims/tool")
    for name, content in zip(("shims/tool", "package.json", "version"), parts(data, 3), strict=True):
        (folder / name).write_bytes(content)
    for command in ("shims/tool", "bin/tool"):
        # The command line reports an OSError, such as a name that is too long, as it does an InputError.
        with suppress(InputError, OSError):
            follow(str(folder / command))
