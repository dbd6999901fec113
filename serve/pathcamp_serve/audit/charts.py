"""Turns numbers into positions and shades. The templates draw them."""

import math
from collections.abc import Sequence
from dataclasses import dataclass

from pathcamp.lineage import Lineage

WIDTH, HEIGHT = 520, 230
LEFT, RIGHT, TOP, BOTTOM = 46, WIDTH - 14, 12, HEIGHT - 42
MAX_MATRIX_LABELS = 24
_SHADES = 5


@dataclass(frozen=True)
class Axis:
    """From values to SVG units, with ticks at round numbers."""

    ticks: tuple[float, ...]
    start: float
    end: float

    def at(self, value: float) -> float:
        low, high = self.ticks[0], self.ticks[-1]
        return round(self.start + (value - low) / (high - low) * (self.end - self.start), 1)


@dataclass(frozen=True)
class LineChart:
    x: Axis
    y: Axis
    lines: dict[str, list[tuple[float, float]]]
    """By name, in SVG units."""


def training_chart(lineage: Lineage, **fields: str) -> LineChart:
    """One line for each given field of the epochs, under the name given with it."""
    curve = lineage.curve
    x = Axis(round_ticks([epoch.epoch for epoch in curve], most=8, finest=1), LEFT, RIGHT)
    y = Axis(round_ticks([getattr(epoch, field) for epoch in curve for field in fields], 5, 0.001), BOTTOM, TOP)
    lines = {
        name: [(x.at(epoch.epoch), y.at(getattr(epoch, field))) for epoch in curve] for field, name in fields.items()
    }
    return LineChart(x, y, lines)


def round_ticks(values: Sequence[float], most: int, finest: float) -> tuple[float, ...]:
    """At least two, a step of 1, 2 or 5 times a power of ten apart, that enclose the values in about `most` steps."""
    low, high = min(values), max(values)
    rough = max(high / most - low / most, finest)
    power = 10.0 ** math.floor(math.log10(rough))
    step = next(power * factor for factor in (1, 2, 5, 10) if power * factor >= rough)
    first = math.floor(low / step)
    return tuple(round(index * step, 9) for index in range(first, max(math.ceil(high / step), first + 1) + 1))


def shade(part: float, whole: float = 1) -> int:
    """From 0 for none of the whole, to 5 for nearly all of it."""
    return min(max(math.ceil(part / whole * _SHADES), 0), _SHADES) if whole else 0


def commonest_mistakes(labels: Sequence[str], confusion: Sequence[Sequence[int]]) -> list[tuple[str, str, int]]:
    """The true label, the answer and the count, for a matrix too large to draw."""
    mistakes = (
        (truth, answer, count)
        for truth, row in zip(labels, confusion, strict=False)
        for answer, count in zip(labels, row, strict=False)
        if count and truth != answer
    )
    return sorted(mistakes, key=lambda mistake: -mistake[2])[:MAX_MATRIX_LABELS]
