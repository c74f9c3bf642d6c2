"""Masks text whose framing is not known: whatever looks like a credential is taken for one."""

import re

from tracerig.recorder.masking.masker import Masker
from tracerig.recorder.masking.names import is_secret_header, is_secret_parameter
from tracerig.recorder.masking.rules import Secrets, Span, blank
from tracerig.recorder.masking.sieve import Sieve

_NAME = re.compile(rb"\n(?P<header>[\w-]{1,64}):|[?&](?P<parameter>[\w-]{1,64})=")
_LONGEST_NAME = 66
_END_OF_HEADER = re.compile(rb"[\r\n]")
_END_OF_PARAMETER = re.compile(rb"[&\s]")
# The head of a SETTINGS frame, with which HTTP/2 begins, or of a HEADERS frame.
_FRAME_HEAD = re.compile(rb"\0\0.\x04\0{5}|\0[\0-\x40].\x01[\0-\x2d]\0[\0-\x0f].[^\0]", re.S)

_SIEVE = Sieve()


class Scanner(Masker):
    """A name comes before its value, so nothing has to be held back: remembering a little is enough."""

    def __init__(self, secrets: Secrets, *, inside_value: bool, until_frames: bool = False) -> None:
        """With `until_frames` it gives up at what may be HTTP/2, in which it would find no credential."""
        self._secrets = secrets
        self._until_frames = until_frames
        self._recent = b"\n"
        self._value_ends_at = _END_OF_HEADER if inside_value else None

    def feed(self, data: bytes) -> tuple[bytes, bytes | None]:
        text, new = self._recent + data, len(self._recent)
        rest = None
        if self._until_frames and (head := _FRAME_HEAD.search(text)):
            text, rest, self.broken = text[: head.end()], text[head.end() :], True
        spans: list[Span] = []
        at = self._take_value(text, new, spans) if self._value_ends_at else 0
        for start, end in _SIEVE.windows(text, _LONGEST_NAME):
            spans += (
                (start + first, start + last) for first, last in self._secrets.in_target(text[start:end])
            )
            at = self._take_named(text, max(at, start), end, spans)
        self._recent = text[-_LONGEST_NAME:]
        return blank(text, spans)[new:], rest

    def skip(self, count: int) -> bool:
        return False

    def _take_named(self, text: bytes, at: int, end: int, spans: list[Span]) -> int:
        while name := _NAME.search(text, at, end):
            if name["header"] and is_secret_header(name["header"]):
                self._value_ends_at = _END_OF_HEADER
            elif name["parameter"] and is_secret_parameter(name["parameter"]):
                self._value_ends_at = _END_OF_PARAMETER
            at = self._take_value(text, name.end(), spans)
        return at

    def _take_value(self, text: bytes, start: int, spans: list[Span]) -> int:
        if self._value_ends_at is None:
            return start
        if found := self._value_ends_at.search(text, start):
            self._value_ends_at = None
        end = found.start() if found else len(text)
        spans.append((start, end))
        return end
