"""Other bodies and other scanners, made from one real chest."""

from dataclasses import dataclass

import numpy as np
from scipy.spatial.transform import Rotation

from pathlung.forest.probes import interpolate
from pathlung.imaging.filters import blur, resample
from pathlung.imaging.grid import VOXEL_MM
from pathlung.imaging.morphology import bounding_box, convex_slices, dilate
from pathlung.simulation.disease import Random, smooth_noise
from pathlung.volume import Edges, Volume

# Interpolating between voxels of this size blurs about as much as the working grid does.
HOST_MM = 1.6


@dataclass(frozen=True)
class Host:
    """A chest to simulate in. Channels of `fields`: HU, and the shares of right and left lung."""

    fields: np.ndarray

    @classmethod
    def of(cls, volume: Volume, labels: np.ndarray, region: Edges) -> "Host":
        edges = tuple(np.arange(e[0], e[-1] + HOST_MM / 2, HOST_MM) for e in region)
        images = (volume.hu, labels == 1, labels == 2)
        return cls(np.stack([resample(image, volume.edges_mm, edges) for image in images], axis=-1))

    def reshaped(self, random: Random) -> tuple[np.ndarray, np.ndarray, np.ndarray]:
        """HU, lung and sides on the working grid, scaled, turned and bent."""
        scale = random.uniform(0.85, 1.12) * random.uniform(0.9, 1.1, 3)
        extent = np.array(self.fields.shape[:3])
        shape = tuple(np.maximum(extent * HOST_MM * scale / VOXEL_MM, 1).astype(int))
        turn = Rotation.from_rotvec(np.radians(random.normal(0, (4, 2.5, 2.5)))).as_matrix()
        offsets = [
            a - (n - 1) / 2 for a, n in zip(np.indices(shape, sparse=True), shape, strict=True)
        ]
        points = np.empty((*shape, 3), np.float32)
        # Sideways and lengthwise bends shift the mediastinum and tilt the diaphragm.
        for axis, most_mm in enumerate((12, 5, 8)):
            turned = sum(
                (t * a).astype(np.float32) for t, a in zip(turn[axis], offsets, strict=True)
            )
            bend = _bend(shape, random) * random.uniform(0, most_mm)
            points[..., axis] = (turned * VOXEL_MM / scale[axis] + bend) / HOST_MM + extent[
                axis
            ] / 2
        if random.random() < 0.3:
            points[..., 2] -= self._heart_bulge(points) * (random.uniform(0, 28) / HOST_MM)
        hu, right, left = interpolate(self.fields, points.reshape(-1, 3)).reshape(3, *shape)
        # Some references leave vessels out, which inside solid lung nobody could.
        lung = (right + left > 0.5) | (blur(right + left, 2) > 0.62)
        return hu, lung, np.uint8(1) + (blur(left - right, 2) > 0)

    def _heart_bulge(self, points: np.ndarray) -> np.ndarray:
        """1 at the heart's left border, falling to 0 round it."""
        voxels = np.argwhere(self.fields[::4, ::4, ::4, 2] > 0.5) * 4
        if not len(voxels):
            return np.zeros(points.shape[:3], np.float32)
        border = [np.percentile(axis, at) for axis, at in zip(voxels.T, (22, 18, 50), strict=True)]
        away = (points - np.array(border, np.float32)) * np.float32(HOST_MM / 36)
        return np.exp(-0.5 * np.einsum("...i,...i", away, away))


def _bend(shape: tuple[int, ...], random: Random) -> np.ndarray:
    """A few long waves, of about unit size."""
    total = np.zeros(shape, np.float32)
    for _ in range(3):
        waves = [
            np.cos(axis * (VOXEL_MM * 2 * np.pi / random.uniform(220, 600)) + random.uniform(0, 7))
            for axis in np.indices(shape, dtype=np.float32, sparse=True)
        ]
        total += waves[0] * waves[1] * waves[2]
    return total


def vary_tissues(hu: np.ndarray, lung: np.ndarray, random: Random) -> np.ndarray:
    """Weaker or denser bone, less fat, and contrast in the organs between the lungs."""
    hu = hu + np.maximum(hu - 70, 0) * random.uniform(-0.45, 0.3)
    if random.random() < 0.3:
        fat = (hu < 0) & ~dilate(hu < -300)
        hu = np.where(fat, hu * random.uniform(0.1, 0.9), hu)
    if random.random() < 0.25:
        organs = (hu > 10) & (hu < 120) & convex_slices(dilate(lung, 16, (0,)))
        uptake = np.clip(0.6 + 0.4 * smooth_noise(hu.shape, 60, random), 0, 1)
        hu = hu + (blur(organs, 1.2) > 0.8) * uptake * random.uniform(20, 160)
    return hu.astype(np.float32)


def vary_scanner(hu: np.ndarray, lung: np.ndarray, random: Random) -> tuple[np.ndarray, np.ndarray]:
    """Another kernel, noise level, slice step and field of view, for disease and host alike."""
    hu = hu + (hu - blur(hu, 0.7)) * random.uniform(-0.7, 0.4)
    hu += random.standard_normal(hu.shape, np.float32) * random.choice([2, 5, 10, 20])
    hu += random.normal(0, 6)
    choice = random.random()
    if choice < 0.25:
        fine = tuple(np.arange(n + 1.0) for n in hu.shape)
        thick = (np.arange(0, len(hu) + 1, random.uniform(4, 6) / VOXEL_MM), *fine[1:])
        if len(thick[0]) > 1:
            hu = resample(resample(hu, fine, thick), thick, fine)
    elif choice < 0.32:
        step = random.integers(3, 7)
        kept = np.minimum(np.arange(len(hu)) // step * step + step // 2, len(hu) - 1)
        hu, lung = hu[kept], lung[kept]
    levels, _, columns = bounding_box(lung)
    low, high = (random.integers(-8, 40) if random.random() < 0.6 else 99 for _ in range(2))
    box = [slice(max(levels.start - low, 0), levels.stop + high), slice(None), slice(None)]
    choice = random.random()
    if choice < 0.07:
        start = random.integers(levels.start, levels.stop)
        box[0] = slice(start, start + random.choice([1, 4, 20, 50]))
    elif choice < 0.11:
        middle = (columns.start + columns.stop) // 2
        box[2] = slice(middle - 6, None) if random.random() < 0.5 else slice(middle + 6)
    return hu[*box], lung[*box]
