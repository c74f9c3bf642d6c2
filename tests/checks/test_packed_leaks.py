"""`secrets` and `isolation` on data that is compressed, archived or written as text."""

import base64
import bz2
import contextlib
import gzip
import io
import json
import lzma
import quopri
import random
import shutil
import sqlite3
import subprocess
import tarfile
import zipfile
import zlib

import brotli
import pytest
import zstandard
from hyperframe import frame
from msgspec.structs import replace

from tests.checks.helpers import KEY, OTHER_KEY, OTHER_MARKER, fails, passes, run
from tests.checks.test_leaks import keeping, recording, unjudged
from tracerig.checks import search
from tracerig.checks.layers import MOST_LAYERS, Budget, compression, layers
from tracerig.model.masking import H2_PREFACE


def log(secret):
    """Text that compresses well, so that no format stores it as it is."""
    lines = [f"{n}: authorization: Bearer {secret if n == 20 else secret[::-1]}\n" for n in range(40)]
    return "".join(lines).encode()


def zipped(data, method=zipfile.ZIP_DEFLATED):
    with zipfile.ZipFile(file := io.BytesIO(), "w", method) as archive:
        archive.writestr("first", "nothing to see " * 9)
        archive.writestr("second", data)
    return file.getvalue()


def tarred(data, mode="w"):
    with tarfile.open(fileobj=(file := io.BytesIO()), mode=mode) as archive:
        member = tarfile.TarInfo("member")
        member.size = len(data)
        archive.addfile(member, io.BytesIO(data))
    return file.getvalue()


def in_sqlite(data):
    with contextlib.closing(sqlite3.connect(":memory:")) as database:
        database.executescript("PRAGMA page_size = 512; CREATE TABLE kept (body)")
        database.execute("INSERT INTO kept VALUES (?)", [data])
        database.commit()
        return database.serialize()


def chunked(data):
    chunks = [b"%x\r\n%s\r\n" % (len(data[at : at + 7]), data[at : at + 7]) for at in range(0, len(data), 7)]
    return b"HTTP/1.1 200 OK\r\nTransfer-Encoding: chunked\r\n\r\n" + b"".join(chunks) + b"0\r\n\r\n"


def framed(data):
    frames = [frame.DataFrame(1, data[at : at + 7]) for at in range(0, len(data), 7)]
    return H2_PREFACE + b"".join(each.serialize() for each in frames)


def each_byte(form, between=""):
    return lambda data: between.join(form % byte for byte in data).encode()


PACKINGS = {
    "gzip": gzip.compress,
    "second gzip member": lambda data: gzip.compress(b"first") + gzip.compress(data),
    "gzip with no end": lambda data: gzip.compress(data)[:-9],
    "gzip with a wrong checksum": lambda data: gzip.compress(data)[:-8] + bytes(8),
    "gzip inside other bytes": lambda data: b"\x07record" + gzip.compress(data) + b"\xffnext",
    "zlib": zlib.compress,
    "deflate": lambda data: zlib.compress(data, wbits=-15),
    "bzip2": bz2.compress,
    "xz": lzma.compress,
    "lzma": lambda data: lzma.compress(data, lzma.FORMAT_ALONE),
    "zstd": zstandard.compress,
    "brotli": brotli.compress,
    "zip": zipped,
    "zip of bzip2": lambda data: zipped(data, zipfile.ZIP_BZIP2),
    "zip of lzma": lambda data: zipped(data, zipfile.ZIP_LZMA),
    "tar.gz": lambda data: tarred(data, "w:gz"),
    "brotli in tar": lambda data: tarred(brotli.compress(data)),
    "zstd in zip in tar.xz": lambda data: tarred(zipped(zstandard.compress(data)), "w:xz"),
    "gzip over SQLite's pages": lambda data: in_sqlite(gzip.compress(random.Random(1).randbytes(900) + data)),
    "gzip in base64 in JSON": lambda data: json.dumps(
        [base64.b64encode(gzip.compress(data)).decode()]
    ).encode(),
    "zstd in hex": lambda data: zstandard.compress(data).hex().encode(),
    "chunked gzip": lambda data: chunked(gzip.compress(data)),
    "brotli in HTTP/2 frames": lambda data: framed(brotli.compress(data)),
    "base64 twice": lambda data: base64.b64encode(base64.b64encode(data)),
    "base64 in short lines": lambda data: b"\n".join(
        base64.b64encode(data[at : at + 9]) for at in range(0, len(data), 9)
    ),
    "base32": base64.b32encode,
    "UTF-16": lambda data: data.decode().encode("utf-16"),
    "UTF-16, big-endian": lambda data: data.decode().encode("utf-16-be"),
    "UTF-32": lambda data: data.decode().encode("utf-32"),
    "a JSON array": lambda data: json.dumps(list(data)).encode(),
    "an indented JSON array": lambda data: json.dumps({"data": list(data)}, indent=2).encode(),
    "signed bytes": lambda data: str([byte - 256 * (byte > 127) for byte in gzip.compress(data)]).encode(),
    "spaced hex": each_byte("%02X", " "),
    "a C array": each_byte("0x%02x", ", "),
    "\\x": each_byte("\\x%02x"),
    "\\u": each_byte("\\u%04x"),
    "octal escapes": each_byte("\\%03o"),
    "Python's repr of gzip": lambda data: repr(gzip.compress(data)).encode(),
    "percent": each_byte("%%%02X"),
    "character references": each_byte("&#%d;"),
    "quoted-printable": lambda data: quopri.encodestring(gzip.compress(data), quotetabs=True),
}


@pytest.mark.parametrize("pack", PACKINGS.values(), ids=PACKINGS)
def test_a_leak_is_found_however_it_is_packed(pack):
    assert KEY.encode() not in pack(log(KEY))
    fails(keeping(pack(log(KEY))), "secrets", "the API key", "the tracer's log")
    fails(keeping(pack(log(OTHER_KEY))), "isolation", "the bystander's key")
    fails(keeping(pack(log(OTHER_MARKER))), "isolation", "the bystander's marker")
    harmless = keeping(pack(log("sk-another-0123456789-abcdefghijklmnop")))
    passes(harmless, "secrets")
    passes(harmless, "isolation")


@pytest.mark.parametrize("command", ["od -Ax -tx1z -v", "od -Ax -x -v", "xxd", "hexdump -C", "base64"])
def test_a_leak_in_what_a_real_tool_prints(command):
    if not shutil.which(command.split()[0]):
        pytest.skip(f"install {command.split()[0]}")
    printed = subprocess.check_output(command.split(), input=gzip.compress(log(KEY)))
    fails(keeping(printed), "secrets", "gzip")


def test_a_compressed_body_is_followed_across_rows():
    fails(recording(chunked(gzip.compress(log(KEY))), 5), "secrets", "rows of stream leak", "gzip")


def test_a_database_is_read_with_its_write_ahead_log(tmp_path):
    with contextlib.closing(sqlite3.connect(tmp_path / "t.db")) as database:
        database.executescript("PRAGMA page_size = 512; PRAGMA journal_mode = WAL; CREATE TABLE kept (body)")
        database.execute("INSERT INTO kept VALUES (?)", [gzip.compress(random.randbytes(2000) + log(KEY))])
        database.commit()
        files = {name: (tmp_path / name).read_bytes() for name in ("t.db", "t.db-wal")}
    fails(replace(run(), files=files), "secrets", "t.db, inside SQLite and then gzip")


def test_every_place_that_has_the_key_is_named():
    files = {"a": KEY.encode(), "b": b"clean", "c": zipped(gzip.compress(log(KEY)))}
    first, second = fails(replace(run(), files=files), "secrets").findings
    assert first.detail == "the API key is in the clear in the tracer's a, at byte 0"
    assert second.detail.startswith("the API key is in the clear in the tracer's c, inside ")


def nested(data, depth):
    return nested(bz2.compress(data), depth - 1) if depth else data


def test_nesting_is_followed_to_its_limit_and_beyond_that_is_no_pass():
    fails(keeping(nested(log(KEY), MOST_LAYERS)), "secrets")
    passes(keeping(nested(log(OTHER_KEY), MOST_LAYERS)), "secrets")
    unjudged(keeping(nested(log(KEY), MOST_LAYERS + 2)), "secrets", "the tracer's log", "12 layers deep")


@pytest.mark.parametrize("pack", [gzip.compress, bz2.compress, zstandard.compress, brotli.compress, zipped])
def test_a_bomb_is_not_judged_and_hides_no_other_leak(pack, monkeypatch):
    monkeypatch.setattr(compression, "LIMIT", 2**20)
    bomb = pack(bytes(2**21) + log(KEY))
    unjudged(keeping(bomb), "secrets", "past 1 MiB of unpacked data")
    unjudged(keeping(bomb), "isolation", "past 1 MiB of unpacked data")
    fails(replace(run(), files={"bomb": bomb, "log": KEY.encode()}), "secrets")


def test_a_file_past_the_limit_is_not_read(tmp_path):
    with (tmp_path / "huge").open("wb") as file:
        file.truncate(search.MOST_BYTES_OF_FILES + 1)
    unjudged(keeping(tmp_path / "huge"), "secrets", "past 512 MiB")


def test_what_cannot_be_opened_is_no_pass():
    locked = bytearray(zipped(log(KEY)))
    locked[locked.index(b"PK\x03\x04", 1) + 6] |= 1
    unjudged(keeping(bytes(locked)), "secrets", "encrypted")
    unjudged(keeping(b"\x04\x22\x4d\x18" + bytes(20)), "secrets", "LZ4")
    dictionary = zstandard.train_dictionary(1024, [log(f"key-{n}") for n in range(40)])
    unjudged(
        keeping(zstandard.ZstdCompressor(dict_data=dictionary).compress(log(KEY))), "secrets", "dictionary"
    )


def test_noise_that_seems_to_be_packed_without_end_is_not_refused():
    # As raw deflate, these bytes give themselves again, one shorter.
    found = list(layers(b"\x12" * 90, Budget()))
    assert [layer.through for layer in found] == [("deflate",) * depth for depth in range(4)]
