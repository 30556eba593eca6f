"""The locally adaptive Wiener filter, on each axial slice alone."""

import numpy as np

SOFT_TISSUE_HU = 200


def _window_mean(plane: np.ndarray) -> np.ndarray:
    padded = np.pad(plane, 1, mode="edge")
    rows = padded[:-2] + padded[1:-1] + padded[2:]
    return (rows[:, :-2] + rows[:, 1:-1] + rows[:, 2:]) / 9


def wiener(slices: np.ndarray) -> np.ndarray:
    """Pull each pixel towards its 3x3 window's mean, by the share of the variance that is noise."""
    out = np.empty(slices.shape, np.float32)
    for number, pixels in enumerate(slices):
        plane = pixels.astype(np.float64)
        mean = _window_mean(plane)
        variance = np.maximum(_window_mean(plane**2) - mean**2, 1e-6)
        # The usual estimate, the mean of all windows, would take the pleura for noise.
        tissue = variance[np.abs(mean) < SOFT_TISSUE_HU]
        noise = np.quantile(tissue, 0.25) if len(tissue) else 0
        out[number] = mean + np.maximum(1 - noise / variance, 0) * (plane - mean)
    return out
