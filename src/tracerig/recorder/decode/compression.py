"""Content encodings, undone as the bytes come and in pieces of a bounded size."""

import zlib
from collections.abc import Callable, Iterator
from typing import Protocol

from tracerig.recorder.decode import limits
from tracerig.recorder.decode.limits import KIB, Unreadable, too_large

_PIECE = 256 * KIB
# zstandard takes no bound on its output. Four bytes can stand for 128 KiB, so this gives 8 MiB at most.
_ZSTD_INPUT = 256
_MOST_ENCODINGS = 3

_GZIP = 16 + zlib.MAX_WBITS
RAW_DEFLATE = -zlib.MAX_WBITS


class Codec(Protocol):
    @property
    def finished(self) -> bool: ...

    def inflate(self, data: bytes) -> Iterator[bytes]: ...


class Zlib:
    """gzip, zlib or raw deflate. One stream may follow another, as gzip's members do."""

    def __init__(self, window_bits: int) -> None:
        self._window_bits = window_bits
        self._stream = zlib.decompressobj(window_bits)

    @property
    def finished(self) -> bool:
        return self._stream.eof

    def inflate(self, data: bytes) -> Iterator[bytes]:
        more = False
        while data or more:
            if self._stream.eof:
                self._stream = zlib.decompressobj(self._window_bits)
            try:
                piece = self._stream.decompress(data, _PIECE)
            except zlib.error as error:
                raise Unreadable(f"the compressed data is corrupt: {error}") from error
            yield piece
            data = self._stream.unused_data if self._stream.eof else self._stream.unconsumed_tail
            more = len(piece) == _PIECE and not self._stream.eof


class _Deflate:
    """HTTP's `deflate` means the zlib format, but some peers leave its wrapper out."""

    def __init__(self) -> None:
        self._start = b""
        self._codec: Zlib | None = None

    @property
    def finished(self) -> bool:
        return self._codec is not None and self._codec.finished

    def inflate(self, data: bytes) -> Iterator[bytes]:
        if self._codec is None:
            data = self._start + data
            if len(data) < 2:
                self._start = data
                return
            wrapped = data[0] & 0x0F == zlib.DEFLATED and int.from_bytes(data[:2]) % 31 == 0
            self._codec = Zlib(zlib.MAX_WBITS if wrapped else RAW_DEFLATE)
        yield from self._codec.inflate(data)


class _Brotli:
    def __init__(self) -> None:
        import brotli  # type: ignore[import-untyped]

        self._stream = brotli.Decompressor()
        self._error: type[Exception] = brotli.error

    @property
    def finished(self) -> bool:
        return bool(self._stream.is_finished())

    def inflate(self, data: bytes) -> Iterator[bytes]:
        try:
            while piece := self._stream.process(data, output_buffer_limit=_PIECE):
                yield piece
                data = b""
        except self._error as error:
            raise Unreadable(f"the compressed data is corrupt: {error}") from error


class _Zstd:
    def __init__(self) -> None:
        import zstandard

        self._new_stream = zstandard.ZstdDecompressor().decompressobj
        self._stream = self._new_stream()
        self._error = zstandard.ZstdError

    @property
    def finished(self) -> bool:
        return self._stream.eof

    def inflate(self, data: bytes) -> Iterator[bytes]:
        for start in range(0, len(data), _ZSTD_INPUT):
            rest = data[start : start + _ZSTD_INPUT]
            while rest:
                if self._stream.eof:
                    self._stream = self._new_stream()
                try:
                    yield self._stream.decompress(rest)
                except self._error as error:
                    raise Unreadable(f"the compressed data is corrupt: {error}") from error
                rest = self._stream.unused_data


_CODECS: dict[str, Callable[[], Codec]] = {
    "gzip": lambda: Zlib(_GZIP),
    "x-gzip": lambda: Zlib(_GZIP),
    "deflate": _Deflate,
    "br": _Brotli,
    "zstd": _Zstd,
}


class Inflater:
    """Undoes a list of encodings, the last one first. Raises Unreadable."""

    def __init__(self, encodings: list[str]) -> None:
        if len(encodings) > _MOST_ENCODINGS or not all(name in _CODECS for name in encodings):
            raise Unreadable(f"the encoding '{', '.join(encodings)[:80]}' is not supported")
        self._codecs = [_CODECS[name]() for name in reversed(encodings)]
        self._produced = [0] * len(encodings)

    @property
    def finished(self) -> bool:
        return all(codec.finished for codec in self._codecs)

    def inflate(self, data: bytes, stage: int = 0) -> Iterator[bytes]:
        if stage == len(self._codecs):
            yield data
            return
        for piece in self._codecs[stage].inflate(data):
            self._produced[stage] += len(piece)
            if self._produced[stage] > limits.DECOMPRESSED:
                raise Unreadable(too_large("the decompressed body", limits.DECOMPRESSED))
            if piece:
                yield from self.inflate(piece, stage + 1)
