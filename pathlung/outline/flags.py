"""Signs that a mask may be wrong, so that users of a cohort know which scans to look at."""

import numpy as np

from pathlung.imaging.grid import VOXEL_ML, VOXEL_MM, cell_at
from pathlung.imaging.morphology import IN_PLANE, dilate
from pathlung.labels import LUNGS
from pathlung.notices import Notice
from pathlung.outline.doubt import Doubt
from pathlung.stages.chest import Chest, Decision
from pathlung.volume import Volume, centres

AIRLESS_ML, AIRLESS_SHARE = 100, 0.04
PLAUSIBLE_ML = (1200, 9500)
PLAUSIBLE_SIDE_SHARE = 0.25
CUT_MM2 = 1000
UNCERTAIN_ML = 15
DENSE_SHARE = 0.2


def _cut_area_mm2(volume: Volume, chest: Chest, lung: np.ndarray) -> float:
    """How much lung touches the edge of the scan or of its field of view."""
    count = 0
    if volume.padding is not None:
        cells = (cell_at(volume.edges_mm[axis], centres(chest.edges_mm[axis])) for axis in (1, 2))
        outside = dilate(volume.padding[np.ix_(*cells)][None], 1, IN_PLANE)
        count += int(np.count_nonzero(lung & outside))
    for axis, (own, working) in enumerate(zip(volume.edges_mm, chest.edges_mm, strict=True)):
        for end in (0, -1):
            if abs(own[end] - working[end]) < VOXEL_MM:
                count += int(np.count_nonzero(lung.take(end, axis)))
    return float(count * VOXEL_MM**2)


def _side_volumes_ml(mask: np.ndarray, left: np.ndarray) -> np.ndarray:
    on_left = np.count_nonzero(mask & left)
    return np.array([np.count_nonzero(mask) - on_left, on_left]) * VOXEL_ML


def check_result(volume: Volume, chest: Chest, decision: Decision, doubt: Doubt) -> list[Notice]:
    notices, lung, left = [], decision.field > 0.5, chest.prior.left
    lung_ml, air_ml = (_side_volumes_ml(mask, left) for mask in (lung, decision.aerated))
    total_ml = lung_ml.sum()
    for side, ml in zip(LUNGS, air_ml, strict=True):
        if ml < min(AIRLESS_ML, AIRLESS_SHARE * air_ml.sum()):
            message = (
                f"the {side.key} side has no air: its lung is solid, removed or outside the scan"
            )
            notices.append(Notice(message, "airless_side"))
    width_mm = volume.edges_mm[2][-1] - volume.edges_mm[2][0]
    half_a_chest = lung_ml.min() < AIRLESS_ML and width_mm < 220
    if cut := half_a_chest or _cut_area_mm2(volume, chest, lung) > CUT_MM2:
        message = "part of the lungs is outside the scan, so volumes are partial"
        notices.append(Notice(message, "cut_off"))
    small = total_ml < PLAUSIBLE_ML[0] or lung_ml.min() < PLAUSIBLE_SIDE_SHARE * total_ml
    if total_ml > PLAUSIBLE_ML[1] or (small and not cut):
        message = f"right {lung_ml[0]:.0f} mL and left {lung_ml[1]:.0f} mL are unusual for an adult"
        notices.append(Notice(message, "implausible_volume"))
    if doubt.largest_ml > UNCERTAIN_ML:
        message = f"{doubt.largest_ml:.0f} mL of tissue in one piece may or may not be lung"
        notices.append(Notice(message, "uncertain"))
    if air_ml.sum() < (1 - DENSE_SHARE) * total_ml:
        message = (
            f"{1 - air_ml.sum() / total_ml:.0%} of the mask is dense, where outlines are least sure"
        )
        notices.append(Notice(message, "much_dense_lung"))
    return notices
