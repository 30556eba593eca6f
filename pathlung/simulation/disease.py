"""Simulated lung disease, painted into a real chest.

A model learns a simulator if it can, so every choice here is drawn anew for each lesion.
"""

from collections.abc import Sequence
from typing import Any

import numpy as np

from pathlung.imaging.filters import blur, resample
from pathlung.imaging.grid import VOXEL_MM
from pathlung.imaging.morphology import bounding_box, convex_slices, dilate, erode
from pathlung.simulation.fills import blend, lesion_fill, tissue_sample
from pathlung.simulation.noise import Random, any_voxel, ellipsoid, smooth_noise
from pathlung.simulation.subject import Subject

KINDS = {
    "mass": 0.12, "hilar": 0.16, "collapse": 0.17, "lobe": 0.16, "dependent": 0.12, "base": 0.06,
    "whole": 0.1, "patchy": 0.06, "rind": 0.05,
}  # fmt: skip
SMALLEST_LUNG_VOXELS = 2000

# A real tumour in a box of working voxels: HU and its mask.
Tumour = tuple[np.ndarray, np.ndarray]


def add_disease(
    chest: Subject, random: Random, tumours: Sequence[Tumour] = (), shrunk: bool | None = None
) -> None:
    """One to four lesions. A lung that has `shrunk` (True for the left) is the likelier ill."""
    sides = [left for left in (False, True) if chest.side(left).sum() > SMALLEST_LUNG_VOXELS]
    if not sides:
        return
    tissue = tissue_sample(chest.hu, chest.lung, random)
    # Masses are small and turn up in the most varied places, so it takes more of them.
    kinds = [random.choice(list(KINDS), p=list(KINDS.values()))]
    kinds += list(random.choice(["mass", "mass", "hilar", "collapse"], random.choice([0, 1, 2, 3])))
    for number, kind in enumerate(map(str, kinds)):
        left = shrunk if shrunk in sides and not number else bool(random.choice(sides))
        both = kind in ("dependent", "patchy", "base") and random.random() < 0.65
        target = chest.lung if both else chest.side(bool(left))
        box = bounding_box(target, 5)
        part, target = chest[box], target[box]
        if kind in ("mass", "hilar"):
            _add_mass(part, target, kind, bool(left), tissue, tumours, random)
        else:
            _fill(part, target, _region(kind, target, bool(left), random), kind, tissue, random)


def _fill(
    chest: Subject, target: np.ndarray, region: np.ndarray, kind: str, tissue: np.ndarray,
    random: Random, real: np.ndarray | None = None,
) -> None:  # fmt: skip
    """`region` is where the disease would be if the border of `target` did not stop it."""
    body = region & target & ~chest.fluid
    if body.any():
        fill = lesion_fill(kind, chest.hu, body, tissue, random) if real is None else real
        chest.hu[:] = blend(chest.hu, fill, body, region & (body | ~chest.lung), random)
        chest.lung |= body
        chest.lesion |= body


def _hilum(chest: Subject, lung: np.ndarray, left: bool, random: Random) -> np.ndarray | None:
    """A point on the lung's inner face, near its middle or its bronchus."""
    middle = np.argwhere(lung[::2, ::2, ::2]).mean(axis=0) * 2 + (6, -2, -18 if left else 18)
    near = ellipsoid(lung.shape, middle, np.array([22, 16, 16])) < 1
    if random.random() < 0.5 and (by_bronchus := near & dilate(chest.airways, 6)).any():
        near = by_bronchus
    return any_voxel(lung & ~erode(lung) & near, random)


def _add_mass(
    chest: Subject, lung: np.ndarray, kind: str, left: bool, tissue: np.ndarray,
    tumours: Sequence[Tumour], random: Random,
) -> None:  # fmt: skip
    radius = random.uniform(*((10, 34) if kind == "hilar" else (10, 56))) / VOXEL_MM
    centre = _hilum(chest, lung, left, random) if kind == "hilar" else None
    if centre is None and (centre := any_voxel(lung & ~erode(lung), random)) is None:
        return
    inwards = np.argwhere(lung[::3, ::3, ::3]).mean(axis=0) * 3 - centre
    centre = centre + inwards / (np.linalg.norm(inwards) + 1) * random.uniform(-0.2, 0.8) * radius
    box = tuple(slice(max(int(c - 1.6 * radius) - 3, 0), int(c + 1.6 * radius) + 4) for c in centre)
    reach = lung
    if random.random() < (0.75 if kind == "hilar" else 0.3):
        # A tumour also grows into the hilum, and pushes the diaphragm away.
        grown = convex_slices(lung) & dilate(lung, int(random.integers(2, 7)))
        reach = lung | (grown & (chest.hu < 130) & ~chest.airways & ~chest.lung)
    chest, real = chest[box], None
    shape = chest.hu.shape
    if min(shape) < 2:
        return
    if tumours and random.random() < 0.3:
        real, region = _moved(tumours[int(random.integers(len(tumours)))], shape, random)
    else:
        centre -= [part.start for part in box]
        outline = 1 + random.uniform(0, 0.16) * smooth_noise(shape, random.uniform(12, 50), random)
        outline += random.choice([0, 0.08]) * smooth_noise(shape, 6, random)
        region = ellipsoid(shape, centre, radius * random.uniform(0.7, 1.3, 3)) < outline
    _fill(chest, reach[box], region, kind, tissue, random, real)


def _moved(tumour: Tumour, shape: tuple[int, ...], random: Random) -> Tumour:
    """Another patient's tumour, turned and scaled to fill `shape`."""
    order, flips = random.permutation(3), tuple(axis for axis in range(3) if random.random() < 0.5)
    hu, mask = (np.flip(image.transpose(order), flips) for image in tumour)
    source, target = ([np.linspace(0, 1, n + 1) for n in size] for size in (hu.shape, shape))
    hu, share = (resample(image, tuple(source), tuple(target)) for image in (hu, mask))
    inside = blur(share, 0.7) > 0.5
    return np.where(inside, hu + random.normal(0, 15), 30), inside


def _region(kind: str, lung: np.ndarray, left: bool, random: Random) -> np.ndarray:
    if kind == "whole":
        return np.ones(lung.shape, bool)
    axes: list[Any] = list(np.indices(lung.shape, dtype=np.float32, sparse=True))
    wobble = smooth_noise(lung.shape, random.uniform(20, 50), random)

    def along(normal: np.ndarray) -> np.ndarray:
        unit = (normal / np.linalg.norm(normal)).astype(np.float32)
        return axes[0] * unit[0] + axes[1] * unit[1] + axes[2] * unit[2]

    share = random.uniform(0.1, 0.6)
    if kind == "patchy":
        score = smooth_noise(lung.shape, random.uniform(15, 45), random)
        score = score + axes[1] * random.uniform(0, 0.04) - blur(lung, 4) * random.uniform(0, 3)
    elif kind == "rind":
        tilt = sum(a * random.normal(0, 0.004) for a in axes)
        score, share = tilt - blur(lung, 5) + 0.03 * wobble, random.uniform(0.1, 0.45)
    elif kind == "base":
        score = along(np.array([-1, *random.normal(0, 0.15, 2) * random.choice([0, 1])]))
        score, share = score + wobble * random.choice([0, 1]), random.uniform(0.04, 0.25)
    elif kind == "collapse":
        # A lobe shrinks to a wedge against the mediastinum: above, in front, or behind and below.
        up, back = ((1, -0.3), (0.3, 0.8), (-0.5, -1), (-0.6, 1))[random.integers(4)]
        normal = np.array([up, back, random.uniform(0.3, 2.5) * (-1 if left else 1)])
        score = along(normal + random.normal(0, 0.25, 3)) + wobble * random.uniform(0, 1.5)
        score, share = score - blur(lung, 5) * random.uniform(0, 12), random.uniform(0.02, 0.2)
    else:
        if kind == "dependent":
            normal = np.array([-random.uniform(0, 0.6) * (random.random() < 0.7), 1, 0])
        else:
            normal = random.normal(0, 1, 3) * random.choice([0.1, 0.4, 2])
            # A lower lobe ends at the oblique fissure. A level top would be the diaphragm's.
            normal += (1, 0, 0) if random.random() < 0.6 else (-0.7, 0.9, 0)
        score = along(normal) + wobble * random.uniform(0, 3)
    return score > np.quantile(score[lung][::7], 1 - share)


def add_emphysema(chest: Subject, random: Random) -> None:
    """Up to both lungs as empty as room air. Vessels stay, unless it is a bulla."""
    chest = chest[bounding_box(chest.lung)]
    field = smooth_noise(chest.hu.shape, random.uniform(25, 140), random) + random.uniform(-0.6, 3)
    share = np.clip(field * random.uniform(1, 6), 0, random.choice([0.7, 1, 1]))
    inside = erode(chest.lung) if random.random() < 0.5 else chest.lung
    share *= inside & (chest.hu < random.choice([-750, -600, -400]))
    chest.paint(random.uniform(-1012, -960), share)
