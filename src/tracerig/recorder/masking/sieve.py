"""Finds the few places in bulk traffic that are worth a closer look, in one pass of Hyperscan."""

import functools
import re
from typing import Any

from tracerig.recorder.masking.names import TAILS
from tracerig.recorder.masking.rules import KEY_SHAPES, USERINFO, Span

# Loading and compiling take as long as Python's own patterns do on this much.
_WORTHWHILE_BYTES = 1 << 19
_REST_OF_WORD = re.compile(rb"[^\s'\"]*")


class Sieve:
    def __init__(self) -> None:
        self._bytes = 0

    def windows(self, text: bytes, margin: int) -> list[Span]:
        """Apart and in order. Each runs from `margin` bytes before a sign to the end of its word."""
        self._bytes += len(text)
        if self._bytes < _WORTHWHILE_BYTES:
            return [(0, len(text))]
        signs: list[Span] = []
        _database().scan(text, lambda _, start, end, *__: signs.append((start, end)))
        windows: list[Span] = []
        for start, end in sorted(signs):
            if windows and end <= windows[-1][1]:
                continue
            start = max(start - margin, 0)
            if windows and start <= windows[-1][1]:
                start = windows.pop()[0]
            rest = _REST_OF_WORD.match(text, end)
            windows.append((start, rest.end() if rest else end))
        return windows


@functools.cache
def _database() -> Any:
    import hyperscan

    # A shape's beginning is enough, and open ends would match again at every further byte.
    shapes = [re.split(rb"(?<=\d),\}", shape)[0].removesuffix(b"}") + b"}" for shape in KEY_SHAPES]
    patterns = [rb"(?i)(?:%s)[:=]" % b"|".join(sorted(TAILS)), USERINFO.pattern, *shapes]
    database = hyperscan.Database()
    database.compile(expressions=patterns, flags=hyperscan.HS_FLAG_SOM_LEFTMOST)
    return database
