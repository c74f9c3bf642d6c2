"""rustls's messages as they lie in a stopped process. Each reader gives None for anything else.

Both `MessageEncrypter::encrypt` and `MessageDecrypter::decrypt` take (result, cipher, message, sequence).
"""

import struct
from collections.abc import Callable, Sequence
from enum import IntEnum
from typing import NamedTuple

Read = Callable[[int, int], bytes]

# A vtable is: drop, size, alignment, methods.
VTABLE_SIZE, VTABLE_METHOD = 8, 24
LARGEST_CIPHER = 4096

_LARGEST_PLAINTEXT = 1 << 14
_LARGEST_CIPHERTEXT = _LARGEST_PLAINTEXT + 2048
_SMALLEST_TAG = 8
_MOST_CHUNKS = 1 << 16
_VERSIONS = (4, 5)  # the tags of ProtocolVersion::TLSv1_2 and TLSv1_3
_RESULT_WORDS = 5


class Content(IntEnum):
    """The tags of rustls's ContentType that are ever encrypted."""

    ALERT = 1
    HANDSHAKE = 2
    APPLICATION_DATA = 3


class Record(NamedTuple):
    content: Content
    data: bytes


class Result(NamedTuple):
    # The first byte of a Result tells Ok from each Err. Its value differs from build to build.
    variant: int
    record: Record
    # Offsets in the Result, which hold for every Ok of that function.
    slice_at: int
    content_at: int


def outbound_record(read: Read, message: int) -> Record | None:
    """An OutboundPlainMessage: one slice, or a span of several, and then its type."""
    chunks, *fields, trailer = read_words(read, message, 5)
    content = _content(trailer)
    if content is None:
        return None
    data = _gather(read, chunks, *fields) if chunks else _slice(read, *fields[:2])
    return None if data is None else Record(content, data)


def ciphertext(read: Read, message: int) -> range | None:
    """The buffer of an InboundOpaqueMessage, which is about to be decrypted in place."""
    start, length, trailer = read_words(read, message, 3)
    if _content(trailer) is None or not _SMALLEST_TAG < length <= _LARGEST_CIPHERTEXT:
        return None
    return range(start, start + length)


def inbound_result(read: Read, result: int, buffer: range) -> Result | None:
    """A Result that holds an InboundPlainMessage: a slice of that buffer, and then its type."""
    words = read_words(read, result, _RESULT_WORDS)
    for index in range(1, _RESULT_WORDS - 2):
        start, length, trailer = words[index : index + 3]
        content, within = _content_and_offset(trailer)
        if content is not None and start in buffer and start + length + _SMALLEST_TAG <= buffer.stop:
            if (data := _slice(read, start, length)) is None:
                return None
            return Result(words[0] & 0xFF, Record(content, data), 8 * index, 8 * (index + 2) + within)
    return None


def is_pointer(value: int) -> bool:
    return 1 << 16 <= value < 1 << 56


def read_words(read: Read, address: int, count: int) -> Sequence[int]:
    """Zeros stand for what cannot be read."""
    memory = read(address, 8 * count) if is_pointer(address) else b""
    return struct.unpack(f"<{count}Q", memory.ljust(8 * count, b"\0"))


def _content(trailer: int) -> Content | None:
    return _content_and_offset(trailer)[0]


def _content_and_offset(trailer: int) -> tuple[Content | None, int]:
    """A message ends in a 4-byte version and a 2-byte type, each led by its tag. The compiler orders them."""
    for version_shift, content_shift in ((0, 32), (16, 0)):
        version, content = trailer >> version_shift & 0xFFFF, trailer >> content_shift & 0xFF
        if version in _VERSIONS and Content.ALERT <= content <= Content.APPLICATION_DATA:
            return Content(content), content_shift // 8
    return None, 0


def _slice(read: Read, start: int, length: int) -> bytes | None:
    if length == 0:
        return b""
    data = read(start, length) if length <= _LARGEST_PLAINTEXT and is_pointer(start) else b""
    return data if len(data) == length else None


def _gather(read: Read, chunks: int, count: int, start: int, end: int) -> bytes | None:
    """The bytes from `start` to `end` of some slices laid end to end."""
    if count > _MOST_CHUNKS or not 0 <= end - start <= _LARGEST_PLAINTEXT:
        return None
    slices = read_words(read, chunks, 2 * count)
    data = bytearray()
    position = 0
    for address, length in zip(slices[::2], slices[1::2], strict=True):
        first, last = max(start - position, 0), min(end - position, length)
        if first < last:
            data += _slice(read, address + first, last - first) or b""
        position += length
    return bytes(data) if len(data) == end - start else None
