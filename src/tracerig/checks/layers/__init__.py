"""All that some bytes hold once they are decompressed and decoded, to any depth within stated limits."""

from collections import deque
from collections.abc import Iterator, Sequence
from typing import NamedTuple

from tracerig.checks.layers.compression import UNMARKED, Budget, Unopened, decompressed
from tracerig.checks.layers.containers import cells, http_bodies
from tracerig.checks.layers.text import decoded

__all__ = ["Budget", "Layer", "Unopened", "layers"]

MOST_LAYERS = 12
# Noise can seem to hold text, or a stream with no signature, without end. So these are guesses: they do not
# count as layers, and only so many are made: of text in a row, and of streams on the whole way.
_MOST_TEXTS = _MOST_UNMARKED = 3
# Anything shorter holds no needle.
_SHORTEST = 6


class Layer(NamedTuple):
    data: bytes
    # What was undone to reach it, outermost first.
    through: tuple[str, ...]


class _Way(NamedTuple):
    """How some bytes were reached."""

    through: tuple[str, ...] = ()
    depth: int = 0
    texts: int = 0
    unmarked: int = 0

    def into_text(self, how: str) -> "_Way":
        return self._replace(through=(*self.through, how), texts=self.texts + 1)

    def into(self, how: str) -> "_Way":
        guess = how in UNMARKED
        return _Way((*self.through, how), self.depth + (not guess), 0, self.unmarked + guess)


def layers(data: bytes, budget: Budget, write_ahead_log: bytes = b"") -> Iterator[Layer]:
    """`data` and then what it holds, the shallowest first. Raises Unopened at the end if that is not all."""
    waiting: deque[tuple[Sequence[bytes], _Way]] = deque([([data], _Way())])
    seen: set[bytes] = set()
    unopened = None
    while waiting:
        pieces, way = waiting.popleft()
        # Joined, since what is looked for may run from one member, row or line into the next.
        whole = b"".join(pieces)
        if len(whole) < _SHORTEST or whole in seen or way.unmarked > _MOST_UNMARKED:
            continue
        seen.add(whole)
        yield Layer(whole, way.through)
        try:
            if way.depth > MOST_LAYERS:
                raise Unopened(f"it is packed more than {MOST_LAYERS} layers deep")
            if way.texts < _MOST_TEXTS:
                waiting += [(inner, way.into_text(how)) for how, inner in decoded(whole)]
            waiting.append((http_bodies(whole), way.into("HTTP bodies")))
            for piece in pieces:
                if found := cells(piece, b"" if way.through else write_ahead_log, budget):
                    waiting.append((found, way.into("SQLite")))
            for how, inner in decompressed(whole, pieces, budget, way.through):
                waiting.append((inner, way.into(how)))
        except Unopened as error:
            unopened = unopened or error
    if unopened:
        raise unopened
