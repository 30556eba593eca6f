"""What a simulated lesion is filled with, and how it meets the tissue round it."""

import numpy as np

from pathlung.imaging.filters import blur
from pathlung.imaging.morphology import convex_slices, dilate, erode
from pathlung.simulation.noise import Random, any_voxel, smooth_noise

SOLID_KINDS = ("mass", "hilar", "collapse")


def tissue_sample(hu: np.ndarray, lung: np.ndarray, random: Random) -> np.ndarray:
    """A cube from the middle of a solid organ, mostly the liver or the heart."""
    solid = erode((hu > -20) & (hu < 180) & convex_slices(dilate(lung, 12, (0,))), 2)
    for _ in range(2):
        solid = deeper if (deeper := erode(solid, 3)).any() else solid
    if (centre := any_voxel(solid, random)) is None:
        return np.full((1, 1, 1), 40, np.float32)
    return np.clip(hu[tuple(slice(max(c - 4, 0), c + 5) for c in centre)], -20, 180)


def lesion_fill(
    kind: str, hu: np.ndarray, body: np.ndarray, tissue: np.ndarray, random: Random
) -> np.ndarray:
    """The lesion's HU everywhere; `blend` decides where it shows."""
    shape = hu.shape
    if kind == "rind" and random.random() < 0.3:  # pneumothorax
        return random.normal(-995, 5, shape).astype(np.float32)
    if random.random() < 0.6:
        padding = [(0, max(n - have, 0)) for n, have in zip(shape, tissue.shape, strict=True)]
        fill = np.pad(tissue, padding, mode="symmetric")[: shape[0], : shape[1], : shape[2]]
    else:
        fill = tissue.mean() + random.standard_normal(shape, np.float32) * random.uniform(2, 16)
    # Often exactly as dense as the organs next to it, so that no edge gives it away.
    if random.random() < 0.65:
        # Collapsed lung takes up more contrast than muscle does.
        enhanced = kind in ("collapse", "lobe", "mass") and random.random() < 0.3
        fill = fill - tissue.mean() + random.uniform(*((60, 130) if enhanced else (5, 60)))
    if random.random() < 0.5:
        fill = fill + smooth_noise(shape, random.uniform(8, 40), random) * random.uniform(2, 16)

    pattern = random.random() * (0.5 if kind == "patchy" else 1.5 if kind in SOLID_KINDS else 1)
    if pattern < 0.22:  # ground glass that thickens into consolidation
        airless = random.uniform(0.5, 1) + 0.2 * smooth_noise(shape, random.uniform(6, 25), random)
        airless = np.clip(airless + 0.1 * smooth_noise(shape, 5, random), 0.15, 1)
        fill = hu + (fill - hu) * airless
    elif pattern < 0.36:  # air bronchograms: two fields are both near zero along curves
        first, second = (smooth_noise(shape, 22, random) for _ in range(2))
        tubes = np.hypot(first, second) < random.uniform(0.15, 0.35)
        fill = fill - blur(tubes, 0.5) * random.uniform(400, 1000)
    elif pattern < 0.42:  # honeycombing
        cysts = smooth_noise(shape, random.uniform(5, 9), random) > random.uniform(0, 0.8)
        fill = fill - blur(cysts, 0.45) * random.uniform(700, 950)
    elif pattern < 0.52:  # cavities
        holes = smooth_noise(shape, random.uniform(18, 40), random) > random.uniform(0.6, 1.4)
        share = blur(holes & erode(body, 2), 0.5)
        fill = fill + (-980 - fill) * share
    return fill.astype(np.float32)


def blend(
    hu: np.ndarray, fill: np.ndarray, body: np.ndarray, region: np.ndarray, random: Random
) -> np.ndarray:
    """Replace the air of `body`, and the dark line that it leaves in the voxels round it."""
    rim = dilate(body, 2) & region & ~body & ~erode(hu < -700)
    style = random.random()
    if style < 0.45:  # the fill covers all that is darker than fat, or some fat too
        rim &= hu < random.uniform(-130, -20)
        replaced = np.where(rim, fill, hu)
    elif style < 0.75:  # a mix of the fill and whatever tissue lies just outside
        outside = ~dilate(body) & (hu > -150)
        beyond = blur(np.clip(hu, -150, 150) * outside, 1) / (blur(outside, 1) + 1e-4)
        replaced = np.where(rim & (hu < beyond), (beyond + fill) / 2, hu)
    elif style < 0.93:  # the fill spills over the pleura
        replaced = np.where(rim & (dilate(body) | (hu < -150)) & (hu < 120), fill, hu)
    else:  # a thin layer of fat or air is left
        replaced = np.where(rim, np.maximum(hu, random.uniform(-300, -60)), hu)
    # Vessels full of contrast stay visible in some lesions.
    inside = np.maximum(fill, hu) if fill.mean() > -500 and random.random() < 0.4 else fill
    weight = blur(region, float(random.uniform(0.4, 1.0)))
    softened = np.where(body | (dilate(body) & ~region & (hu < -400)), inside, replaced)
    return np.where(hu < -400, hu + (softened - hu) * weight, softened).astype(np.float32)
