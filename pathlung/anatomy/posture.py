"""Whether the anatomy lies the way the header says."""

import numpy as np

from pathlung.anatomy.spine import boniness
from pathlung.imaging.grid import VOXEL_MM

# Only a clear contradiction overrules the header.
UPSIDE_DOWN_RATIO = 1.3
BACK_TO_FRONT_RATIO = 2.0
SHORTEST_CHEST_MM = 120


def apex_ratio(lungs: np.ndarray) -> float:
    """How far the lungs spread sideways at their top, relative to their bottom."""
    coronal = lungs.sum(axis=1)
    levels = np.flatnonzero(coronal.any(axis=1))
    if (levels[-1] - levels[0]) * VOXEL_MM < SHORTEST_CHEST_MM:
        return 1.0
    columns = np.flatnonzero(coronal.any(axis=0))
    middle = (columns[0] + columns[-1]) / 2
    if (columns[-1] - columns[0]) * VOXEL_MM < 160:  # one lung has no middle to measure from
        return 1.0
    spread = ((coronal > 0) * np.abs(np.arange(lungs.shape[2]) - middle)).max(axis=1)[levels]
    end = max(len(levels) // 5, 1)
    return float(spread[-end:].max() / max(spread[:end].max(), 1))


def front_bone_ratio(hu: np.ndarray, body: np.ndarray, lungs: np.ndarray) -> float:
    """Bone near the midline in the front of the chest, relative to the back."""
    levels = np.flatnonzero(lungs.any(axis=(1, 2)))[::2]
    footprint = body[levels].sum(axis=(0, 1))
    middle = round(footprint @ np.arange(len(footprint)) / footprint.sum())
    band = slice(max(middle - 10, 0), middle + 11)
    trunk = body[levels, :, band]
    bone = (boniness(hu[levels, :, band]) * trunk).sum(axis=2)
    depth = trunk.sum(axis=2).cumsum(axis=1) / np.maximum(trunk.sum(axis=(1, 2)), 1)[:, None]
    # A low percentile, because the spine is on every slice and a bright heart is not.
    front, back = (
        np.percentile((bone * end).sum(axis=1), 25) for end in (depth < 0.42, depth > 0.58)
    )
    return float((front + 10) / (back + 10))


def contradicted_axes(hu: np.ndarray, body: np.ndarray, lungs: np.ndarray) -> tuple[int, ...]:
    """The axes to flip: 0 if the chest is upside down, 1 if it is back to front."""
    ratios = apex_ratio(lungs), front_bone_ratio(hu, body, lungs)
    limits = UPSIDE_DOWN_RATIO, BACK_TO_FRONT_RATIO
    return tuple(axis for axis in (0, 1) if ratios[axis] > limits[axis])
