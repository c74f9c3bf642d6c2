"""What a TLS client sends in the clear: its ClientHello, and the headers that tell data from handshake."""

_CHANGE_CIPHER_SPEC, _HANDSHAKE, _APPLICATION_DATA = 20, 22, 23
_HEADER_BYTES = 5
# TLS 1.3 disguises everything as application data, so these are known by their lengths.
_ALERT_BYTES = 19
_FINISHED_BYTES = (53, 69)
# TLS 1.2's Finished follows ChangeCipherSpec undisguised. A second ClientHello is longer.
_LONGEST_OLD_FINISHED = 100
_RANDOM = slice(11, 43)
_SERVER_NAME = b"\0\0"


class ClientRecords:
    def __init__(self) -> None:
        self._header = b""
        self._skip = 0
        self._previous_kind = 0
        # A connection that was inherited shows no handshake at all.
        self._in_handshake = False
        self._hello = b""

    @property
    def random(self) -> bytes:
        return self._hello[_RANDOM]

    @property
    def server_name(self) -> str | None:
        hello, at = self._hello, _RANDOM.stop
        for length_size in (1, 2, 1):  # the session id, the ciphers and the compressions
            at += length_size + int.from_bytes(hello[at : at + length_size])
        at += 2
        while at < len(hello):
            end = at + 4 + int.from_bytes(hello[at + 2 : at + 4])
            if hello[at : at + 2] == _SERVER_NAME and hello[0] == _HANDSHAKE and end <= len(hello):
                return hello[at + 9 : end].decode("ascii", "replace") or None
            at = end
        return None

    def feed(self, written: bytes) -> list[int]:
        """Take one write. Returns the length of each record of application data that begins in it."""
        if len(self._hello) < _HEADER_BYTES + int.from_bytes(self._hello[3:5]):
            hello = self._hello + written
            self._hello = hello[: _HEADER_BYTES + int.from_bytes(hello[3:5])]
        lengths = []
        position, flight = 0, False
        while (position := position + self._skip) < len(written):
            part = written[position : position + _HEADER_BYTES - len(self._header)]
            position += len(part)
            self._header += part
            self._skip = 0
            if len(self._header) < _HEADER_BYTES:
                break
            kind, length = self._header[0], int.from_bytes(self._header[3:])
            self._header, self._skip = b"", length
            if kind == _HANDSHAKE:
                self._in_handshake = (
                    self._previous_kind != _CHANGE_CIPHER_SPEC or length > _LONGEST_OLD_FINISHED
                )
            elif kind == _APPLICATION_DATA and self._in_handshake:
                flight = True
                self._in_handshake = length not in _FINISHED_BYTES
            elif kind == _APPLICATION_DATA and length != _ALERT_BYTES:
                lengths.append(length)
            self._previous_kind = kind
        self._skip = position - len(written)
        # The client's last flight, with any certificate, goes out in one write.
        self._in_handshake &= not flight
        return lengths
