"""Simulated lung disease, painted into a real chest on the working grid.

A forest learns a simulator if it can, so every choice here is drawn anew for each lesion.
"""

from typing import Any

import numpy as np

from pathlung.imaging.filters import blur, resample
from pathlung.imaging.grid import VOXEL_MM
from pathlung.imaging.morphology import bounding_box, convex_slices, dilate, erode

Random = np.random.Generator

KINDS = ("mass", "lobe", "dependent", "whole", "patchy", "rind")
KIND_SHARES = (0.34, 0.17, 0.18, 0.17, 0.09, 0.05)


def smooth_noise(shape: tuple[int, ...], scale_mm: float, random: Random) -> np.ndarray:
    """A random field of unit spread whose features are about `scale_mm` wide."""
    step = max(scale_mm / VOXEL_MM / 2, 1)
    fine = tuple(np.arange(n + 1.0) for n in shape)
    coarse = tuple(np.arange(0, n + step, step) for n in shape)
    noise = blur(random.standard_normal([len(e) - 1 for e in coarse], np.float32), 0.8)
    if step > 1:
        noise = blur(resample(noise, coarse, fine), min(step / 2, 3.0))
    return (noise - noise.mean()) / (noise.std() + 1e-6)


def add_disease(
    hu: np.ndarray, lung: np.ndarray, sides: np.ndarray, random: Random
) -> tuple[np.ndarray, np.ndarray]:
    """One to five lesions. Returns the new HU and the new lung field, which a mass can widen."""
    hu, lung = hu.copy(), lung.copy()
    tissue = _tissue_sample(hu, lung, random)
    box = bounding_box(lung, 4)
    present = [side for side in (1, 2) if np.count_nonzero(lung & (sides == side)) > 500]
    # Masses are small and turn up in the most varied places, so it takes more of them.
    kinds = [str(random.choice(KINDS, p=KIND_SHARES)), *["mass"] * random.choice([0, 1, 2, 3])]
    if random.random() < 0.15:
        kinds.append(str(random.choice(["lobe", "dependent", "patchy"])))
    for kind in kinds if present else []:
        both = kind in ("dependent", "patchy") and random.random() < 0.65
        target = lung[box] if both else lung[box] & (sides[box] == random.choice(present))
        region = _region(kind, target, random)
        if not (region & target).any():
            continue
        body = region & target
        if kind == "mass" and random.random() < 0.4:
            # A tumour also grows into the hilum, and pushes the diaphragm away.
            body = region & convex_slices(target) & dilate(target, 7) & (hu[box] < 150)
            lung[box] |= body
        fill = _fill(kind, hu[box], body, tissue, random)
        hu[box] = _blend(hu[box], fill, body, region & ~(lung[box] & ~target & ~body), random)
    return hu, lung


def _region(kind: str, lung: np.ndarray, random: Random) -> np.ndarray:
    """Where the disease would be if the pleura did not stop it."""
    axes: list[Any] = list(np.indices(lung.shape, dtype=np.float32, sparse=True))
    if kind == "whole":
        return np.ones(lung.shape, bool)
    wobble = smooth_noise(lung.shape, random.uniform(20, 50), random)
    if kind == "mass":
        radius = random.uniform(18, 58) / VOXEL_MM
        surface = np.argwhere(lung & ~erode(lung) & (blur(lung, 4) > 0.3))
        surface = surface if len(surface) else np.argwhere(lung)
        centre = surface[random.integers(len(surface))]
        inwards = surface.mean(axis=0) - centre
        centre = (
            centre + inwards / (np.linalg.norm(inwards) + 1) * random.uniform(-0.2, 0.7) * radius
        )
        stretch = random.uniform(0.8, 1.25, 3)
        squared = sum(((a - c) / s) ** 2 for a, c, s in zip(axes, centre, stretch, strict=True))
        return np.sqrt(squared) < radius * (1 + random.uniform(0, 0.12) * wobble)
    if kind == "patchy":
        score = smooth_noise(lung.shape, random.uniform(15, 45), random)
        score = score + axes[1] * random.uniform(0, 0.04) - blur(lung, 4) * random.uniform(0, 3)
        share = random.uniform(0.15, 0.6)
    elif kind == "rind":
        tilt = sum(a * random.normal(0, 0.004) for a in axes)
        score, share = tilt - blur(lung, 5) + 0.03 * wobble, random.uniform(0.1, 0.45)
    else:
        if kind == "dependent":
            normal = np.array([-random.uniform(0, 0.6), 1, 0]) * (random.random(3) < (0.7, 1, 1))
        else:
            normal = random.normal(0, 1, 3) * random.choice([0.1, 0.4, 2])
            # A lower lobe ends at the oblique fissure. A level top would be the diaphragm's.
            normal += (1, 0, 0) if random.random() < 0.65 else (-0.7, 0.9, 0)
        normal /= np.linalg.norm(normal)
        score = wobble * random.uniform(0, 3) + sum(
            a * n for a, n in zip(axes, normal, strict=True)
        )
        if kind == "dependent":  # fluid climbs the wall
            score = score - blur(lung, 5) * random.choice([0, random.uniform(0, 30)])
        share = random.uniform(0.12, 0.6)
    return score > np.quantile(score[lung], 1 - share)


def _tissue_sample(hu: np.ndarray, lung: np.ndarray, random: Random) -> np.ndarray:
    """A cube from the middle of a solid organ, mostly the liver or the heart."""
    solid = (hu > -20) & (hu < 180) & convex_slices(dilate(lung, 12, (0,)))
    centres = np.argwhere(erode(solid, 2))
    for steps in (5, 8):
        deeper = np.argwhere(erode(solid, steps))
        centres = deeper if len(deeper) else centres
    if not len(centres):
        return np.full((1, 1, 1), 40, np.float32)
    centre = centres[random.integers(len(centres))]
    return np.clip(hu[tuple(slice(max(c - 4, 0), c + 5) for c in centre)], -20, 180)


def _fill(
    kind: str, hu: np.ndarray, body: np.ndarray, tissue: np.ndarray, random: Random
) -> np.ndarray:
    """The lesion's HU everywhere; `_blend` decides where it shows."""
    shape = hu.shape
    if kind == "rind" and random.random() < 0.3:  # pneumothorax
        return random.normal(-995, 5, shape).astype(np.float32)
    if random.random() < 0.6:
        padding = [(0, max(n - have, 0)) for n, have in zip(shape, tissue.shape, strict=True)]
        fill = np.pad(tissue, padding, mode="symmetric")[: shape[0], : shape[1], : shape[2]]
    else:
        fill = tissue.mean() + random.standard_normal(shape, np.float32) * random.uniform(2, 16)
    # Often exactly as dense as the organs next to it, so that no edge gives it away.
    if random.random() < 0.6:
        fill = fill - tissue.mean() + random.uniform(5, 60)
    if random.random() < 0.5:
        fill = fill + smooth_noise(shape, random.uniform(8, 40), random) * random.uniform(2, 16)

    pattern = random.random() * (0.5 if kind == "patchy" else 1.25 if kind == "mass" else 1)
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


def _blend(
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
