"""The bulk of a page: values in compressed bundles, which the browser unpacks only when one is shown."""

import base64
import hashlib
import zlib
from typing import IO

import msgspec

_BUNDLE_BYTES = 256 << 10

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
            if self._size >= _BUNDLE_BYTES:
                self.flush()
            self._places[digest] = self._bundle, len(self._values)
            self._values.append(encoded)
            self._size += len(encoded)
        return self._places[digest]

    def flush(self) -> None:
        """Write the element that holds what was put since the last one."""
        packed = base64.b64encode(zlib.compress(b"[%s]" % b",".join(self._values), 3))
        self._output.write(b'<script type="text/plain" id="bundle-%d">%s</script>\n' % (self._bundle, packed))
        self._values, self._size, self._bundle = [], 0, self._bundle + 1
