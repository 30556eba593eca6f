"""Faint, broken fissures, drawn into real lung on the scan's own voxels."""

from dataclasses import dataclass

import numpy as np

from pathlung.imaging.filters import blur, resample
from pathlung.simulation.noise import Random
from pathlung.volume import Volume, centres


@dataclass(frozen=True)
class Sheet:
    """A tilted, wavy sheet through `middle`. `waves` are rows of two wave numbers, a phase and a
    size: two for its shape, and the rest for its gaps."""

    middle: np.ndarray
    axes: np.ndarray
    slopes: np.ndarray
    waves: np.ndarray
    whole: float

    @classmethod
    def near(cls, middle: np.ndarray, axes: np.ndarray, random: Random) -> "Sheet":
        """Roughly in the plane of the first two `axes`."""
        numbers = random.normal(0, 1, (4, 2)) * np.array([[0.03], [0.08], [0.07], [0.12]])
        waves = np.column_stack([numbers, random.uniform(0, 7, 4), random.uniform(0, (7, 2, 1, 1))])
        parts = (middle, axes, random.normal(0, 0.22, 2), waves)
        middle, axes, slopes, waves = (part.astype(np.float32) for part in parts)
        return cls(middle, axes, slopes, waves, random.uniform(0, 1.6))

    def _local(self, *place: np.ndarray) -> list[np.ndarray]:
        offsets = [part - start for part, start in zip(place, self.middle, strict=True)]
        return [offsets[0] * z + offsets[1] * y + offsets[2] * x for z, y, x in self.axes]

    def height(self, *place: np.ndarray) -> np.ndarray:
        """Above the sheet, in mm."""
        u, v, w = self._local(*place)
        w -= self.slopes[0] * u + self.slopes[1] * v
        for a, b, phase, size in self.waves[:2]:
            w -= size * np.sin(a * u + b * v + phase)
        return w

    def shown(self, *place: np.ndarray) -> np.ndarray:
        u, v, _ = self._local(*place)
        field = np.sum(
            [size * np.sin(a * u + b * v + phase) for a, b, phase, size in self.waves[2:]], axis=0
        )
        return np.clip(3 * (field + np.float32(self.whole)), 0, 1)


def draw_fissure(
    volume: Volume, lung: np.ndarray, sheet: Sheet | None, random: Random
) -> tuple[Volume, np.ndarray]:
    """The scan with the fissure, as another scanner would see both, and its lung mask."""
    hu, edges = volume.hu.astype(np.float32), volume.edges_mm
    if sheet is not None:
        place = np.ix_(*(centres(e).astype(np.float32) for e in edges))
        height = sheet.height(*place)
        near = np.nonzero((np.abs(height) < 8) & (lung > 0))
        height, values = height[near], hu[near]
        shown = sheet.shown(*(axis.ravel()[index] for axis, index in zip(place, near, strict=True)))
        if random.random() < 0.65 and len(values):  # vessels end short of it
            level = np.median(values)
            clear = np.exp(-np.square(height / random.uniform(1.5, 5)))
            values -= np.maximum(values - level - random.uniform(20, 60), 0) * clear
        # A slice smears it over its own thickness, and so makes it fainter.
        smear = abs(sheet.axes[2, 0]) * volume.spacing_mm[0] * random.uniform(0.1, 0.4)
        own = random.uniform(0.4, 0.9)
        width = np.hypot(own, smear)
        peak = np.exp(random.uniform(np.log(35), np.log(260))) * own / width
        hu[near] = values + peak * shown * np.exp(-0.5 * np.square(height / width))
    if random.random() < 0.3:
        hu += blur(random.standard_normal(hu.shape, np.float32), (0, 0.5, 0.5)) * random.uniform(
            10, 90
        )
    if random.random() < 0.3:
        sizes = np.maximum(
            volume.spacing_mm, (random.uniform(1, 3.5), *[random.uniform(0.8, 1.6)] * 2)
        )
        coarse = tuple(
            np.arange(e[0], e[-1] + size, size) for e, size in zip(edges, sizes, strict=True)
        )
        hu, lung, edges = (
            resample(hu, edges, coarse),
            (resample(lung, edges, coarse) > 0.5).view(np.uint8),
            coarse,
        )
    return Volume(np.rint(hu), edges), lung
