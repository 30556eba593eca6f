"""Gas in the stomach and colon, which a blurred diaphragm can join to the lung."""

import numpy as np

from pathlung.imaging.components import Components
from pathlung.imaging.grid import VOXEL_ML
from pathlung.imaging.morphology import bounding_box, dilate, erode
from pathlung.stages.connectedness import compete, darkness
from pathlung.volume import slice_areas

PURE_GAS_HU = -945
PARENCHYMA_HU = -880
SMALLEST_POCKET_ML = 2
MOST_POCKETS = 12
# Bullae and air in the pleura lie against the lung with more of their surface than this.
LARGEST_CONTACT_SHARE = 0.15
# A blurred diaphragm is still denser than this; emphysema meets the rest of the lung with no wall.
WALL_HU = -750


def without_bowel(hu: np.ndarray, air: np.ndarray, lung: np.ndarray) -> np.ndarray:
    """`air` less the pockets of gas that lie low and are mostly walled off from sure `lung`."""
    box, kept = bounding_box(air | lung, 2), np.zeros_like(air)
    kept[box] = _without_pockets(*(np.ascontiguousarray(a[box]) for a in (hu, air, lung)))
    return kept


def _without_pockets(hu: np.ndarray, air: np.ndarray, lung: np.ndarray) -> np.ndarray:
    pure = erode(air & (hu < PURE_GAS_HU))
    if np.count_nonzero(pure) * VOXEL_ML < SMALLEST_POCKET_ML:
        return air
    gas = Components(pure)
    below = slice_areas(air).cumsum()
    middle = np.searchsorted(below, below[-1] / 2)
    sizes = gas.sizes * (gas.levels()[1] < middle)
    pockets = [
        n for n in np.argsort(-sizes)[:MOST_POCKETS] if sizes[n] * VOXEL_ML >= SMALLEST_POCKET_ML
    ]
    if not pockets:
        return air
    numbers = np.zeros(len(sizes), np.uint8)
    numbers[pockets] = np.arange(2, len(pockets) + 2)
    seeds = gas.paint(numbers)
    # The rim of a pocket has lung's density too, so lung starts well away from both.
    seeds[erode(lung, 2) & ~dilate(seeds > 0, 5) & (hu > PARENCHYMA_HU)] = 1
    winner = compete(darkness(hu) * air, seeds)[1]
    kept = air.copy()
    for number in numbers[pockets]:
        pocket = winner == number
        rim = dilate(pocket) & ~pocket
        touching = rim & (winner == 1)
        wall = hu[dilate(touching) & (pocket | touching)]
        walled = not len(wall) or np.median(wall) > WALL_HU
        if walled and touching.sum() < LARGEST_CONTACT_SHARE * rim.sum():
            kept &= ~pocket
    if np.array_equal(kept, air) or not (kept & lung).any():
        return air
    # What hung on the bowel alone goes with it.
    pieces = Components(kept)
    return pieces.paint(pieces.sizes > 0.01 * pieces.sizes.max())
