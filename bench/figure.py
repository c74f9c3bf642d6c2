"""One line of the benchmark's report."""

import statistics
from collections.abc import Mapping, Sequence

from msgspec import Struct


class Figure(Struct, frozen=True, kw_only=True):
    work: str
    # In seconds, or in bytes.
    samples: Mapping[str, Sequence[float]]
    unit: str = "ms"
    value: float
    # What the value is, such as "x untraced".
    meaning: str
    at_most: float | None = None
    at_least: float | None = None

    def lines(self) -> list[str]:
        scale = {"s": 1, "ms": 1e3, "us": 1e6, "MB": 1e-6}[self.unit]
        lines = [f"{self.work}: {self.value:.2f} {self.meaning}{self._verdict()}"]
        for name, values in self.samples.items():
            low, middle, high = (_short(pick(values) * scale) for pick in (min, statistics.median, max))
            spread = f"  ({low} to {high}, {len(values)} runs)" if len(values) > 1 else ""
            lines.append(f"    {name:<22}{middle:>8} {self.unit}{spread}")
        return lines

    def _verdict(self) -> str:
        if self.at_most is not None:
            return f"; at most {self.at_most:g}: {'met' if self.value <= self.at_most else 'MISSED'}"
        if self.at_least is not None:
            return f"; at least {self.at_least:g}: {'met' if self.value >= self.at_least else 'MISSED'}"
        return ""


def ratio(samples: Mapping[str, Sequence[float]], top: str, bottom: str, less: str | None = None) -> float:
    """Of the medians, after taking the median of `less` from both."""
    base = statistics.median(samples[less]) if less else 0
    return (statistics.median(samples[top]) - base) / (statistics.median(samples[bottom]) - base)


def _short(value: float) -> str:
    return f"{value:.0f}" if value >= 100 else f"{value:.3g}"
