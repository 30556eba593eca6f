"""Descriptors of a supervoxel against the lung field found so far, and the tissue round it."""

import numpy as np

from pathlung.compute.threads import concurrently
from pathlung.imaging.filters import blur, shrink
from pathlung.imaging.morphology import bounding_box, distance_to
from pathlung.imaging.sampling import interpolate
from pathlung.stages.chest import Chest
from pathlung.stages.descriptors import Features
from pathlung.stages.supervoxels import Supervoxels

CELL_VOXELS = 3
# In cells: up, back and outwards.
STEPS = {
    "up": (2, 0, 0),
    "down": (-2, 0, 0),
    "back": (0, 2, 0),
    "front": (0, -2, 0),
    "out": (0, 0, 2),
    "in": (0, 0, -2),
}


def describe_surroundings(chest: Chest, field: np.ndarray, supervoxels: Supervoxels) -> Features:
    """Directions are the patient's, so what is learnt on one side holds on the other."""
    at = tuple(supervoxels.keypoints.T)
    lung, air, tissue = concurrently(
        lambda: shrink(field, CELL_VOXELS),
        lambda: shrink(chest.aerated, CELL_VOXELS),
        lambda: shrink(np.clip(chest.hu, -150, 250), CELL_VOXELS),
    )
    points = ((supervoxels.keypoints - (CELL_VOXELS - 1) / 2) / CELL_VOXELS).astype(np.float32)
    outwards = np.where(chest.prior.left[at], 1, -1)
    near = {"field_near": lung, "air_near": air, "tissue_near": tissue}
    wide = {
        "field_wide": blur(lung, 2.5),
        "air_wide": blur(air, 2.5),
        "tissue_wide": blur(tissue, 1.5),
        "field_distance": distance_to(lung > 0.5, 10) - distance_to(lung <= 0.5, 10),
        "air_distance_cells": distance_to(air > 0.4, 10),
        "wall_distance": distance_to(tissue > 150, 8),
    }
    features = dict(
        zip(near | wide, interpolate(np.stack([*(near | wide).values()], -1), points), strict=True)
    )
    stack = np.stack([*near.values()], -1)
    for direction, (up, back, out) in STEPS.items():
        offsets = np.stack(np.broadcast_arrays(up, back, out * outwards), axis=1)
        names = (f"{name}_{direction}" for name in near)
        features.update(zip(names, interpolate(stack, points + offsets), strict=True))
    box = bounding_box(lung > 0.3)
    height, depth, width = (
        (points[:, n] - b.start) / (b.stop - b.start) for n, b in enumerate(box)
    )
    return features | {
        "field_mean": supervoxels.mean_of(field),
        "prior_score": chest.prior.score[at],
        "prior_fluid": chest.prior.fluid[at],
        "supervoxel_hu": supervoxels.mean_hu,
        # Trees draw thresholds from a feature's range, so soft tissue gets a range of its own.
        "supervoxel_soft_hu": np.clip(supervoxels.mean_hu, -20, 90),
        "field_height": height,
        "field_depth": depth,
        "field_outwards": np.abs(width - 0.5),
    }
