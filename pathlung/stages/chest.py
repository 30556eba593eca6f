"""What the stages hand to each other. Arrays are on the working grid, cropped to the chest."""

from dataclasses import dataclass

import numpy as np

from pathlung.stages.ribcage import RibCage
from pathlung.volume import Edges


@dataclass(frozen=True)
class Prior:
    """What the network expects. `score` is the log odds of `lung`, which like `fluid` is a
    probability. `left` holds for every voxel, lung or not."""

    score: np.ndarray
    lung: np.ndarray
    left: np.ndarray
    fluid: np.ndarray
    airways: np.ndarray


@dataclass(frozen=True)
class Chest:
    """All that comes before a method. `seeds` are voxel indices (n, 3), and `roll` is in
    radians."""

    hu: np.ndarray
    edges_mm: Edges
    roll: float
    prior: Prior
    seeds: np.ndarray
    aerated: np.ndarray
    cage: RibCage


@dataclass(frozen=True)
class Decision:
    """A method's answer. `field` is the lung field from 0 to 1, with its surface at one half.

    `images` are what only this method has to show, by name.
    """

    aerated: np.ndarray
    probability: np.ndarray
    field: np.ndarray
    images: dict[str, np.ndarray]
    # How much the field is blurred before its boundary is drawn, in voxels.
    smoothing: float = 1.2
