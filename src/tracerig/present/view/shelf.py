"""The bulk of a page: values in compressed bundles, which the browser unpacks only when one is shown."""

import base64
import hashlib
import zlib
from typing import IO

import msgspec

from tracerig.tracefile.content import chunks

_BUNDLE_BYTES = 256 << 10
_CHUNK_BYTES = 4096

# A bundle's number, and a position in it.
Place = tuple[int, int]


class Shelf:
    def __init__(self, output: IO[bytes]) -> None:
        self._output = output
        self._places: dict[bytes, Place] = {}
        self._values: list[bytes] = []
        self._size = 0
        self._bundle = 0

    def put(self, value: object) -> Place:
        """An equal value is kept once: every call of an agent repeats the conversation so far."""
        encoded = msgspec.json.encode(value)
        digest = hashlib.sha256(encoded).digest()
        if digest not in self._places:
            self._places[digest] = self._add(encoded)
        return self._places[digest]

    def put_bytes(self, data: bytes, allowance: int) -> tuple[list[Place], int]:
        """In chunks, a character to a byte, until `allowance` bytes were new. Also gives how many it took."""
        places: list[Place] = []
        size = 0
        for chunk in chunks(data, _CHUNK_BYTES):
            digest = b"bytes" + hashlib.sha256(chunk).digest()
            if digest not in self._places:
                if len(chunk) > allowance:
                    start = str(chunk[:allowance], "latin-1")
                    return [*places, self.put(start)], size + allowance
                allowance -= len(chunk)
                self._places[digest] = self._add(msgspec.json.encode(str(chunk, "latin-1")))
            places.append(self._places[digest])
            size += len(chunk)
        return places, size

    def _add(self, encoded: bytes) -> Place:
        if self._size >= _BUNDLE_BYTES:
            self.flush()
        self._values.append(encoded)
        self._size += len(encoded)
        return self._bundle, len(self._values) - 1

    def flush(self) -> None:
        """Write the element that holds what was put since the last one."""
        packed = base64.b64encode(zlib.compress(b"[%s]" % b",".join(self._values), 3))
        self._output.write(b'<script type="text/plain" id="bundle-%d">%s</script>\n' % (self._bundle, packed))
        self._values, self._size, self._bundle = [], 0, self._bundle + 1
