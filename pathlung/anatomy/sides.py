"""Right and left lung apart."""

from dataclasses import dataclass

import numpy as np

from pathlung.imaging.grid import VOXEL_MM
from pathlung.imaging.morphology import dilate
from pathlung.stages.chest import Chest
from pathlung.stages.connectedness import compete, darkness

RIGHT, LEFT = 1, 2
SIDES = {"right": RIGHT, "left": LEFT}
# Lung this far from the midline is surely on that side, unless it has herniated.
SURE_MM = 45


@dataclass(frozen=True)
class AirSides:
    """RIGHT or LEFT for every working voxel by the midline, and for aerated lung by its walls."""

    by_midline: np.ndarray
    of_air: np.ndarray

    @classmethod
    def of(cls, chest: Chest) -> "AirSides":
        """The sides compete for air by fuzzy connectedness and so meet on the junction line,
        wherever it has moved to."""
        leftwards = chest.spine.leftwards(chest.hu.shape)
        left, air = leftwards > 0, chest.aerated
        sure = air & (np.abs(leftwards, out=leftwards) > SURE_MM / VOXEL_MM)
        seeds = np.zeros(air.shape, np.uint8)
        for side, half in ((RIGHT, ~left), (LEFT, left)):
            count = np.count_nonzero(sure & half)
            # A side whose air lies mostly near the midline holds the other lung's herniated edge.
            if count >= min(0.3 * np.count_nonzero(air & half), 0.05 * np.count_nonzero(sure)):
                seeds += (sure & half) * np.uint8(side)
        return cls(np.uint8(RIGHT) + left, compete(darkness(chest.hu) * air, seeds)[1])

    def spread(self, field: np.ndarray) -> np.ndarray:
        """A side for every working voxel, so that the boundary stage may reach past `field`.

        Air takes its side with it into the walls and vessels next to it. Dense lung has no
        junction line to show, and goes by the midline.
        """
        seeds = self.of_air + self.by_midline * (field & ~dilate(self.of_air > 0, 2))
        sides = compete(dilate(field, 2).view(np.uint8), seeds)[1]
        return sides + self.by_midline * (sides == 0)


def split_sides(chest: Chest, field: np.ndarray) -> np.ndarray:
    return AirSides.of(chest).spread(field)
