"""Masks values inside HPACK header blocks (RFC 7541), in place.

A masked value keeps its coded length, so no frame changes size, and its decoded length, so the dynamic
table evicts what it did before. The `hpack` package cannot say where in a block a field lies, which is
why the block is walked here.
"""

from collections import deque
from collections.abc import Sequence

from hpack import HPACKDecodingError
from hpack.huffman import HuffmanEncoder
from hpack.huffman_constants import REQUEST_CODES, REQUEST_CODES_LENGTH
from hpack.huffman_table import decode_huffman
from hpack.table import HeaderTable

from tracerig.recorder.masking.known import FILL
from tracerig.recorder.masking.rules import Secrets, Span, blank

_STATIC_NAMES = [name for name, _ in HeaderTable.STATIC_TABLE]
_HUFFMAN = HuffmanEncoder(REQUEST_CODES, REQUEST_CODES_LENGTH)
# Symbols whose codes are 5, 8, 15, 19, 26 and 28 bits long. No step is as long as a byte.
_FILLERS = b"0*<\\\xc0\xf9"
_LONGEST_ENCODING = 64

_INDEXED, _INCREMENTAL, _SIZE_UPDATE, _HUFFMAN_CODED = 0x80, 0x40, 0x20, 0x80


class HeaderBlocks:
    """The header blocks of one direction, in order."""

    def __init__(self, secrets: Secrets) -> None:
        self._secrets = secrets
        # Newest first. An index counts back from the newest entry, so eviction need not be followed,
        # and a table that was picked up midway is right as far as it goes.
        # Each entry is a name, and its value if that is a content encoding.
        self._table: deque[tuple[bytes | None, bytes]] = deque(maxlen=4096)
        # That of the last block.
        self.content_encoding = b""

    def mask(self, block: bytearray) -> bool:
        """False if the block is cut or malformed. What could not be read is then overwritten."""
        at, self.content_encoding = 0, b""
        while at < len(block):
            try:
                at = self._mask_field(block, at)
            except (IndexError, HPACKDecodingError):
                block[at:] = FILL * (len(block) - at)
                return False
        return True

    def _mask_field(self, block: bytearray, at: int) -> int:
        first = block[at]
        if first & _INDEXED:
            index, at = _integer(block, at, 7)
            self._add_encoding(self._entry(index)[1])
            return at
        if first & (_INCREMENTAL | _SIZE_UPDATE) == _SIZE_UPDATE:
            return _integer(block, at, 5)[1]
        index, at = _integer(block, at, 6 if first & _INCREMENTAL else 4)
        name: bytes | None
        if index:
            name = self._entry(index)[0]
        else:
            name, _, at = _string(block, at)
        value, start, end = _string(block, at)
        encoding = b"," + value[:_LONGEST_ENCODING] if name == b"content-encoding" else b""
        self._add_encoding(encoding)
        if first & _INCREMENTAL:
            self._table.appendleft((name, encoding))
        if spans := self._secrets.in_header(name, value):
            coded = block[at] & _HUFFMAN_CODED
            block[start:end] = _blank_coded(value, spans, end - start) if coded else blank(value, spans)
        return end

    def _add_encoding(self, encoding: bytes) -> None:
        if encoding:
            self.content_encoding = (self.content_encoding + encoding)[:_LONGEST_ENCODING]

    def _entry(self, index: int) -> tuple[bytes | None, bytes]:
        if index <= len(_STATIC_NAMES):
            return _STATIC_NAMES[index - 1], b""
        age = index - len(_STATIC_NAMES) - 1
        return self._table[age] if age < len(self._table) else (None, b"")


def _blank_coded(value: bytes, spans: Sequence[Span], size: int) -> bytes:
    """Fill the spans with symbols chosen so that the Huffman code takes `size` bytes again."""
    places = sorted({place for start, end in spans for place in range(start, end)})
    text = bytearray(blank(value, spans))
    for place in places:
        text[place] = _FILLERS[0]
    # Up to seven bits are padding, so any total in the last byte will do.
    missing = size * 8 - 7 - sum(REQUEST_CODES_LENGTH[symbol] for symbol in text)
    for filler in _FILLERS[1:]:
        for place in places:
            if missing <= 0:
                break
            missing -= REQUEST_CODES_LENGTH[filler] - REQUEST_CODES_LENGTH[text[place]]
            text[place] = filler
    coded = _HUFFMAN.encode(bytes(text))
    # Only line breaks, which no value may hold, have longer codes than the last filler.
    return coded if len(coded) == size else FILL * size


def _integer(block: bytearray, at: int, bits: int) -> tuple[int, int]:
    limit = (1 << bits) - 1
    value = block[at] & limit
    if value < limit:
        return value, at + 1
    for count, byte in enumerate(block[at + 1 : at + 6]):
        value += (byte & 0x7F) << (7 * count)
        if byte < 0x80:
            return value, at + count + 2
    raise IndexError


def _string(block: bytearray, at: int) -> tuple[bytes, int, int]:
    """A string's text, and where its coded bytes start and end."""
    length, start = _integer(block, at, 7)
    coded = bytes(block[start : start + length])
    if len(coded) < length:
        raise IndexError
    return decode_huffman(coded) if block[at] & _HUFFMAN_CODED else coded, start, start + length
