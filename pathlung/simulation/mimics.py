"""Healthy tissue that takes the lung's place and looks like disease, but is not lung."""

import numpy as np

from pathlung.imaging.filters import blur
from pathlung.imaging.grid import VOXEL_MM
from pathlung.imaging.morphology import bounding_box, dilate
from pathlung.simulation.disease import Random, smooth_noise

HuAndLung = tuple[np.ndarray, np.ndarray]


def raise_diaphragm(hu: np.ndarray, lung: np.ndarray, own: np.ndarray, random: Random) -> HuAndLung:
    """The organs under one lung (`own`) move up inside the ribs, as in paralysis or collapse."""
    footprint = own.any(axis=0)
    rise = random.uniform(10, 65) / VOXEL_MM
    rows = np.linspace(-1, 1, hu.shape[1])[:, None] * random.uniform(-0.3, 1)
    shift = rise * np.clip(
        1 + rows + 0.15 * smooth_noise((1, *footprint.shape), 90, random)[0], 0, 2
    )
    z = np.arange(len(hu))[:, None, None]
    source = np.clip(np.rint(z - shift), 0, len(hu) - 1).astype(np.int64)
    moved, moved_lung = (np.take_along_axis(image, source, 0) for image in (hu, own))
    under = (z - shift < own.argmax(axis=0) + 2) & footprint & (z >= shift)
    # Bone and chest wall that slid in from below would be nonsense; the organ stands in for them.
    organ = moved[under & ~dilate(moved_lung) & (moved > 0) & (moved < 150)]
    if len(organ) < 100:
        return hu, lung
    foreign = (moved > 150) | ((moved < -150) & ~dilate(moved_lung, 2) & (random.random() < 0.5))
    moved = np.where(foreign, random.choice(organ, hu.shape), moved)
    hu = np.where(under & ~dilate(lung & ~own) & (hu < 150), moved, hu)
    gone = under & own & ~moved_lung
    # The dark line of the old pleura must go with the lung that it bordered.
    rim = dilate(gone, 2) & ~dilate(lung & ~gone) & (hu < -130) & ~under
    return np.where(rim, np.median(organ), hu).astype(np.float32), lung & ~gone


def unfold_aorta(hu: np.ndarray, lung: np.ndarray, left: np.ndarray, random: Random) -> HuAndLung:
    """The descending aorta bows out into the left lung, as it does with age."""
    levels, rows, _ = bounding_box(left)
    row = round(rows.start + (rows.stop - rows.start) * random.uniform(0.62, 0.78))
    touching = left[:, row].any(axis=1)
    if touching.sum() < 20:
        return hu, lung
    z, y, x = np.ix_(*map(np.arange, hu.shape))
    height = (z - levels.start) / (levels.stop - levels.start) / random.uniform(0.75, 0.88)
    radius, bow = random.uniform(12, 19) / VOXEL_MM, random.uniform(8, 26) / VOXEL_MM
    medial = np.percentile(left[touching, row].argmax(axis=1), 40)
    column = medial - radius + bow * np.sin(np.pi * np.clip(height, 0, 1)) ** 0.6
    # At its top it arches forwards.
    ahead = np.maximum(height - 0.8, 0) ** 2 * 25 * (35 / VOXEL_MM)
    tube = (np.hypot(y - row + ahead, np.maximum(x - column, 0)) < radius) & (height < 1)
    blood = random.choice([40, 40, 110, 200]) + random.normal(0, 6, hu.shape)
    tube &= (x > medial - 2 * radius) & dilate(left, 2) & (left | (hu < -130))
    return (hu + (blood - hu) * blur(tube, 0.5)).astype(np.float32), lung & ~tube


def add_mimics(hu: np.ndarray, lung: np.ndarray, sides: np.ndarray, random: Random) -> HuAndLung:
    if random.random() < 0.4:
        for side in ((1,), (2,), (1,), (2,), (1, 2))[random.integers(5)]:
            hu, lung = raise_diaphragm(hu, lung, lung & (sides == side), random)
    if random.random() < 0.25:
        hu, lung = unfold_aorta(hu, lung, lung & (sides == 2), random)
    return hu, lung
