"""What the two networks of the lobes learn from: masks without CT, and CT with drawn fissures."""

from collections.abc import Sequence
from dataclasses import dataclass

import numpy as np
from scipy.spatial.transform import Rotation

from pathlung.imaging.filters import resample
from pathlung.imaging.grid import crop_edges
from pathlung.imaging.morphology import bounding_box
from pathlung.labels import SIDE_OF_LOBE
from pathlung.lobes import fissures, shape
from pathlung.lobes.surface import CELL_MM
from pathlung.simulation.fissures import Sheet, draw_fissure
from pathlung.simulation.noise import Random, smooth_noise
from pathlung.training.networks.volume_net import Lesson, VolumeNet
from pathlung.volume import Volume, centres, even_edges

SHAPE_CROP, SHAPE_BATCH = (80, 56, 72), 2
SLAB, SLAB_BATCH = (48, 48, 40), 4
# By lobe: whether it is a lower one, and whether it is the middle one.
LOBE_TARGETS = np.array([[0, 0], [0, 0], [1, 0], [0, 0], [0, 1], [1, 1]])
LOBE_WEIGHTS = np.array([[0, 0], [1, 0], [1, 0], [1, 1.3], [1, 1.6], [1, 0]])


def make_shape_network() -> VolumeNet:
    return VolumeNet(shape.LAYOUT, (16, 24, 32), (0, 1, 2))


def make_fissure_network() -> VolumeNet:
    return VolumeNet(fissures.LAYOUT, (16, 32), (1, 2))


class ShapeLessons:
    """From masks in our numbers, each on its own grid."""

    def __init__(self, masks: Sequence[tuple[Volume, np.ndarray]]) -> None:
        self._masks = [
            (lobes[bounding_box(lobes)], np.array(volume.spacing_mm)) for volume, lobes in masks
        ]

    def lesson(self, random: Random) -> Lesson:
        lobes, spacing = self._masks[random.integers(len(self._masks))]
        turn = Rotation.from_rotvec(np.radians(random.normal(0, 3.5, 3))).as_matrix()
        matrix = turn * shape.VOXEL_MM / (random.uniform(0.85, 1.1) * random.uniform(0.88, 1.12, 3))
        offsets = [
            a - n / 2 + random.uniform(-4, 4)
            for a, n in zip(
                np.indices(SHAPE_CROP, np.float32, sparse=True), SHAPE_CROP, strict=True
            )
        ]
        indices = [
            (
                sum(m * a for m, a in zip(row, offsets, strict=True))
                + smooth_noise(SHAPE_CROP, 70, random) * random.uniform(0, 3)
            )
            / step
            + n / 2
            + 1
            for row, step, n in zip(matrix.astype(np.float32), spacing, lobes.shape, strict=True)
        ]
        padded = np.pad(lobes, 1)
        codes = padded.take(
            np.ravel_multi_index([i.astype(int) for i in indices], padded.shape, mode="clip")
        )
        if random.random() < 0.15:  # a scan that cuts the lungs off
            level = random.integers(20, 60)
            codes[:level] *= (keep_base := random.random() < 0.5)
            codes[level:] *= not keep_base
        sides = np.take(SIDE_OF_LOBE, codes)
        fine = even_edges(SHAPE_CROP, (1, 1, 1))
        # Shares, as they are in use.
        soft = tuple(edges + random.uniform(0.1, 0.3) for edges in fine)
        right, left = (resample(sides == side, fine, soft) for side in (1, 2))
        return Lesson(
            np.stack(shape.network_images(right, left)), codes, LOBE_TARGETS, LOBE_WEIGHTS
        )


@dataclass(frozen=True)
class _Lung:
    volume: Volume
    lung: np.ndarray
    places: np.ndarray


class FissureLessons:
    """From scans and their lung masks. Their own fissures are rare enough to pass as background."""

    def __init__(self, scans: Sequence[tuple[Volume, np.ndarray]]) -> None:
        self._lungs = []
        for volume, labels in scans:
            box = bounding_box(labels)
            lung = np.minimum(labels[box], 1)
            cropped = Volume(volume.hu[box], crop_edges(volume.edges_mm, box))
            self._lungs.append(_Lung(cropped, lung, np.argwhere(lung[::2, ::8, ::8]) * (2, 8, 8)))

    def lesson(self, random: Random) -> Lesson:
        host = self._lungs[random.integers(len(self._lungs))]
        place = host.places[random.integers(len(host.places))]
        middle = np.array([centres(e)[i] for e, i in zip(host.volume.edges_mm, place, strict=True)])
        level = random.random() < 0.35
        tilt = random.normal(0, 10) if level else random.uniform(30, 75)
        angles = random.normal(0, 25), random.normal(0, 10), tilt + random.choice([0, 180])
        axes = (
            Rotation.from_euler("zyx", [angles[2], angles[1], angles[0]], degrees=True)
            .as_matrix()
            .T[::-1]
        )
        u, v = ((np.arange(n) - n / 2) * CELL_MM / fissures.PER_CELL for n in SLAB[:2])
        points = middle + u[:, None, None] * axes[0] + v[:, None] * axes[1]
        depths = (np.arange(SLAB[2]) - SLAB[2] / 2) * fissures.STEP_MM
        reach = np.abs(axes).T @ (u[-1], v[-1], depths[-1]) + 4
        box = tuple(
            slice(max(np.searchsorted(e, m - r) - 1, 0), min(np.searchsorted(e, m + r), len(e) - 1))
            for e, m, r in zip(host.volume.edges_mm, middle, reach, strict=True)
        )
        volume, lung = (
            Volume(host.volume.hu[box], crop_edges(host.volume.edges_mm, box)),
            host.lung[box].copy(),
        )
        sheet = Sheet.near(middle + axes[2] * random.uniform(-12, 12), axes, random)
        drawn = random.random() < 0.9
        volume, lung = draw_fissure(volume, lung, sheet if drawn else None, random)
        slab = fissures.read_slab(volume, lung, 1, points, axes[2], depths)
        places = np.moveaxis(points[:, :, None] + depths[:, None] * axes[2], -1, 0).astype(
            np.float32
        )
        near = drawn & (np.abs(sheet.height(*places)) < 1.3)
        # Where the fissure is missing, the right answer is not known.
        codes = (slab < fissures.OUTSIDE_HU) * np.where(near, 2 * (sheet.shown(*places) > 0.4), 1)
        return Lesson(
            slab[None], codes.astype(np.uint8), np.array([[0], [0], [1]]), np.array([[0], [1], [3]])
        )
