"""Other bodies and other scanners, made from one real chest."""

from dataclasses import dataclass

import numpy as np
from scipy.spatial.transform import Rotation

from pathlung.imaging.filters import blur, resample
from pathlung.imaging.grid import VOXEL_MM
from pathlung.imaging.morphology import bounding_box, convex_slices, dilate
from pathlung.imaging.sampling import interpolate
from pathlung.simulation.noise import Random, ellipsoid, smooth_noise
from pathlung.simulation.subject import LUNG, ON_LEFT, Subject

# Interpolating between voxels of this size blurs about as much as the working grid does.
HOST_MM = 1.6
# Bends are smooth, so they are worked out on cells of this many voxels.
_CELL = 4


@dataclass(frozen=True)
class Host:
    """A real chest to simulate in: HU and a `Subject`'s marks, on voxels of HOST_MM."""

    hu: np.ndarray
    marks: np.ndarray

    def reshaped(self, random: Random, shift_mm: float = 0) -> Subject:
        """Scaled, turned and bent, with the mediastinum moved `shift_mm` to the left."""
        scale = random.uniform(0.85, 1.1) * random.uniform(0.9, 1.1, 3)
        extent = np.array(self.hu.shape)
        shape = tuple(np.maximum(extent * HOST_MM * scale / VOXEL_MM, 1).astype(int))
        degrees = random.normal(0, (random.choice([3, 9]), 2.5, 2.5))
        turn = Rotation.from_rotvec(np.radians(degrees)).as_matrix()
        offsets = [
            a - (n - 1) / 2 for a, n in zip(np.indices(shape, sparse=True), shape, strict=True)
        ]
        cells = tuple(-(-n // _CELL) for n in shape)
        points = np.empty((*shape, 3), np.float32)
        # Sideways and lengthwise bends shift the mediastinum and tilt the diaphragm.
        for axis, most_mm in enumerate((12, 5, 8)):
            bend = _bend(cells, random) * random.uniform(0, most_mm)
            if axis == 2:
                bend -= shift_mm * self._bulge(cells, (45, 30, 0), (90, 55, 48))
                heart_mm = random.uniform(0, 28) * (random.random() < 0.3)
                bend -= heart_mm * self._bulge(cells, (22, 18, 50), (36, 36, 36))
            z, y, x = (
                (t * VOXEL_MM / scale[axis] * a).astype(np.float32)
                for t, a in zip(turn[axis], offsets, strict=True)
            )
            fine = blur(bend.repeat(_CELL, 0).repeat(_CELL, 1).repeat(_CELL, 2), 2.0)
            points[..., axis] = (z + y + x + fine[*map(slice, shape)]) / HOST_MM + extent[axis] / 2
        hu = interpolate(self.hu[..., None], points.reshape(-1, 3)).reshape(shape)
        nearest = np.moveaxis((points + 0.5).astype(np.int32), -1, 0)
        marks = self.marks.take(np.ravel_multi_index(tuple(nearest), self.hu.shape, mode="clip"))
        return Subject.of(hu, marks)

    def _bulge(
        self, cells: tuple[int, ...], percentiles: tuple[int, ...], radii_mm: tuple[int, ...]
    ) -> np.ndarray:
        """1 at a place in the left lung's box, falling to 0 round it."""
        voxels = np.argwhere(self.marks[::4, ::4, ::4] & (LUNG | ON_LEFT) == LUNG | ON_LEFT) * 4
        if not len(voxels):
            return np.zeros(cells, np.float32)
        per_voxel = np.divide(cells, self.hu.shape)
        centre = [np.percentile(axis, at) for axis, at in zip(voxels.T, percentiles, strict=True)]
        away = ellipsoid(cells, per_voxel * centre, np.divide(radii_mm, HOST_MM) * per_voxel)
        return np.exp(-0.5 * away**2)


def _bend(cells: tuple[int, ...], random: Random) -> np.ndarray:
    """A few long waves, of about unit size."""
    total = np.zeros(cells, np.float32)
    for _ in range(3):
        z, y, x = (
            np.cos(
                a * (_CELL * VOXEL_MM * 2 * np.pi / random.uniform(220, 600)) + random.uniform(0, 7)
            )
            for a in np.indices(cells, dtype=np.float32, sparse=True)
        )
        total += z * y * x
    return total


def vary_tissues(chest: Subject, random: Random) -> None:
    """Weaker or denser bone, less fat, and more or less contrast in the organs."""
    hu = chest.hu
    hu += np.maximum(hu - 70, 0) * np.float32(random.uniform(-0.5, 0.3))
    if random.random() < 0.3:
        hu[(hu < 0) & ~dilate(hu < -300)] *= random.uniform(0.1, 0.9)
    if random.random() < 0.25:
        part = chest[bounding_box(chest.lung, 12)]
        organs = (part.hu > 10) & (part.hu < 120) & convex_slices(dilate(part.lung, 16, (0,)))
        uptake = np.clip(0.6 + 0.4 * smooth_noise(organs.shape, 60, random), 0, 1)
        part.hu += (blur(organs & ~part.fluid, 1.2) > 0.8) * uptake * random.uniform(20, 160)


def vary_scanner(chest: Subject, random: Random) -> Subject:
    """Another kernel and slice step, for disease and host alike."""
    chest.hu += (chest.hu - blur(chest.hu, 0.7)) * np.float32(random.uniform(-0.5, 0.6))
    choice, depth = random.random(), len(chest.hu)
    if choice < 0.2:
        fine = tuple(np.arange(n + 1.0) for n in chest.hu.shape)
        thick = (np.arange(0, depth + 1, random.uniform(4, 8) / VOXEL_MM), *fine[1:])
        if len(thick[0]) > 1:
            chest.hu = resample(resample(chest.hu, fine, thick), thick, fine)
    elif choice < 0.26:
        step = random.integers(3, 7)
        return chest[np.minimum(np.arange(depth) // step * step + step // 2, depth - 1),]
    return chest
