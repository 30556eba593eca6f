"""Seeds for fuzzy connectedness (paper, Eq. 1), drawn only from air that looks like lung."""

import numpy as np

from pathlung.imaging.components import Components
from pathlung.imaging.grid import VOXEL_ML, VOXEL_MM
from pathlung.imaging.morphology import IN_PLANE, bounding_box, dilate, erode
from pathlung.volume import slice_areas

BAND_HU = (-700, -400)
CANDIDATES = 16
# Bowel gas and airways hold no tissue. Emphysema comes close to them, but only in bulk.
GAS_HU = -935
BULK_GAS_HU = -972
BULK_ML = 500
SMALLEST_LUNG_ML = 30
SURE_LUNG_ML = 1200
EXPOSED_SHARE = 0.3
# A scan shorter than this is asked for the same cross-section instead of the same volume.
SHORT_SCAN_MM = 40


def _exposed(hu: np.ndarray, body: np.ndarray, piece: np.ndarray) -> bool:
    """Foam in a head rest has lung's density, but no chest wall between it and the room."""
    box = bounding_box(piece, 5)
    near = dilate(piece[box], 4, IN_PLANE)
    shell = dilate(near, 1, IN_PLANE) & ~near
    # Padding is flat, and borders on lung that the field of view cuts.
    room = ~body[box] & (hu[box] != np.roll(hu[box], 1, axis=2))
    return bool(np.count_nonzero(shell & room) > EXPOSED_SHARE * np.count_nonzero(shell))


def lung_cores(hu: np.ndarray, within: np.ndarray) -> np.ndarray:
    """The large, lung-like bodies of air without their rims, numbered. The rest is the forest's."""
    axes = (0, 1, 2) if len(hu) > 4 else (1, 2)
    pieces = Components(erode((hu < BAND_HU[1]) & within, 1, axes))
    sizes_ml = pieces.sizes * VOXEL_ML * max(1, SHORT_SCAN_MM / (len(hu) * VOXEL_MM))
    numbers = np.zeros(len(sizes_ml), np.uint8)
    largest_ml, lowest, highest = 0.0, 0, 0
    for number, label in enumerate(np.argsort(-pieces.sizes, kind="stable")[:24], 1):
        if sizes_ml[label] < (0.08 * largest_ml or SMALLEST_LUNG_ML):
            break
        own = pieces.only(int(label))
        gas_hu = BULK_GAS_HU if sizes_ml[label] > BULK_ML else GAS_HU
        if 2 * np.count_nonzero(own & (hu < gas_hu)) > pieces.sizes[label]:
            continue
        if sizes_ml[label] < SURE_LUNG_ML and _exposed(hu, within, own):
            continue
        areas = slice_areas(own)
        if not largest_ml:
            largest_ml, (lowest, highest) = sizes_ml[label], np.flatnonzero(areas)[[0, -1]]
        beside_largest = lowest <= areas @ np.arange(len(hu)) / areas.sum() <= highest
        if beside_largest or sizes_ml[label] > 0.5 * largest_ml:
            numbers[label] = number
    return pieces.paint(numbers)


def find_seeds(hu: np.ndarray, lungs: np.ndarray) -> np.ndarray:
    """One seed (z, y, x) for each piece of lung from `lung_cores`: none for an airless side.

    It is the darkest voxel in a few random 3x3x3 windows on the threshold band.
    """
    random = np.random.default_rng(0)
    window = np.indices((3, 3, 3)).reshape(3, -1).T - 1
    in_band, seeds = hu >= BAND_HU[0], []
    for label in range(1, lungs.max() + 1):
        own = lungs == label
        if not own.any():
            continue
        pool = np.flatnonzero(own & in_band if (own & in_band).any() else own)
        picked = np.stack(np.unravel_index(random.choice(pool, CANDIDATES), hu.shape), axis=1)
        points = np.clip(picked[:, None] + window, 0, np.array(hu.shape) - 1).reshape(-1, 3)
        points = points[lungs[*points.T] == label]
        seeds.append(points[hu[*points.T].argmin()])
    return np.array(seeds, dtype=np.int64).reshape(-1, 3)
