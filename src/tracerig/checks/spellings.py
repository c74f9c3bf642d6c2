"""The byte strings by which a piece of text gives itself away."""

import base64
import json
from collections.abc import Iterator

from hpack.huffman_constants import REQUEST_CODES, REQUEST_CODES_LENGTH

# Anything shorter turns up by chance.
_SHORTEST = 6


def spellings(text: str, *, huffman: bool = False) -> dict[bytes, str]:
    """Each spelling, with the words that name it. They hold wherever the text begins in a longer value."""
    raw = text.encode()
    found = {raw: "in the clear"}
    forms = {raw: "", json.dumps(text)[1:-1].encode(): ""}
    forms[json.dumps(text, ensure_ascii=False)[1:-1].encode()] = ""
    if not text.isascii():
        found |= {text.encode(coding): "in UTF-16" for coding in ("utf-16-le", "utf-16-be")}
    if huffman:
        forms |= dict.fromkeys(_huffman(raw), "Huffman-coded ")
    for form, coding in forms.items():
        for spelling, name in _encodings(form, "for HPACK" if coding else "in the clear"):
            if len(spelling) >= _SHORTEST:
                found.setdefault(spelling, coding + name)
    return found


def _encodings(data: bytes, plain: str) -> Iterator[tuple[bytes, str]]:
    yield data, plain
    # Without the zero byte at either end, these are the same in both byte orders.
    if data.isascii():
        yield data.decode().encode("utf-16-le")[:-1], "in UTF-16"
        yield data.decode().encode("utf-32-le")[:-3], "in UTF-32"
    yield data.hex().encode(), "in hex"
    yield data.hex().upper().encode(), "in hex"
    for lead in range(3):
        # Only the characters that owe nothing to the bytes on either side.
        inner = slice((lead * 8 + 5) // 6, (lead + len(data)) * 8 // 6)
        yield base64.b64encode(bytes(lead) + data)[inner], "in base64"
        yield base64.urlsafe_b64encode(bytes(lead) + data)[inner], "in base64"
    for lead in range(5 if data.isascii() else 0):
        coded = base64.b32encode(bytes(lead) + data)[(lead * 8 + 4) // 5 : (lead + len(data)) * 8 // 5]
        yield coded, "in base32"
        yield coded.lower(), "in base32"


def _huffman(data: bytes) -> Iterator[bytes]:
    """The whole bytes of the text's HPACK code, for each bit of a byte at which it may begin."""
    bits = "".join(format(REQUEST_CODES[byte], f"0{REQUEST_CODES_LENGTH[byte]}b") for byte in data)
    for skip in range(8):
        size = max(len(bits) - skip, 0) // 8
        yield int(bits[skip : skip + size * 8] or "0", 2).to_bytes(size)
