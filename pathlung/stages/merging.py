"""Join the aerated and the diseased lung into one field, on the working grid."""

import numpy as np

from pathlung.imaging.components import Components, fill_holes
from pathlung.imaging.filters import blur, shrink
from pathlung.imaging.grid import VOXEL_ML, VOXEL_MM
from pathlung.imaging.morphology import dilate

SMOOTHING_VOXELS = 1.2
# Dense tissue that touches no aerated lung is believed only in bulk.
DETACHED_ML = 150
BULK_MM = 20


def weigh_probability(
    probability: np.ndarray,
    space: np.ndarray,
    threshold: float,
    support_mm: float,
    bulk_gain: float,
) -> np.ndarray:
    """Diseased lung from 0 to 1, with its surface at one half. See `forest.model.Settings`."""
    if support_mm:
        sigma = support_mm / VOXEL_MM
        probability = np.minimum(
            probability, blur(probability, sigma) / (blur(space, sigma) + 1e-3)
        )
    excess = probability - np.float32(threshold)
    if bulk_gain:
        # A lone lesion gets too low a probability. The edge of a large one does not, and would
        # spill over.
        nearby = blur(shrink(probability), BULK_MM / VOXEL_MM / 2)
        rise = np.minimum(bulk_gain * nearby, max(0.5 - threshold, 0), dtype=np.float32)
        excess -= rise.repeat(2, 2).repeat(2, 1).repeat(2, 0)[*map(slice, excess.shape)]
    excess *= np.float32(max(2.5, 0.5 / threshold))
    excess += 0.5
    return excess.clip(0, 1, out=excess)


def attached(mask: np.ndarray, aerated: np.ndarray) -> np.ndarray:
    """The pieces of `mask` that hold aerated lung, or are large."""
    pieces = Components(mask)
    return pieces.paint((pieces.sizes * VOXEL_ML > DETACHED_ML) | (pieces.overlap(aerated) > 0))


def merge(aerated: np.ndarray, diseased: np.ndarray, airways: np.ndarray) -> np.ndarray:
    """The lung field on the working grid, from 0 to 1 with its surface at one half."""
    field = np.maximum(diseased, aerated, dtype=np.float32)
    kept = attached((blur(field, SMOOTHING_VOXELS) > 0.5) | aerated, aerated)
    field *= dilate(kept)
    return np.maximum(field, _enclosed(kept) & ~airways, out=field)


def _enclosed(mask: np.ndarray) -> np.ndarray:
    """Vessels and nodules that lung surrounds. The dome of the diaphragm is surrounded too, in
    axial slices, but opens downwards into far more tissue than a vessel does."""
    holes = fill_holes(mask) & ~mask
    flat, around = Components(holes, planar=True), Components(~mask)
    small = flat.paint(flat.sizes * VOXEL_MM**2 < 250)
    return small | (holes & ~around.only(int(around.sizes.argmax())))
