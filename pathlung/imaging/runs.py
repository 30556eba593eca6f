"""Label maps as runs of equal voxels, of which they have few."""

from dataclasses import dataclass

import numpy as np


def _starts(flat: np.ndarray) -> np.ndarray:
    return np.concatenate([[0], np.flatnonzero(flat[1:] != flat[:-1]) + 1])


def distinct_values(image: np.ndarray) -> np.ndarray:
    """Sorted. Only where the value changes needs a look."""
    flat = image.ravel("K")
    return np.unique(np.append(flat[1:][flat[1:] != flat[:-1]], flat[0]))


@dataclass(frozen=True)
class Runs:
    """An image in about a hundredth of its memory."""

    shape: tuple[int, ...]
    values: np.ndarray
    lengths: np.ndarray

    @classmethod
    def of(cls, image: np.ndarray) -> "Runs":
        starts = _starts(flat := image.ravel())
        lengths = np.diff(starts, append=len(flat))
        return cls(image.shape, flat[starts], lengths.astype(np.min_scalar_type(lengths.max())))

    def image(self) -> np.ndarray:
        return np.repeat(self.values, self.lengths.astype(np.intp)).reshape(self.shape)
