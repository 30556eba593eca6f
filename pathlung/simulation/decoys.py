"""Air that is not lung: in the bowel, in the chest wall, and round the patient."""

import numpy as np

from pathlung.imaging.components import fill_holes
from pathlung.imaging.filters import blur
from pathlung.imaging.grid import VOXEL_MM
from pathlung.imaging.morphology import IN_PLANE, bounding_box, convex_slices, dilate, erode
from pathlung.simulation.mimics import gut_content
from pathlung.simulation.noise import Random, any_voxel, ellipsoid, smooth_noise
from pathlung.simulation.subject import Subject


def add_bowel(chest: Subject, random: Random) -> None:
    """Loops of colon or a stomach, pressed against the underside of a dome."""
    under = np.logical_or.accumulate(chest.lung[::-1])[::-1] & ~np.logical_or.accumulate(chest.lung)
    room = under & ~dilate(chest.lung, int(random.choice([1, 1, 2, 3]))) & (chest.hu < 250)
    room &= erode(convex_slices(under), 2, IN_PLANE)
    near = erode(room, 3) & dilate(chest.lung, 12, (0,))
    for _ in range(random.integers(1, 4)):
        if (centre := any_voxel(near & (chest.left == (random.random() < 0.7)), random)) is None:
            continue
        radii = random.uniform(14, 45, 3) / VOXEL_MM * (1, *random.uniform(1, 1.6, 2))
        box = tuple(
            slice(max(int(c - 1.3 * r), 0), int(c + 1.3 * r) + 2)
            for c, r in zip(centre, radii, strict=True)
        )
        shape = room[box].shape
        outline = 1 + random.uniform(0, 0.12) * smooth_noise(shape, 25, random)
        loop = ellipsoid(shape, centre - [part.start for part in box], radii) < outline
        chest[box].paint(
            gut_content(shape, random), blur(loop & room[box], random.uniform(0.4, 0.8))
        )


def add_wall_air(chest: Subject, body: np.ndarray, random: Random) -> None:
    """Subcutaneous emphysema: air spreads in the fat, or in sheets and pockets."""
    cage = convex_slices(chest.lung) if random.random() < 0.75 else chest.lung
    wall = erode(body, int(random.integers(1, 3)), IN_PLANE) & (chest.hu < 150)
    level = cage.max(axis=(1, 2), keepdims=True)
    wall &= ~dilate(cage, int(random.integers(2, 6))) & dilate(level, 20, (0,))
    # Above and below the lungs, the middle of the body is not chest wall.
    wall &= level | ~erode(convex_slices(dilate(chest.lung, 20, (0,))), 2, IN_PLANE)
    field = smooth_noise(wall.shape, random.uniform(6, 40), random)
    air = (
        np.abs(field) < random.uniform(0.2, 0.6)
        if random.random() < 0.3
        else field > random.uniform(-2, 0.7)
    )
    if random.random() < 0.5:
        air &= chest.hu < -30
    air &= smooth_noise(wall.shape, 200, random) > random.uniform(-2.5, 0.3)
    chest.paint(random.uniform(-1000, -750), blur(air & wall, 0.5))


def add_surroundings(chest: Subject, body: np.ndarray, random: Random) -> None:
    """Arms and bedding, which close room air in, and foam of the density of lung."""
    shape = body.shape
    for _ in range(random.integers(1, 5)):
        centre = any_voxel(dilate(body, 8, IN_PLANE) & ~body, random)
        if centre is None:
            return
        radii = np.array([random.uniform(30, 200), *random.uniform(8, 32, 2)])
        distance, room = ellipsoid(shape, centre, radii), ~body
        if random.random() < 0.5:
            chest.paint(random.uniform(-90, 50), (distance < 1) & room)
        else:
            foam = random.uniform(-1000, -700) + random.normal(0, random.uniform(5, 60), shape[1:])
            chest.paint(random.uniform(-400, 200), (distance < 1 + random.uniform(0, 0.25)) & room)
            chest.paint(foam, (distance < 1) & room)


def add_device(chest: Subject, body: np.ndarray, random: Random) -> None:
    """A tracheostomy, or metal with its dark streak."""
    levels = np.flatnonzero(chest.airways.any(axis=(1, 2)))
    if len(levels) > 30 and random.random() < 0.5:
        z = levels[-random.integers(4, 24)]
        y, x = np.argwhere(chest.airways[z]).mean(axis=0).astype(int)
        chest.hu[max(z - 2, 0) : z + 2, :y, max(x - 2, 0) : x + 2] = -1000
    elif (centre := any_voxel(body & ~chest.lung, random)) is not None:
        chest.paint(-600, ellipsoid(body.shape, centre, random.uniform((2, 2, 8), (5, 5, 30))) < 1)
        chest.paint(3000, ellipsoid(body.shape, centre, random.uniform(1.5, 8, 3)) < 1)


def add_decoys(chest: Subject, random: Random) -> None:
    if random.random() < 0.4:
        levels, *plane = bounding_box(chest.lung, 2)
        add_bowel(chest[slice(max(levels.start - 24, 0), levels.stop), *plane], random)
    chosen = random.random(3) < (0.14, 0.2, 0.1)
    if chosen.any():
        body = fill_holes((chest.hu > -400) | chest.lung)
        for add, wanted in zip((add_wall_air, add_surroundings, add_device), chosen, strict=True):
            if wanted:
                add(chest, body, random)


def make_head(random: Random) -> Subject:
    """A skull with sinuses, which holds no lung."""
    shape = (72, 112, 112)
    centre = np.array(shape) / 2
    radius = ellipsoid(shape, centre, random.uniform((34, 34, 28), (60, 44, 38)))
    hu = np.select([radius < 0.85, radius < 0.93, radius < 1], [30, 900, 0], -1000).astype(
        np.float32
    )
    for _ in range(random.integers(1, 5)):
        sinus = ellipsoid(shape, centre + random.normal((-10, -20, 0), 6), random.uniform(4, 14, 3))
        hu[(sinus < 1) & (radius < 0.9)] = -990
    head = Subject.of(blur(hu, 0.5), np.zeros(shape, np.uint8))
    add_surroundings(head, radius < 1, random)
    return head
