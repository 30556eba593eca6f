"""Where the two lungs touch, their border is the thin line of pleura between them."""

import numpy as np

from pathlung.imaging.morphology import bounding_box, dilate
from pathlung.labels import LEFT, RIGHT
from pathlung.stages.connectedness import compete

# The line lies within this many voxels of the prior's border.
REACH_VOXELS = 8
# Air thinner than this is all alike, so that with no line the prior's border stands.
OPEN_HU = -800


def follow_junction(hu: np.ndarray, aerated: np.ndarray, left: np.ndarray) -> np.ndarray:
    """`left`, after the sides have competed by fuzzy connectedness for the air where they touch."""
    touching = dilate(aerated & left) & aerated & ~left
    if not touching.any():
        return left
    box, left = bounding_box(touching, REACH_VOXELS + 3), left.copy()
    air, open_to_both = aerated[box], dilate(touching[box], REACH_VOXELS)
    darkness = np.interp(hu[box], (OPEN_HU, 0), (255, 1)) * air
    sides = compete(darkness, np.where(left[box], LEFT, RIGHT) * (air & ~open_to_both))[1]
    # Air takes its side with it into the wall beside it.
    sides = compete(dilate(air, 2) & open_to_both, sides)[1]
    left[box] = np.where(sides > 0, sides == LEFT, left[box])
    return left
