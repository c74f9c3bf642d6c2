"""ld.so.conf, pyvenv.cfg and a program's needed libraries give a list, or UnreadableBinary."""

import os
from collections.abc import Iterator
from contextlib import suppress
from unittest import mock

from fuzz.binaries import MOVABLE, compiled
from fuzz.inputs import MARK, parts, scratch
from tracerig.recorder.probes import UnreadableBinary, loader


def seeds() -> Iterator[bytes]:
    config = b"# comment\ninclude conf.d/*.conf ld.so.conf\nfolder\n"
    for tags in ("--enable-new-dtags", "--disable-new-dtags"):
        program = compiled("int f;", *MOVABLE, f"-Wl,{tags},-rpath,$ORIGIN/../lib:other", "-lm")
        yield MARK.join([config, b"home = folder/bin\n", program.read_bytes()])


def run(data: bytes) -> None:
    folder = scratch()
    (folder / "bin").mkdir(exist_ok=True)
    config, _, program = files = [folder / name for name in ("ld.so.conf", "pyvenv.cfg", "bin/python3")]
    contents = parts(data, len(files))
    # An absolute pattern would have the fuzzer read the machine's own files.
    if any(word.startswith("/") or ".." in word for word in os.fsdecode(contents[0]).split()):
        return
    for file, content in zip(files, contents, strict=True):
        file.write_bytes(content)
    with mock.patch.object(loader, "_CONFIG", config), suppress(UnreadableBinary):
        loader.libraries(program)
