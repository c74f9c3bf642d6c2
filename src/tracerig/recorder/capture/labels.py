"""Small numbers for probe points, so that native records can name them."""

from typing import NamedTuple

from tracerig.recorder.probes.plan import Plan, Point


class Label(NamedTuple):
    plan: Plan
    point: Point


class Labels:
    """Added to on the engine's thread, and read on the consumer's. A tag never changes its meaning."""

    def __init__(self) -> None:
        self._labels: list[Label] = []
        self._tags: dict[Plan, tuple[Plan, dict[Point, int]]] = {}

    def __getitem__(self, tag: int) -> Label:
        return self._labels[tag]

    def tag(self, plan: Plan, point: Point) -> int:
        # Equal plans become one object, which watchers tell apart by identity.
        plan, tags = self._tags.setdefault(plan, (plan, {}))
        if point not in tags:
            tags[point] = len(self._labels)
            self._labels.append(Label(plan, point))
        return tags[point]
