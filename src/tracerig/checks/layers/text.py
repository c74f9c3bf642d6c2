"""Undoing the ordinary ways of writing bytes as text.

A pattern that is tried at every byte is slow. So each way first finds long runs of its own alphabet, or its
one telling character, which `translate` and `find` do many times faster.
"""

import binascii
import re
import string
from collections.abc import Callable, Iterator
from itertools import pairwise

# Twelve bytes are the least that is looked for, and none of these writes them in fewer characters.
_SHORTEST_RUN = 24
# How much plain text on either side of an escape is taken along with it.
_MARGIN = 256


class _Alphabet:
    def __init__(self, characters: str) -> None:
        self._table = bytes(chr(byte) in characters for byte in range(256))

    def runs(self, data: bytes) -> Iterator[tuple[int, int]]:
        marked, end = data.translate(self._table) + b"\0", 0
        while (start := marked.find(b"\1" * _SHORTEST_RUN, end)) >= 0:
            yield start, (end := marked.find(b"\0", start))


_BASE64 = _Alphabet(string.ascii_letters + string.digits + "+/-_")
_LINES_OF_BASE64 = _Alphabet(string.ascii_letters + string.digits + "+/-_=\r\n")
_NUMBERS = _Alphabet(string.hexdigits + "xX ,:-\t\r\n")
_URL_SAFE = bytes.maketrans(b"-_", b"+/")
_HEX_DIGITS = string.hexdigits.encode()

_INDENT = re.compile(rb"\n[ \t]+")
_DECIMALS = re.compile(rb"(?<![\w-])(?:-?\d{1,3}[\s,]+){11,}+(?:-?\d{1,3})?")
_DECIMAL = re.compile(rb"-?\d+")
_HEX_GROUP = re.compile(rb"[0-9a-fA-F]+")
# An offset, and then bytes in groups. A column of characters may follow.
_DUMP_LINE = re.compile(
    rb"(?<![0-9a-f])([0-9a-f]{4,16})(?::[ \t]*| - |[ \t]+)"
    rb"((?:(?:[0-9a-f]{2}){1,4}(?![0-9a-f])[ -]{0,2}){1,64})",
    re.I,
)
_DUMP_WIDTHS, _USUAL_WIDTH = (8, 16, 24, 32), 16
_CONTROLS = dict(zip(b"abtnvfr", b"\a\b\t\n\v\f\r", strict=True))


def _backslashed(escape: re.Match[bytes]) -> bytes:
    if digits := escape[1] or escape[2] or escape[3]:
        return bytes([int(digits, 16)])
    return bytes([int(escape[4], 8) & 0xFF if escape[4] else _CONTROLS.get(escape[5][0], escape[5][0])])


def _in_hex(escape: re.Match[bytes]) -> bytes:
    return binascii.a2b_hex(escape[1] or b"")


def _entity(escape: re.Match[bytes]) -> bytes:
    return bytes([(int(escape[1], 16) if escape[1] else int(escape[2])) & 0xFF])


# For each: its name, what shows that it is in use, any one escape, and that escape's byte.
_ESCAPES: list[tuple[str, re.Pattern[bytes], re.Pattern[bytes], Callable[[re.Match[bytes]], bytes]]] = [
    (name, re.compile(sign, re.I), re.compile(escape or sign, re.I), byte)
    for name, sign, escape, byte in [
        (
            "backslash escapes",
            rb"\\(?:x[0-9a-f]{2}|u00|u\{|[0-3][0-7]{2}|/)",
            rb"\\(?:x([0-9a-f]{2})|u00([0-9a-f]{2})|u\{([0-9a-f]{1,2})\}|([0-7]{1,3})|([abtnvfr\\/'\"]))",
            _backslashed,
        ),
        ("percent-encoding", rb"%([0-9a-f]{2})", b"", _in_hex),
        ("quoted-printable", rb"=(?:([0-9a-f]{2})|\r?\n)", b"", _in_hex),
        ("character references", rb"&#(?:x([0-9a-f]{1,4})|(\d{1,4}));", b"", _entity),
    ]
]


def decoded(data: bytes) -> Iterator[tuple[str, list[bytes]]]:
    """The name of each way, and the bytes that the stretches written in it stand for."""
    # Lines that are inside a JSON string are lines too.
    lines = data.replace(b"\\n", b"\n").replace(b"\\r", b"\r").replace(b"\\t", b"\t")
    for name, sign, escape, byte in _ESCAPES:
        text = data if byte is _backslashed else lines
        yield name, [escape.sub(byte, text[start:end]) for start, end in _around(sign, text)]
    numbers = [lines[start:end] for start, end in _NUMBERS.runs(lines)]
    yield "decimal numbers", [_decimals(each[0]) for run in numbers for each in _DECIMALS.finditer(run)]
    yield "hex", list(map(_hex, numbers))
    dump = _dump_lines(numbers)
    yield "a hex dump", [b"".join(dump)]
    yield "a hex dump", [b"".join(map(_swapped, dump))]
    yield "wrapped lines", list(_unwrapped(lines))
    yield "base64", list(_base64(data))


def _around(sign: re.Pattern[bytes], data: bytes) -> Iterator[tuple[int, int]]:
    """The stretches that have `sign`, each from the quote before its first, if that is near."""
    start = end = 0
    for found in sign.finditer(data):
        if not end or found.start() > end + _MARGIN:
            yield start, end
            near = max(found.start() - _MARGIN, 0)
            start = max(near, data.rfind(b'"', near, found.start()) + 1)
        end = found.end() + _MARGIN
    yield start, end


def _decimals(numbers: bytes) -> bytes:
    # Java's bytes are signed.
    return bytes(int(number) & 0xFF for number in _DECIMAL.findall(numbers))


def _hex(run: bytes) -> bytes:
    groups = _HEX_GROUP.findall(run.replace(b"0x", b" ").replace(b"0X", b" "))
    return binascii.a2b_hex(b"".join(b"0" * (len(group) % 2) + group for group in groups))


def _dump_lines(runs: list[bytes]) -> list[bytes]:
    found = [(int(each[1], 16), each[2]) for run in runs for each in _DUMP_LINE.finditer(run)]
    lines, width = [], _USUAL_WIDTH
    for (offset, groups), (following, _) in pairwise([*found, (0, b"")]):
        # The column of characters may begin like hex, so the next offset says where the bytes end.
        width = following - offset if following - offset in _DUMP_WIDTHS else width
        lines.append(binascii.a2b_hex(groups.translate(None, b" -"))[:width])
    return lines


def _swapped(line: bytes) -> bytes:
    """Plain `hexdump` and `od -x` print little-endian words."""
    even = len(line) // 2 * 2
    swapped = bytearray(line)
    swapped[0:even:2], swapped[1:even:2] = line[1:even:2], line[0:even:2]
    return bytes(swapped)


def _unwrapped(data: bytes) -> Iterator[bytes]:
    if b"\n" not in data:
        return
    data = _INDENT.sub(b"\n", data)
    for start, end in _LINES_OF_BASE64.runs(data):
        if b"\n" in (run := data[start:end].strip()):
            yield run.translate(None, b"\r\n") + b" "


def _base64(data: bytes) -> Iterator[bytes]:
    for start, end in _BASE64.runs(data):
        run = data[start:end].translate(_URL_SAFE)
        if not run.translate(None, _HEX_DIGITS):
            continue
        # Anywhere but at the start of a string, a word may have run into it.
        for skip in range(1 if data[start - 1 : start] == b'"' else 4):
            whole = run[skip:]
            yield binascii.a2b_base64(whole + (b"A==" if len(whole) % 4 == 1 else b"=="))
