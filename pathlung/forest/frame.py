"""The anatomy that the context descriptors of format 1 are measured from."""

from dataclasses import dataclass

import numpy as np

from pathlung.compute.threads import concurrently
from pathlung.forest.spine import Spine, find_spine
from pathlung.forest.tissues import Tissues, map_tissues
from pathlung.stages.chest import Chest
from pathlung.stages.ribcage import RibCage


@dataclass(frozen=True)
class Frame:
    hu: np.ndarray
    aerated: np.ndarray
    airways: np.ndarray
    cage: RibCage
    spine: Spine
    tissues: Tissues

    @classmethod
    def of(cls, chest: Chest) -> "Frame":
        spine, tissues = concurrently(
            lambda: find_spine(chest.hu, chest.cage.body, chest.prior.lung > 0.5),
            lambda: map_tissues(chest.hu),
        )
        return cls(chest.hu, chest.aerated, chest.prior.airways, chest.cage, spine, tissues)
