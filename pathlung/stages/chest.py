"""What the stages before the forest know about a chest."""

from dataclasses import dataclass

import numpy as np

from pathlung.anatomy.spine import Spine
from pathlung.forest.tissues import Tissues
from pathlung.stages.ribcage import RibCage
from pathlung.volume import Edges


@dataclass(frozen=True)
class Chest:
    """Arrays on the working grid, cropped to the chest. `seeds` are voxel indices (n, 3)."""

    hu: np.ndarray
    edges_mm: Edges
    body: np.ndarray
    spine: Spine
    seeds: np.ndarray
    airways: np.ndarray
    aerated: np.ndarray
    cage: RibCage
    tissues: Tissues
