"""What a finder gives."""

from typing import NamedTuple

from tracerig.recorder.probes.plan import Library, Point


class Found(NamedTuple):
    library: Library
    resolver: str
    points: tuple[Point, ...]
