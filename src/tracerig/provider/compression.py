"""HTTP content encodings."""

import gzip
import re
import zlib
from collections.abc import Callable
from functools import partial

import brotli  # type: ignore[import-untyped]
import zstandard

from tracerig.model.script import Encoding


class Compressor:
    """Flushes after each piece, so that a client can read an event as soon as it is sent."""

    _take: Callable[[bytes], bytes]
    _flush: Callable[[], bytes]
    _finish: Callable[[], bytes]

    def __init__(self, encoding: Encoding) -> None:
        if encoding == "br":
            br = brotli.Compressor(quality=4)
            self._take, self._flush, self._finish = br.process, br.flush, br.finish
        elif encoding == "zstd":
            zstd = zstandard.ZstdCompressor().compressobj()
            self._take, self._finish = zstd.compress, zstd.flush
            self._flush = partial(zstd.flush, zstandard.COMPRESSOBJ_FLUSH_BLOCK)
        else:
            flate = zlib.compressobj(wbits=zlib.MAX_WBITS + (16 if encoding == "gzip" else 0))
            self._take, self._finish = flate.compress, flate.flush
            self._flush = partial(flate.flush, zlib.Z_SYNC_FLUSH)

    def compress(self, data: bytes, *, last: bool) -> bytes:
        return self._take(data) + (self._finish() if last else self._flush())


def accepts(header: str, encoding: Encoding) -> bool:
    """Whether an Accept-Encoding header allows an encoding."""
    allowed = {}
    for entry in header.lower().split(","):
        name, _, weight = entry.replace(" ", "").partition(";")
        allowed[name] = not re.fullmatch(r"q=0(\.0*)?", weight)
    return allowed.get(encoding, allowed.get("*", False))


def decompress(body: bytes, header: str) -> bytes:
    """Undo a Content-Encoding header. Raises ValueError."""
    for name in reversed(header.lower().replace(",", " ").split()):
        if name not in _DECOMPRESSORS:
            raise ValueError(f"The content encoding must be one of {', '.join(_DECOMPRESSORS)}.")
        try:
            body = _DECOMPRESSORS[name](body)
        except (OSError, EOFError, zlib.error, brotli.error, zstandard.ZstdError) as error:
            raise ValueError(f"The body is not valid {name}.") from error
    return body


def _inflate(body: bytes) -> bytes:
    try:
        return zlib.decompress(body)
    except zlib.error:
        return zlib.decompress(body, -zlib.MAX_WBITS)  # some clients leave out the zlib wrapper


def _unzstd(body: bytes) -> bytes:
    return zstandard.ZstdDecompressor().decompressobj(read_across_frames=True).decompress(body)


_DECOMPRESSORS: dict[str, Callable[[bytes], bytes]] = {
    "gzip": gzip.decompress,
    "deflate": _inflate,
    "br": brotli.decompress,
    "zstd": _unzstd,
    "identity": bytes,
}
