"""The canonical form of a connection's plaintext: each credential value becomes one placeholder.

The provider masks its ledger with this, and the `bytes` check masks a tracer's rows with it and then
compares exactly. So a tracer may keep a credential or mask it at any length, and may change nothing else.
Masking is idempotent and never raises: what cannot be parsed is left as it is.
"""

import re
from bisect import bisect_right
from collections.abc import Iterator, Sequence
from itertools import accumulate
from typing import NamedTuple

from hpack import HPACKDecodingError
from hpack.hpack import decode_integer, encode_integer
from hpack.huffman_table import decode_huffman
from hpack.table import HeaderTable

PLACEHOLDER = b"***"
H2_PREFACE = b"PRI * HTTP/2.0\r\n\r\nSM\r\n\r\n"

_SECRET = (
    rb"(?:"
    rb"(?:api|access|subscription|auth|secret|private|virtual|functions|litellm|rapidapi)[-_]?key"
    rb"|auth|authentication|authorization|cookie|credential|jwt|jwt[-_]assertion"
    rb"|password|secret|signature|token)"
)
_SECRET_HEADER = re.compile(rb"(?:[\w-]*[-_])?" + _SECRET, re.I)
# As in access_token or accessToken.
_PREFIX = rb"(?:[\w-]*(?-i:[-_]|[a-z0-9](?=[A-Z])))?"
_SECRET_PARAMETER = re.compile(rb"[?&](?:key|sig|" + _PREFIX + _SECRET + rb")=([^&]*)", re.I)

_REQUEST_LINE = re.compile(rb"[\r\n]*([A-Z]{3,16}) (\S+)")
_STATUS_LINE = re.compile(rb"HTTP/1\.[01] (\d{3})")
_END_OF_HEAD = re.compile(rb"\n\r?\n")
_HEADER_LINE = re.compile(rb"\n([\w-]+):([^\r\n]*)")
_CHUNK_LINE = re.compile(rb"([0-9a-fA-F]{1,15})[^\n]*\n")
_SERVER_PREFACE = re.compile(rb"\x00..\x04\x00{5}", re.S)

_HEADERS, _PUSH_PROMISE, _CONTINUATION = 1, 5, 9
_END_HEADERS, _PADDED, _PRIORITY = 0x04, 0x08, 0x20
_FRAME_HEAD = 9


class Edit(NamedTuple):
    """The original's bytes from `start` to `end` give way to `text`."""

    start: int
    end: int
    text: bytes


class Masked:
    """One direction of a connection in canonical form."""

    def __init__(self, original: bytes, edits: Sequence[Edit]) -> None:
        self.edits = sorted(edits)
        self._growth = [0, *accumulate(len(text) - (end - start) for start, end, text in self.edits)]
        self.data = _apply(original, self.edits)

    def offset(self, original: int) -> int:
        """Where an offset of the original falls in `data`. One inside a credential moves to its end."""
        begun = bisect_right(self.edits, original - 1, key=lambda edit: edit.start)
        return max(original, self.edits[begun - 1].end) + self._growth[begun] if begun else original


def mask(outbound: bytes, inbound: bytes, *, fold: bool = False) -> tuple[Masked, Masked]:
    """Both directions of one connection, each from its first byte. Either may be empty or cut short.

    `fold` is for comparing: it also puts the names of credential headers in lower case.
    """
    requests = [] if is_http2(outbound) else list(_requests(outbound))
    if is_http2(inbound):
        received = list(_http2_edits(inbound))
    else:
        received, switched_after = _responses(inbound, [method for method, _ in requests])
        requests = requests[:switched_after]
    sent = list(_http2_edits(outbound)) if is_http2(outbound) else [e for _, each in requests for e in each]
    if fold:
        sent, received = _folded(outbound, sent), _folded(inbound, received)
    return Masked(outbound, sent), Masked(inbound, received)


def mask_target(target: str) -> str:
    """A request's path and query, with key-like parameters masked."""
    raw = target.encode(errors="replace")
    return _apply(raw, _query_edits(raw, 0, len(raw))).decode()


def is_http2(data: bytes, at: int = 0) -> bool:
    """Whether a client's or a server's HTTP/2 preface begins at this offset."""
    return data.startswith(H2_PREFACE, at) or _SERVER_PREFACE.match(data, at) is not None


def _folded(data: bytes, edits: list[Edit]) -> list[Edit]:
    # HTTP/2 has only lower-case names, and its edits hold lengths.
    return edits if is_http2(data) else [each._replace(text=each.text.lower()) for each in edits]


def _apply(data: bytes, edits: Sequence[Edit]) -> bytes:
    if all(data[start:end] == text for start, end, text in edits):
        return data
    view, at = memoryview(data), 0
    parts: list[bytes | memoryview] = []
    for start, end, text in edits:
        parts += view[at:start], text
        at = end
    return b"".join([*parts, view[at:]])


def _query_edits(data: bytes, start: int, end: int) -> list[Edit]:
    query = data.find(b"?", start, end)
    found = _SECRET_PARAMETER.finditer(data, query, end) if query >= 0 else ()
    return [Edit(*each.span(1), PLACEHOLDER) for each in found]


def _requests(data: bytes) -> Iterator[tuple[bytes, list[Edit]]]:
    at = 0
    while line := _REQUEST_LINE.match(data, at):
        edits, headers, at = _head(data, line.end())
        in_trailers, at = _body(data, at, headers, otherwise=at)
        yield line[1], _query_edits(data, *line.span(2)) + edits + in_trailers


def _responses(data: bytes, methods: list[bytes]) -> tuple[list[Edit], int | None]:
    """The edits, and how many requests there were if the connection then left HTTP."""
    edits: list[Edit] = []
    at = answered = 0
    while line := _STATUS_LINE.match(data, at):
        found, headers, at = _head(data, line.end())
        edits += found
        status = int(line[1])
        if status == 101:
            return edits, answered + 1
        if status < 200:
            continue
        method = methods[answered] if answered < len(methods) else b""
        answered += 1
        if not (status in (204, 304) or method == b"HEAD" or (method == b"CONNECT" and status < 300)):
            found, at = _body(data, at, headers, otherwise=len(data))
            edits += found
    return edits, None


def _head(data: bytes, at: int) -> tuple[list[Edit], dict[bytes, bytes], int]:
    blank = _END_OF_HEAD.search(data, at)
    end = blank.end() if blank else len(data)
    edits, headers = [], {}
    for line in _HEADER_LINE.finditer(data, at, end):
        name = line[1].lower()
        headers[name] = line[2].strip()
        if name == b"authorization":  # some tracers write this whole line anew, in their own case
            edits.append(Edit(line.start(1), line.end(), b"Authorization: " + PLACEHOLDER))
        elif _SECRET_HEADER.fullmatch(name):
            edits.append(Edit(line.start(1), line.end(), line[1] + b": " + PLACEHOLDER))
    return edits, headers, end


def _body(data: bytes, at: int, headers: dict[bytes, bytes], otherwise: int) -> tuple[list[Edit], int]:
    """The edits in its trailers, and where it ends."""
    if headers.get(b"transfer-encoding", b"").lower().endswith(b"chunked"):
        while chunk := _CHUNK_LINE.match(data, at):
            if not (size := int(chunk[1], 16)):
                edits, _, end = _head(data, chunk.end() - 1)
                return edits, end
            at = chunk.end() + size + len(b"\r\n")
        return [], len(data)
    length = headers.get(b"content-length", b"")
    return [], at + int(length) if length.isdigit() and len(length) < 16 else otherwise


class _Field(NamedTuple):
    """A header whose value is spelt out in an HPACK block. `start` is where the value's length begins."""

    name: bytes
    coded: bytes
    huffman: bool
    start: int
    end: int


class _Fragment(NamedTuple):
    """The part of a header block that the frame at `frame` carries."""

    frame: int
    start: int
    end: int


def _header_blocks(data: bytes) -> Iterator[list[_Fragment]]:
    at = len(H2_PREFACE) if data.startswith(H2_PREFACE) else 0
    block: list[_Fragment] = []
    while (start := at + _FRAME_HEAD) < len(data):
        end = after = start + int.from_bytes(data[at : at + 3])
        kind, flags = data[at + 3], data[at + 4]
        if kind in (_HEADERS, _PUSH_PROMISE):
            if flags & _PADDED:
                start, end = start + 1, end - data[start]
            start += 4 if kind == _PUSH_PROMISE else 5 if flags & _PRIORITY else 0
        if kind in (_HEADERS, _PUSH_PROMISE, _CONTINUATION):
            block.append(_Fragment(at, start, max(start, min(end, len(data)))))
            if flags & _END_HEADERS:
                yield block
                block = []
        at = after
    yield block


def _http2_edits(data: bytes) -> Iterator[Edit]:
    names: list[bytes] = []
    for fragments in _header_blocks(data):
        block = b"".join(data[each.start : each.end] for each in fragments)
        changes = [change for field in _fields(block, names) if (change := _field_edit(field))]
        base = 0
        for frame, start, end in fragments:
            # A value that runs on into CONTINUATION frames is written where it began.
            size = end - start
            edits = [
                Edit(start + max(a - base, 0), start + min(b - base, size), text if a >= base else b"")
                for a, b, text in changes
                if a < base + size and b > base and size
            ]
            if edits:
                length = int.from_bytes(data[frame : frame + 3]) + sum(len(t) - (b - a) for a, b, t in edits)
                yield Edit(frame, frame + 3, min(length, 0xFFFFFF).to_bytes(3))
                yield from edits
            base += size


def _field_edit(field: _Field) -> Edit | None:
    if _SECRET_HEADER.fullmatch(field.name):
        text = PLACEHOLDER
    elif field.name == b":path" and (
        edits := _query_edits(path := _text(field.coded, field.huffman), 0, len(path))
    ):
        text = _apply(path, edits)
    else:
        return None
    return Edit(field.start, field.end, bytes(encode_integer(len(text), 7)) + text)


def _fields(block: bytes, names: list[bytes]) -> Iterator[_Field]:
    """Walk a header block. `names` holds every name that was ever added to the dynamic table.

    Nothing is evicted: an index counts back from the newest entry, so it means the same whatever
    length a mask gave to the values in between.
    """
    static = HeaderTable.STATIC_TABLE
    at = 0
    try:
        while at < len(block):
            first = block[at]
            if first & 0x80 or first & 0xE0 == 0x20:  # a whole indexed field, or a table size update
                _, at = _integer(block, at, 7 if first & 0x80 else 5)
                continue
            index, at = _integer(block, at, 6 if first & 0x40 else 4)
            if index == 0:
                coded, huffman, at = _string(block, at)
                name = _text(coded, huffman)
            elif index <= len(static):
                name = static[index - 1][0]
            else:
                name = names[len(static) - index] if index - len(static) <= len(names) else b""
            if first & 0x40:
                names.append(name)
            coded, huffman, end = _string(block, at)
            yield _Field(name, coded, huffman, at, end)
            at = end
    except HPACKDecodingError:
        return  # the block was cut inside a number


def _integer(block: bytes, at: int, prefix_bits: int) -> tuple[int, int]:
    value, size = decode_integer(block[at : at + 8], prefix_bits)
    return value, at + size


def _string(block: bytes, at: int) -> tuple[bytes, bool, int]:
    length, start = _integer(block, at, 7)
    return block[start : start + length], bool(block[at] & 0x80), min(start + length, len(block))


def _text(coded: bytes, huffman: bool) -> bytes:
    try:
        return decode_huffman(coded) if huffman else coded
    except HPACKDecodingError:
        return b""
