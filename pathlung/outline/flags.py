"""Signs that a mask may be wrong, so that users of a cohort know which scans to look at."""

import numpy as np

from pathlung.anatomy.sides import SIDES
from pathlung.imaging.grid import VOXEL_ML, VOXEL_MM
from pathlung.imaging.morphology import IN_PLANE, dilate
from pathlung.notice import Notice
from pathlung.stages.chest import Chest
from pathlung.volume import Volume

AIRLESS_ML, AIRLESS_SHARE = 100, 0.04
PLAUSIBLE_ML = (1200, 9500)
PLAUSIBLE_SIDE_SHARE = 0.25
CUT_MM2 = 1000
NARROWEST_SIDE_MM = 40
UNCERTAIN_SHARE, UNCERTAIN_SHARE_OFF_THE_RIM = 0.04, 0.015
DENSE_SHARE = 0.2


def _cut_area_mm2(volume: Volume, chest: Chest, lung: np.ndarray) -> float:
    """How much lung touches the edge of the scan or of its field of view."""
    count = np.count_nonzero(lung & dilate(~chest.body, 1, IN_PLANE))
    for axis, (own, working) in enumerate(zip(volume.edges_mm, chest.edges_mm, strict=True)):
        for end in (0, -1):
            if abs(own[end] - working[end]) < VOXEL_MM:
                count += np.count_nonzero(lung.take(end, axis))
    return float(count * VOXEL_MM**2)


def check_result(
    volume: Volume, chest: Chest, probability: np.ndarray, lung: np.ndarray, sides: np.ndarray, *,
    soft_rim: bool,
) -> list[Notice]:  # fmt: skip
    """From arrays on the working grid. With `soft_rim`, a probability near one half beside aerated
    lung is no doubt, but the share of that voxel that is lung."""
    notices = []
    lung_ml, air_ml = (
        np.bincount(sides[mask], minlength=3) * VOXEL_ML for mask in (lung, chest.aerated)
    )
    total_ml = lung_ml.sum()
    for name, side in SIDES.items():
        if air_ml[side] < min(AIRLESS_ML, AIRLESS_SHARE * air_ml.sum()):
            message = f"the {name} side has no air: its lung is solid, removed or outside the scan"
            notices.append(Notice(message, "airless_side"))
    beside_spine = np.median(chest.spine.x), lung.shape[2] - np.median(chest.spine.x)
    half_a_chest = min(beside_spine) * VOXEL_MM < NARROWEST_SIDE_MM
    cut = half_a_chest or _cut_area_mm2(volume, chest, lung) > CUT_MM2
    if cut:
        notices.append(
            Notice("part of the lungs is outside the scan, so volumes are partial", "cut_off")
        )
    small = total_ml < PLAUSIBLE_ML[0] or lung_ml[1:].min() < PLAUSIBLE_SIDE_SHARE * total_ml
    if total_ml > PLAUSIBLE_ML[1] or (small and not cut):
        message = f"right {lung_ml[1]:.0f} mL and left {lung_ml[2]:.0f} mL are unusual for an adult"
        notices.append(Notice(message, "implausible_volume"))
    doubtful, share = (probability > 0.3) & (probability < 0.6), UNCERTAIN_SHARE
    if soft_rim:
        doubtful, share = doubtful & ~dilate(chest.aerated), UNCERTAIN_SHARE_OFF_THE_RIM
    if (doubtful_ml := np.count_nonzero(doubtful) * VOXEL_ML) > share * total_ml:
        notices.append(
            Notice(f"{doubtful_ml:.0f} mL of tissue may or may not be lung", "uncertain")
        )
    if air_ml.sum() < (1 - DENSE_SHARE) * total_ml:
        message = (
            f"{1 - air_ml.sum() / total_ml:.0%} of the mask is dense, where outlines are least sure"
        )
        notices.append(Notice(message, "much_dense_lung"))
    return notices
