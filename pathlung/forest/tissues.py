"""Maps of fat, bone and soft tissue on the context grid. They need nothing but HU."""

from dataclasses import dataclass

import numpy as np

from pathlung.forest.probes import Features
from pathlung.forest.spine import boniness
from pathlung.imaging.filters import blur, shrink
from pathlung.imaging.morphology import dilate, distance_to

FAT_HU = -30


@dataclass(frozen=True)
class Tissues:
    """`fat` is its share of each cell. The others hold maps by the name of their descriptor."""

    fat: np.ndarray
    sharp: Features
    smooth: Features
    distances: Features


def map_tissues(hu: np.ndarray) -> Tissues:
    # The rim of air has fat's density, and is not fat.
    fat = shrink((hu < FAT_HU) & ~dilate(hu < -300))
    bone, soft = shrink(boniness(hu)), shrink(np.clip(hu, -200, 200))
    # Smeared from head to foot, the ribs close into a wall.
    sharp = {"soft": soft, "fat": blur(fat, 0.7), "wall": blur(bone, (2.5, 0.5, 0.5))}
    smooth = {
        "soft_5": blur(soft, 1), "fat_8": blur(fat, 1.6), "fat_16": blur(fat, 3.2),
        "bone_4": blur(bone, 0.8), "bone_12": blur(bone, 2.4),
    }  # fmt: skip
    distances = {
        "fat_distance": distance_to(fat > 0.3, 10),
        "bone_distance": distance_to(bone > 0.25, 14),
    }
    return Tissues(fat, sharp, smooth, distances)
