"""Tissue that takes the lung's place and looks like disease, but is not lung."""

import numpy as np

from pathlung.imaging.filters import blur
from pathlung.imaging.grid import VOXEL_MM
from pathlung.imaging.morphology import bounding_box, dilate
from pathlung.simulation.noise import Random, ellipsoid, smooth_noise
from pathlung.simulation.subject import Subject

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


def _between_lungs(chest: Subject, up: float, back: float) -> np.ndarray:
    """The point on the midline at these shares of the lungs' height and depth."""
    z, y, _ = (
        part.start + share * (part.stop - part.start)
        for part, share in zip(bounding_box(chest.lung), (up, back, 0), strict=True)
    )
    return np.array([z, y, chest.left[int(z), int(y)].argmax()])


def _displace(chest: Subject, region: np.ndarray, hu: np.ndarray | float) -> None:
    chest.paint(hu, blur(region, 0.5))
    chest.lung &= ~region


def add_pericardial_fluid(chest: Subject, random: Random) -> None:
    """A layer round the heart, outside its fat."""
    centre = _between_lungs(chest, 0.36, 0.3) + np.array([0, 0, 6])
    sac = ellipsoid(chest.hu.shape, centre, np.array([27, 25, 36]) * random.uniform(0.95, 1.15)) < 1
    core = sac & ~chest.lung & (chest.hu > -200)
    swollen = blur(dilate(blur(core, 4) > 0.62, int(random.integers(4, 9))), 3) > 0.5
    rim = dilate(chest.lung & swollen, 2) & ~chest.lung & (chest.hu < -110)
    chest.paint(random.uniform(-90, 10), rim)
    _displace(chest, swollen & chest.lung, random.uniform(5, 30))


def add_hernia(chest: Subject, random: Random) -> None:
    """The stomach behind the heart, with its wall, and air over fluid or food."""
    centre = _between_lungs(chest, random.uniform(0.15, 0.35), random.uniform(0.45, 0.55))
    centre[2] += random.normal(2, 4)
    radii = random.uniform(18, 46) / VOXEL_MM * random.uniform(0.8, 1.25, 3) * (1.1, 0.8, 1.15)
    inside = (1 - ellipsoid(chest.hu.shape, centre, radii)) * radii.min()
    y = np.arange(chest.hu.shape[1])[:, None]
    air = (inside > random.uniform(0.7, 3)) & (y < centre[1] + radii[1] * random.uniform(-0.3, 1.3))
    free = (chest.hu < 220) | (inside > 2)
    _displace(chest, (inside > -random.choice([0, 1, 3])) & free, -85)
    _displace(chest, (inside > 0) & free, random.uniform(20, 60))
    _displace(chest, air, gut_content(chest.hu.shape, random))


def gut_content(shape: tuple[int, ...], random: Random) -> np.ndarray | float:
    """Gas, or stool, whose bubbles can give it the density of lung."""
    if random.random() < 0.45:
        return random.uniform(-1005, -940)
    bubbles = smooth_noise(shape, random.uniform(3, 9), random) * random.uniform(60, 380)
    return np.clip(random.uniform(-800, -250) + bubbles, -1000, 50)


def add_mimics(chest: Subject, random: Random) -> None:
    """To a chest with both its lungs, and no fluid whose outline these would spoil."""
    if random.random() < 0.3:
        for left in ((False,), (True,), (False,), (True,), (False, True))[random.integers(5)]:
            box = (slice(None), *bounding_box(chest.side(left), 3)[1:])
            part = chest[box]
            part.hu[:], part.lung[:] = raise_diaphragm(part.hu, part.lung, part.side(left), random)
    part = chest[bounding_box(chest.lung, 8)]
    if random.random() < 0.25:
        part.hu[:], part.lung[:] = unfold_aorta(part.hu, part.lung, part.side(True), random)
    if random.random() < 0.08:
        add_pericardial_fluid(part, random)
    if random.random() < 0.14:
        add_hernia(part, random)
