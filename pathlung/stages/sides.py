"""Right and left lung apart."""

import numpy as np

from pathlung.stages.chest import Chest
from pathlung.stages.connectedness import compete, darkness
from pathlung.stages.grid import VOXEL_MM
from pathlung.stages.morphology import dilate

RIGHT, LEFT = 1, 2
SIDES = {"right": RIGHT, "left": LEFT}
# Lung this far from the midline is surely on that side, unless it has herniated.
SURE_MM = 45


def split_sides(chest: Chest, field: np.ndarray) -> np.ndarray:
    """RIGHT or LEFT for every working voxel, so that the boundary stage may reach past `field`.

    The sides compete for air by fuzzy connectedness and so meet on the junction line, wherever
    it has moved to. Dense lung has no such line to show, and goes by the midline.
    """
    leftwards = chest.spine.leftwards(field.shape) * np.float32(VOXEL_MM)
    by_midline = np.uint8(RIGHT) + (leftwards > 0)
    air = chest.aerated
    sure = air & (np.abs(leftwards) > SURE_MM)
    seeds = by_midline * sure
    counts = np.bincount(by_midline[sure], minlength=3)
    in_air = np.bincount(by_midline[air], minlength=3)
    for side in (RIGHT, LEFT):
        # A side whose air lies mostly near the midline holds the other lung's herniated edge.
        if counts[side] < 0.3 * in_air[side] and counts[side] < 0.05 * counts.sum():
            seeds[seeds == side] = 0
    sides = compete(darkness(chest.hu) * air, seeds)[1]
    # Air takes its side with it into the walls and vessels next to it.
    rest = field & (sides == 0)
    seeds = np.where(rest & ~dilate(sides > 0, 2), by_midline, sides)
    sides = compete(dilate(field, 2).view(np.uint8), seeds)[1]
    return np.where(sides > 0, sides, by_midline)
