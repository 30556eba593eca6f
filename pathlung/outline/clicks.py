"""Mend a lung field from a few points: each takes in or removes the structure that it lies in."""

from dataclasses import replace

import numpy as np

from pathlung.imaging.components import connected_to
from pathlung.imaging.filters import blur
from pathlung.imaging.grid import VOXEL_MM
from pathlung.imaging.morphology import dilate, distance_to
from pathlung.stages.chest import Chest, Decision

# Nothing further from a point changes.
REACH_MM = 130
# A structure is as dense as it is at the point, within this much: soft tissue, and what holds air.
ALIKE_HU, ALIKE_AIR_HU = 60, 260
# Nowhere in it does the prior speak against the point much more than it does there, in log odds.
SURER = 1.5
# It ends where it narrows to this share of its thickness at the point.
NECK_SHARE = 0.4
SETTLED_SCORE = 8.0


def _ball(shape: tuple[int, ...], centre: np.ndarray, radius: float) -> np.ndarray:
    offsets = np.indices(shape, np.float32, sparse=True)
    return sum(np.square(a - c) for a, c in zip(offsets, centre, strict=True)) <= radius**2  # type: ignore[return-value]


def structure_at(chest: Chest, field: np.ndarray, point: np.ndarray, lung: bool) -> np.ndarray:
    """The working voxels that a point puts right, if the `field` is wrong there."""
    reach = round(REACH_MM / VOXEL_MM)
    box = tuple(slice(max(c - reach, 0), c + reach + 1) for c in point)
    at = point - [part.start for part in box]
    hu, wrong = chest.hu[box], (field[box] > 0.5) != lung
    found, seed = np.zeros(field.shape, bool), _ball(hu.shape, at, 1.8)
    found[box] = seed
    if not wrong[*at]:
        return found
    aerated = np.median(hu[seed & wrong]) < -400
    # Only what is wrong takes part in the means, or the lung beside it would darken its rim.
    own = wrong & ((hu < -200) if aerated else (hu > -400))
    smooth = blur(np.minimum(hu, 300) * own, 1.0) / (blur(own, 1.0) + 1e-3)
    level = np.median(smooth[_ball(hu.shape, at, 3) & own | seed & wrong])
    sureness = blur(chest.prior.score[box] * (-1 if lung else 1), 1.0)
    alike = np.abs(smooth - level) < (ALIKE_AIR_HU if aerated else ALIKE_HU + max(-level, 0))
    candidate = (
        own & alike & (sureness < max(sureness[*at], 0) + SURER) & _ball(hu.shape, at, reach - 4)
    )
    if lung and chest.cage.hull[*point]:
        candidate &= chest.cage.hull[box]
    depth = distance_to(~(candidate | seed), 12)
    neck = NECK_SHARE * depth[seed].max()
    core = connected_to((depth > max(neck, 1)) | seed, seed)
    body = (distance_to(core, 12) <= neck + 1.5) & candidate
    # Its rim is a mix of it and its neighbours, and so is the gap to the rest of the lung.
    rim = dilate(body, 2) & wrong & (blur(body | ~wrong, 1.5) > 0.5)
    found[box] |= body | rim
    return found


def apply_points(
    chest: Chest, decision: Decision, points: np.ndarray, lung: np.ndarray
) -> tuple[Chest, Decision]:
    """`points` (n, 3) are working voxels, and `lung` says of each whether it is lung."""
    field, score = decision.field.copy(), chest.prior.score.copy()
    for point, wanted in zip(points, lung, strict=True):
        if (field[*point] > 0.5) != wanted:
            region = structure_at(chest, field, point, bool(wanted))
            field[region], score[region] = wanted, SETTLED_SCORE * (2 * int(wanted) - 1)
    # A structure may cover an earlier point, which still has the last word on its own voxel.
    for point, wanted in zip(points, lung, strict=True):
        field[*(slice(max(c - 1, 0), c + 2) for c in point)] = wanted
    changed = field != decision.field
    aerated = np.where(changed, (field > 0.5) & (chest.hu < -400), decision.aerated)
    prior = replace(chest.prior, score=score, fluid=chest.prior.fluid * ~(changed & (field < 0.5)))
    probability = np.where(changed, field, decision.probability)
    return replace(chest, prior=prior), replace(
        decision, aerated=aerated, probability=probability, field=field
    )
