"""Which tissue may or may not be lung, and how much of it there is."""

from dataclasses import dataclass

import numpy as np

from pathlung.imaging.components import Components
from pathlung.imaging.filters import blur
from pathlung.imaging.grid import VOXEL_ML
from pathlung.imaging.morphology import dilate, erode
from pathlung.stages.chest import Chest, Decision

# Between these log odds the prior has not made up its mind.
UNSURE_SCORE = 2.0
RIM_VOXELS = 2


@dataclass(frozen=True)
class Doubt:
    """`tissue` is on the working grid. `worst` is a voxel in its largest piece."""

    tissue: np.ndarray
    total_ml: float
    largest_ml: float
    worst: tuple[int, ...]


def find_doubt(chest: Chest, decision: Decision) -> Doubt:
    """The prior is unsure of it, or the method decided otherwise. A thin rim is no doubt, but the
    share of those voxels that is lung."""
    score = chest.prior.score
    unsure = (np.abs(score) < UNSURE_SCORE) | ((score > 0) != (decision.field > 0.5))
    cores = erode(unsure & ~chest.aerated, RIM_VOXELS)
    pieces = Components(dilate(cores, RIM_VOXELS))
    largest = int(pieces.sizes.argmax())
    # With no doubt at all, the thick of the lung is as good a place as any.
    place = (cores & pieces.only(largest) if largest else score > 0)[::2, ::2, ::2]
    worst = np.array(np.unravel_index(blur(place, 2.0).argmax(), place.shape)) * 2
    sizes_ml = pieces.sizes * VOXEL_ML
    return Doubt(
        pieces.paint(sizes_ml > 0),
        float(sizes_ml.sum()),
        float(sizes_ml.max()),
        tuple(worst.tolist()),
    )
