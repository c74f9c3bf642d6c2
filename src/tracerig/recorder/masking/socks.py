"""Masks the name and password with which a client logs in to a SOCKS5 proxy (RFC 1928 and 1929)."""

from tracerig.recorder.masking.masker import Masker
from tracerig.recorder.masking.rules import blank

SOCKS5 = b"\x05"
_BY_PASSWORD, _LOGIN = 2, 1


class SocksLogin(Masker):
    """Takes the greeting and the login. A length comes before its field, so nothing is held back."""

    def __init__(self) -> None:
        self._seen = b""

    def feed(self, data: bytes) -> tuple[bytes, bytes | None]:
        new, seen = len(self._seen), self._seen + data
        self._seen = seen
        end = login = self._after_field(1)
        spans = []
        if _BY_PASSWORD in seen[2:login] and seen[login : login + 1] == bytes([_LOGIN]):
            name_end = self._after_field(login + 1)
            end = self._after_field(name_end)
            spans = [(login + 2, name_end), (name_end + 1, end)]
        safe = blank(seen.ljust(end), spans)[new : min(end, len(seen))]
        return safe, seen[end:] or None

    def skip(self, count: int) -> bool:
        return False

    def _after_field(self, length_at: int) -> int:
        return length_at + 1 + int.from_bytes(self._seen[length_at : length_at + 1])
