"""Tells the bytes of LLM and MCP exchanges from a connection's other traffic, whose rows may be left out."""

from collections import deque
from collections.abc import Iterator

from tracerig.model.evidence import Direction
from tracerig.recorder.decode import limits
from tracerig.tracefile.records import Row

_DIRECTIONS: tuple[Direction, ...] = ("outbound", "inbound")


class Sorter:
    """Bytes are judged as they are decoded. Their rows come later, when the masker lets them go."""

    def __init__(self, *, model_only: bool) -> None:
        self.model_bytes = self.other_bytes = 0
        self._model_only = model_only
        self._unsettled = dict.fromkeys(_DIRECTIONS, 0)
        # Runs of bytes whose rows have not all come: how many are left, and whether they are kept.
        self._verdicts: dict[Direction, deque[tuple[int, bool]]] = {each: deque() for each in _DIRECTIONS}
        self._rows: dict[Direction, deque[Row]] = {each: deque() for each in _DIRECTIONS}

    def judge(self, direction: Direction, size: int, is_model: bool | None) -> None:
        """With None, these bytes share the verdict of those that follow, as the start of a head does."""
        self._unsettled[direction] += size
        if is_model is None and sum(self._unsettled.values()) <= limits.HEAD:
            return
        for side, count in self._unsettled.items():
            if is_model:
                self.model_bytes += count
            else:
                self.other_bytes += count
            if count and self._model_only:
                self._verdicts[side].append((count, bool(is_model)))
        self._unsettled = dict.fromkeys(_DIRECTIONS, 0)

    def sort(self, rows: list[Row]) -> list[Row]:
        """Those to store now, of these and of earlier ones."""
        if not self._model_only:
            return rows
        for row in rows:
            self._rows[row.direction].append(row)
        return [row for direction in _DIRECTIONS for row in self._settled(direction)]

    def _settled(self, direction: Direction) -> Iterator[Row]:
        rows, verdicts = self._rows[direction], self._verdicts[direction]
        while rows and verdicts:
            row, (left, kept) = rows.popleft(), verdicts.popleft()
            if left > len(row.data):
                verdicts.appendleft((left - len(row.data), kept))
            if kept:
                yield row
