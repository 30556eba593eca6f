"""The locally adaptive Wiener filter, on each axial slice alone."""

import numpy as np
from scipy.ndimage import uniform_filter

WINDOW = 3
SOFT_TISSUE_HU = 200


def wiener(slices: np.ndarray) -> np.ndarray:
    """Pull each pixel towards its window's mean, by the share of the variance that is noise."""
    out = np.empty(slices.shape, np.float32)
    for number, pixels in enumerate(slices):
        plane = pixels.astype(np.float64)
        mean = uniform_filter(plane, WINDOW)
        variance = np.maximum(uniform_filter(plane**2, WINDOW) - mean**2, 1e-6)
        # The usual estimate, the mean of all windows, would take the pleura for noise.
        tissue = variance[np.abs(mean) < SOFT_TISSUE_HU]
        noise = np.quantile(tissue, 0.25) if len(tissue) else 0
        out[number] = mean + np.maximum(1 - noise / variance, 0) * (plane - mean)
    return out
