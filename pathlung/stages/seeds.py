"""Seeds for fuzzy connectedness (paper, Eq. 1), drawn only from air in the lung field."""

import numpy as np

from pathlung.imaging.components import Components
from pathlung.imaging.grid import VOXEL_ML

BAND_HU = (-700, -400)
CANDIDATES = 16
MOST_SEEDS = 24
SMALLEST_POCKET_ML = 1


def find_seeds(hu: np.ndarray, within: np.ndarray) -> np.ndarray:
    """One seed (z, y, x) for each of the largest bodies of air: none for an airless side.

    It is the darkest voxel in a few random 3x3x3 windows on the threshold band.
    """
    random = np.random.default_rng(0)
    window = np.indices((3, 3, 3)).reshape(3, -1).T - 1
    pieces, seeds = Components((hu < BAND_HU[1]) & within), []
    largest = np.argsort(-pieces.sizes, kind="stable")[:MOST_SEEDS]
    for label in largest[pieces.sizes[largest] * VOXEL_ML >= SMALLEST_POCKET_ML]:
        own = pieces.voxels(np.arange(len(pieces.sizes)) == label)[0]
        band = own[hu.take(own) >= BAND_HU[0]]
        picked = random.choice(band if len(band) else own, CANDIDATES)
        points = np.stack(np.unravel_index(picked, hu.shape), axis=1)[:, None] + window
        voxels = np.ravel_multi_index(tuple(points.reshape(-1, 3).T), hu.shape, mode="clip")
        voxels = voxels[own[np.searchsorted(own, voxels).clip(max=len(own) - 1)] == voxels]
        seeds.append(np.unravel_index(voxels[hu.take(voxels).argmin()], hu.shape))
    return np.array(seeds, dtype=np.int64).reshape(-1, 3)
