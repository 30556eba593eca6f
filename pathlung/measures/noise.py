"""The scan's noise, and what it does to the share of emphysema."""

import numpy as np

from pathlung.imaging.filters import blur
from pathlung.imaging.morphology import IN_PLANE, bounding_box, erode
from pathlung.measures.density import Numbers
from pathlung.notices import Notice
from pathlung.volume import Volume

SLICES = 6
# Pixels this far apart share little noise, whatever the kernel.
APART_MM = 2.5
STRONG_NOISE_HU = 50
INFLATED_SHARE = 0.05


def measure_noise(volume: Volume, labels: np.ndarray) -> float | None:
    """The standard deviation in even soft tissue between the lungs, from differences of pixels."""
    levels = np.flatnonzero(labels[:, ::4, ::4].any(axis=(1, 2)))
    if not len(levels):
        return None
    chosen = levels[(np.linspace(0.15, 0.75, SLICES) * len(levels)).astype(int)]
    box = bounding_box(labels[chosen])[1:]
    hu = volume.hu[chosen][:, *box].astype(np.float32)
    lag = max(round(APART_MM / volume.spacing_mm[2]), 1)
    smooth = blur(hu, (0, lag * 0.8, lag * 0.8))
    even = erode((smooth > -30) & (smooth < 500), 2 * lag, IN_PLANE)[..., lag:]
    steps = (hu[..., lag:] - hu[..., :-lag])[even]
    if len(steps) < 100:
        return None
    # The median of a normal variable's size is 0.6745 of its spread.
    return round(float(np.median(np.abs(steps)) / 0.6745 / np.sqrt(2)), 1)


def averaging_reach(noise_hu: float | None) -> int:
    """Pixels to either side, for the corrected share."""
    return 2 if (noise_hu or 0) > STRONG_NOISE_HU else 1


def noise_notices(numbers: Numbers, noise_hu: float | None) -> list[Notice]:
    plain, corrected = (numbers[f"below_950{kind}_share"] or 0 for kind in ("", "_corrected"))
    if plain - corrected < max(INFLATED_SHARE, corrected / 2):
        return []
    noise = f"noise of {noise_hu:.0f} HU" if noise_hu else "noise"
    return [
        Notice(
            f"{noise} puts {plain:.1%} below -950 HU, against {corrected:.1%} once corrected",
            "noisy",
        )
    ]
