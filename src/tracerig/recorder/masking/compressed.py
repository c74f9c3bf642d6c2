"""Keeps known values out of compressed bodies, in which they cannot be overwritten one by one."""

from tracerig.recorder.decode.compression import Inflater
from tracerig.recorder.decode.limits import Unreadable
from tracerig.recorder.masking.known import FILL, KnownValues

# A read may end inside a value. Up to this much of its start is only a hint.
_HINT = 8


class CompressedBody:
    """Overwrites the piece that inflates to a known value, and every later one, which may refer back."""

    def __init__(self, inflater: Inflater, known: KnownValues) -> None:
        self._inflater: Inflater | None = inflater
        self._known = known
        self._begun = b""
        self._holds_secret = False

    @classmethod
    def of(cls, content_encoding: bytes, known: KnownValues) -> "CompressedBody | None":
        """None if there is nothing to look for, or no way to look."""
        names = [name.strip() for name in content_encoding.decode("latin-1").lower().split(",")]
        encodings = [name for name in names if name not in ("", "identity")]
        try:
            return cls(Inflater(encodings), known) if encodings and known.values else None
        except Unreadable:
            return None

    def mask(self, piece: bytes) -> bytes:
        if self._inflater and not self._holds_secret:
            try:
                self._holds_secret = any(map(self._has_value, self._inflater.inflate(piece)))
            except Unreadable:
                self._inflater = None
            self._holds_secret |= len(self._begun) > _HINT
        return FILL * len(piece) if self._holds_secret else piece

    def lose(self) -> None:
        """What follows a gap cannot be inflated, by us or from the trace."""
        self._inflater = None

    def _has_value(self, inflated: bytes) -> bool:
        text = self._begun + inflated
        self._begun = text[len(text) - self._known.unsettled(text) :]
        return any(value in text for value in self._known.values)
