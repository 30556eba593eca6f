"""Where things go in a chart. The page draws them as SVG, so that text stays text in any script."""

import math
from collections.abc import Sequence
from dataclasses import dataclass

import numpy as np


@dataclass(frozen=True)
class Scale:
    """Takes values to percent of the axis."""

    low: float
    high: float

    @classmethod
    def round(cls, values: Sequence[float]) -> "Scale":
        low, high = min(values), max(values)
        margin = 0.05 * (high - low) or 0.01 * max(abs(high), 1)
        return cls(low - margin, high + margin)

    def __call__(self, value: float) -> str:
        return f"{100 * (value - self.low) / (self.high - self.low):.2f}%"

    def flipped(self) -> "Scale":
        return Scale(self.high, self.low)

    @property
    def ticks(self) -> list[tuple[str, str]]:
        """About four round values, each as its place and its text."""
        low, high = sorted((self.low, self.high))
        rough = (high - low) / 5
        unit = 10.0 ** math.floor(math.log10(rough))
        step = next(unit * n for n in (1, 2, 5, 10) if unit * n >= rough)
        values = np.arange(math.ceil(low / step), math.floor(high / step) + 1) * step
        return [(self(value), f"{value + 0.0:.6g}") for value in values]


def box_plot(title: str, values: Sequence[float]) -> dict[str, object]:
    """Whiskers reach the last values within 1.5 boxes, and each one beyond is a point."""
    first, median, third = np.percentile(values, (25, 50, 75))
    usual = [
        v for v in values if first - 1.5 * (third - first) <= v <= third + 1.5 * (third - first)
    ]
    outliers = sorted(set(values) - set(usual))
    return {
        "title": title,
        "box": (first, median, third),
        "whiskers": (min(usual), max(usual)),
        "outliers": outliers,
    }


def scatter(title: str, points: Sequence[tuple[float, float, str]]) -> dict[str, object]:
    """Differences against means, as by Bland and Altman, with the bias and its 95% limits."""
    differences = np.array([difference for _, difference, _ in points])
    bias = float(differences.mean())
    limits = (
        [bias + sign * 1.96 * differences.std(ddof=1) for sign in (-1, 1)]
        if len(points) > 1
        else []
    )
    x, y = Scale.round([mean for mean, _, _ in points]), Scale.round([*differences, *limits, 0])
    return {
        "title": title,
        "points": points,
        "bias": bias,
        "limits": limits,
        "x": x,
        "y": y.flipped(),
    }
