"""Pleural fluid: it layers along the back wall, fills the recess and can lie under the lung."""

import numpy as np

from pathlung.imaging.filters import blur
from pathlung.imaging.grid import VOXEL_MM
from pathlung.imaging.morphology import IN_PLANE, bounding_box, convex_slices, dilate, erode
from pathlung.simulation.disease import SMALLEST_LUNG_VOXELS
from pathlung.simulation.fills import blend
from pathlung.simulation.noise import Random, smooth_noise
from pathlung.simulation.subject import Subject


def add_fluid(chest: Subject, random: Random) -> None:
    depth_mm = float(np.exp(random.uniform(np.log(5), np.log(100))))
    for left in ((False,), (True,), (False, True))[random.integers(3)]:
        lung = chest.side(left)
        if lung.sum() > SMALLEST_LUNG_VOXELS:
            levels, *plane = bounding_box(lung, 4)
            box = (slice(max(levels.start - 16, 0), levels.stop), *plane)
            _pour(chest[box], lung[box], depth_mm / VOXEL_MM, random)
            depth_mm = max(depth_mm * random.uniform(0.2, 1.2), 5)


def _with_recess(chest: Subject, lung: np.ndarray, reach: int, random: Random) -> np.ndarray:
    """The pleural space: it goes on under the lung, between the ribs and the diaphragm."""
    space, slope = lung.copy(), random.uniform(0.05, 0.25)
    for step in range(1, reach + 1):
        ahead = round(step * slope)
        space[:-step, : lung.shape[1] - ahead] |= lung[step:, ahead:]
    # Smeared from head to foot, the ribs and the spine close into a wall.
    bone = dilate(dilate((chest.hu > 190) & ~erode(convex_slices(space), 5), 1, IN_PLANE), 3, (0,))
    return lung | (blur(space & ~bone & ~chest.lung | lung, 1.3) > 0.55) & ~chest.lung


def _pour(chest: Subject, lung: np.ndarray, depth: float, random: Random) -> None:
    shape = lung.shape
    reach = int(min(random.uniform(1, 6) + depth * random.uniform(0.1, 0.8), 16, shape[0] - 1))
    space = _with_recess(chest, lung, reach, random)
    z, y, x = np.ix_(*(np.arange(n, dtype=np.float32) for n in shape))
    levels = np.flatnonzero(lung.any(axis=(1, 2)))
    # Fluid climbs the wall, and its edges thin out to nothing.
    score = y + random.uniform(-0.12, 0.12) * x
    climb = random.uniform(0, 45)
    score = (score - blur(space, (2.0, 5.0, 5.0)) * climb) / np.float32(
        1 + climb * 0.4 / (5 + depth)
    )
    deepest = np.where(space, score, -99).max(axis=(1, 2))
    back = np.where(deepest > -99, deepest, deepest.max())
    back = blur(back[None, None], (0, 0, 4))[0, 0]
    # A little fluid follows the back wall up and down; much of it stands level.
    back += (np.median(back[levels]) - back) * min(depth / 25, 1)
    height = (z - levels[0]) / max(levels[-1] - levels[0], 1)
    top = random.uniform(0.45, 1.5) + depth / 30
    taper = np.clip((top - height) / 0.5, 0, 1) * np.clip(
        (z - levels[0] + reach) / (reach + 9), 0, 1
    )
    uneven = 1 + random.choice([0.05, 0.1, 0.35]) * smooth_noise(
        shape, random.uniform(50, 110), random
    )
    below = score - back[:, None, None] + depth * taper * uneven - 2 * (taper < 0.05)
    if depth > 5 and random.random() < 0.3:
        # Under the lung, the fluid takes the shape of the dome.
        floor = blur(np.where(lung.any(axis=0), lung.argmax(axis=0), levels[0])[None], (0, 3, 3))
        floor = np.minimum(floor, levels[0] + 0.35 * (levels[-1] - levels[0]))
        layer = floor + depth * random.uniform(0.2, 1) - z
        below = np.maximum(
            below, np.where(dilate(lung, 2) & (lung | ~space | (chest.hu < -130)), layer, -9)
        )
    region = below > 0
    fluid = region & space
    if not fluid.any():
        return
    fill = random.uniform(-5, 28) + random.standard_normal(shape, np.float32) * random.uniform(
        2, 11
    )
    if random.random() < 0.6:  # the diaphragm that it pushes away
        muscle = dilate(fluid & ~lung, int(random.integers(1, 3))) & space & ~fluid & ~dilate(lung)
        chest.paint(random.uniform(25, 70), blur(muscle, 0.5) * (chest.hu > -200))
    if depth > 6 and random.random() < 0.6:  # the lung that it presses flat
        thick = depth * random.uniform(0.05, 0.3) * (0.6 + smooth_noise(shape, 45, random))
        flat = lung & ~region & (below > -thick * np.clip(1.3 - height, 0, 1))
        fill += blur(flat, 0.6) * random.uniform(15, 90)
        chest.lesion |= flat
        region |= flat | dilate(flat, 2) & ~lung
    chest.hu[:] = blend(chest.hu, fill, fluid | region & lung, region, random)
    chest.lung |= fluid
    chest.fluid |= fluid
    chest.lesion &= ~fluid
