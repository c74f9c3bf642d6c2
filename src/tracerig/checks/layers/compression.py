"""Finding compressed streams anywhere in some bytes, and reading as much of each as can be read."""

import bz2
import lzma
import re
import struct
import zlib
from collections import defaultdict
from collections.abc import Callable, Iterator, Sequence
from itertools import accumulate
from typing import Any, NamedTuple

import brotli  # type: ignore[import-untyped]
import zstandard

LIMIT = 256 * 2**20
# zstd takes no limit on its output, and this much input gives at most 32 MiB.
_STEP = 1024
# Of a stream that only seems to begin, so that a file of nothing but signatures ends too.
_COST_OF_A_TRY = 256
_SHORTEST, _LONG = 6, 4096
_ERRORS = (zlib.error, OSError, EOFError, lzma.LZMAError, zstandard.ZstdError, brotli.error)
_ZIP_MEMBER = struct.Struct("<6xHH16xHH")
_ZIP_ENCRYPTED, _ZIP_DEFLATE, _ZIP_LZMA = 1, 8, 14
# Stored, bzip2, zstd and xz, which are found as they are anywhere else.
_ZIP_FOUND_ANYWAY = (0, 12, 93, 95)
_ZSTD, _LONGEST_ZSTD_HEAD = b"\x28\xb5\x2f\xfd", 18
_TAR_BLOCK, _TAR_MAGIC_AT = 512, 257
_NOT_READ = {b"\x04\x22\x4d\x18": "LZ4", b"\xff\x06\0\0sNaPpY": "Snappy", b"7z\xbc\xaf\x27\x1c": "7-Zip"}


class Unopened(Exception):
    """Something could hold a leak, and was not opened. The argument says why."""


class Budget:
    """How much more may be unpacked in one run."""

    def __init__(self) -> None:
        self.left = LIMIT
        # The first bytes of each long stream that broke off.
        self.broken: set[bytes] = set()

    def spend(self, size: int) -> None:
        self.left -= size
        if self.left < 0:
            raise Unopened(f"it takes the run past {LIMIT // 2**20} MiB of unpacked data")


class _Reader(NamedTuple):
    # From some input, and the most that it should give.
    feed: Callable[[bytes, int], bytes]
    ended: Callable[[], bool]


def _standard(decompressor: Any) -> _Reader:
    return _Reader(decompressor.decompress, lambda: decompressor.eof)


def _zstd() -> _Reader:
    stream = zstandard.ZstdDecompressor(max_window_size=2**31).decompressobj()
    return _Reader(lambda data, _: stream.decompress(data), lambda: stream.eof)


def _brotli() -> _Reader:
    stream = brotli.Decompressor()
    return _Reader(lambda data, most: stream.process(data, output_buffer_limit=most), stream.is_finished)


_READERS: dict[str, Callable[[], _Reader]] = {
    "gzip": lambda: _standard(zlib.decompressobj(zlib.MAX_WBITS + 16)),
    "zlib": lambda: _standard(zlib.decompressobj()),
    "deflate": lambda: _standard(zlib.decompressobj(-zlib.MAX_WBITS)),
    "bzip2": lambda: _standard(bz2.BZ2Decompressor()),
    "xz": lambda: _standard(lzma.LZMADecompressor()),
    "zstd": _zstd,
    "brotli": _brotli,
}
_SIGNATURES = [
    ("gzip", re.compile(rb"\x1f\x8b\x08")),
    ("zlib", re.compile(rb"\x78[\x01\x5e\x9c\xda]")),
    ("bzip2", re.compile(rb"BZh[1-9]1AY&SY")),
    ("xz", re.compile(rb"\xfd7zXZ\0")),
    ("zstd", re.compile(re.escape(_ZSTD))),
]
# These have no signature, or a weak one, so they are tried only where something begins.
UNMARKED = ("brotli", "deflate", "zlib")


def decompressed(
    whole: bytes, pieces: Sequence[bytes], budget: Budget, through: Sequence[str]
) -> Iterator[tuple[str, list[bytes]]]:
    """Each format that `whole`, which is `pieces` joined, has streams of, with their contents."""
    found: dict[str, list[bytes]] = defaultdict(list)
    unopened = None
    try:
        # None of them is ASCII for long, and most of what a tracer keeps is.
        if not whole.isascii() or b"\0" in whole or len(whole) < _STEP:
            _search(whole, pieces, budget, through, found)
    except Unopened as error:
        unopened = error
    yield from found.items()
    if unopened:
        raise unopened


def _search(
    whole: bytes,
    pieces: Sequence[bytes],
    budget: Budget,
    through: Sequence[str],
    found: dict[str, list[bytes]],
) -> None:
    view = memoryview(whole)

    def read(name: str, data: memoryview, kind: str = "") -> int:
        content, used = _read(_READERS[kind or name], data, budget)
        if not used and len(content) > _LONG:
            # Noise is stored as it is. A broken stream of it runs on into its neighbours, which then seem to
            # lie inside it, and so on without end.
            if name in through and bytes(data[:_COST_OF_A_TRY]) in budget.broken:
                content = b""
            budget.broken.add(bytes(data[:_COST_OF_A_TRY]))
        budget.spend(max(len(content), _COST_OF_A_TRY))
        if content:
            found[name].append(content)
        return used

    refusals = []
    for name, signature in _SIGNATURES:
        at = 0
        while begun := signature.search(whole, at):
            at = begun.start() + max(read(name, view[begun.start() :]), 1)
    for member in re.finditer(rb"PK\x03\x04.\0.{24}", whole, re.S):
        flags, method, name_size, extra_size = _ZIP_MEMBER.unpack(member[0])
        data = view[member.end() + name_size + extra_size :]
        if flags & _ZIP_ENCRYPTED or method not in (_ZIP_DEFLATE, _ZIP_LZMA, *_ZIP_FOUND_ANYWAY):
            refusals.append("it is a zip member that is encrypted, or packed in a rare way")
        elif method == _ZIP_DEFLATE:
            read("zip", data, "deflate")
        elif method == _ZIP_LZMA:
            # As a .lzma file has it: the five bytes of its properties, an unknown size, and the stream.
            read("zip", memoryview(b"".join([data[4:9], b"\xff" * 8, data[9:]])), "xz")
            budget.spend(len(data))
    ends = list(accumulate(map(len, pieces)))
    starts = [
        (end - len(piece), end) for piece, end in zip(pieces, ends, strict=True) if len(piece) >= _SHORTEST
    ]
    starts += [
        (each.start() - _TAR_MAGIC_AT + _TAR_BLOCK, len(whole)) for each in re.finditer(rb"ustar[\0 ]", whole)
    ]
    for start, end in starts:
        head = whole[start : start + _LONGEST_ZSTD_HEAD]
        if head.startswith(_ZSTD) and _needs_dictionary(head):
            refusals.append("it is zstd that needs a dictionary")
        refusals += [
            f"it is {name}, which tracerig does not open"
            for magic, name in _NOT_READ.items()
            if head.startswith(magic)
        ]
        for name in ("xz",) if head.startswith(b"\x5d\0\0") else UNMARKED:
            # With the usual window, zlib has a signature and has been read.
            if not (name == "zlib" and head.startswith(b"\x78")):
                content, _ = _read(_READERS[name], view[start:end], budget)
                if len(content) >= _SHORTEST:
                    budget.spend(len(content))
                    found[name].append(content)
    if refusals:
        raise Unopened(refusals[0])


def _needs_dictionary(head: bytes) -> bool:
    try:
        return zstandard.get_frame_parameters(head).dict_id != 0
    except zstandard.ZstdError:
        return False


def _read(begin: Callable[[], _Reader], data: memoryview, budget: Budget) -> tuple[bytes, int]:
    """What comes before the stream's end or its first damage, and how many bytes surely belong to it."""
    content, at, failed = _feed(begin(), data, len(data), budget)
    if failed:
        # The step that failed gave nothing, so it is taken again a byte at a time.
        return _feed(begin(), data[: at + _STEP], at, budget)[0], 0
    return content, at


def _feed(reader: _Reader, data: memoryview, slow_from: int, budget: Budget) -> tuple[bytes, int, bool]:
    """The content, the start of the step that ended the stream or failed, and whether it failed."""
    content, at = bytearray(), 0
    while at < len(data) and len(content) <= budget.left:
        step = _STEP if at < slow_from else 1
        try:
            content += reader.feed(bytes(data[at : at + step]), budget.left - len(content) + 1)
        except _ERRORS:
            return bytes(content), at, True
        if reader.ended():
            return bytes(content), at, False
        at += step
    return bytes(content), 0, False
