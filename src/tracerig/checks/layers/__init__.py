"""All that some bytes hold once they are decompressed and decoded, to any depth within stated limits."""

from collections.abc import Iterator, Sequence
from typing import NamedTuple

from tracerig.checks.layers.compression import Budget, Unopened, decompressed
from tracerig.checks.layers.containers import cells, http_bodies
from tracerig.checks.layers.text import decoded

__all__ = ["Budget", "Layer", "Unopened", "layers"]

MOST_LAYERS = 12
# So many ways of writing bytes as text are undone in a row. Text can seem to hold text without end.
_MOST_TEXTS = 3
# Anything shorter holds no needle.
_SHORTEST = 6


class Layer(NamedTuple):
    data: bytes
    # What was undone to reach it, outermost first.
    through: tuple[str, ...]


def layers(data: bytes, budget: Budget, write_ahead_log: bytes = b"") -> Iterator[Layer]:
    """`data` and then what it holds, the shallowest first. Raises Unopened at the end if that is not all."""
    waiting: list[tuple[Sequence[bytes], tuple[str, ...], int]] = [([data], (), 0)]
    seen: set[bytes] = set()
    unopened = None
    while waiting:
        pieces, through, texts = waiting.pop(0)
        # Joined, since what is looked for may run from one member, row or line into the next.
        whole = b"".join(pieces)
        if len(whole) < _SHORTEST or whole in seen:
            continue
        seen.add(whole)
        yield Layer(whole, through)
        try:
            if len(through) > MOST_LAYERS:
                raise Unopened(f"it is packed more than {MOST_LAYERS} layers deep")
            if texts < _MOST_TEXTS:
                waiting += [(inner, (*through, how), texts + 1) for how, inner in decoded(whole)]
            waiting.append((http_bodies(whole), (*through, "HTTP bodies"), texts))
            for piece in pieces:
                if found := cells(piece, b"" if through else write_ahead_log, budget):
                    waiting.append((found, (*through, "SQLite"), 0))
            for how, inner in decompressed(whole, pieces, budget):
                waiting.append((inner, (*through, how), 0))
        except Unopened as error:
            unopened = unopened or error
    if unopened:
        raise unopened
