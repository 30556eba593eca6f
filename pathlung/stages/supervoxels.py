"""3D SLIC supervoxels in the search space, and their keypoints (paper, section II-B1)."""

from dataclasses import dataclass

import numpy as np

from pathlung.compute.kernels import kernel
from pathlung.compute.threads import concurrently, in_chunks
from pathlung.imaging.grid import VOXEL_MM

STEP_MM = 7.5
# The difference in HU that weighs as much as one step of distance.
COMPACTNESS_HU = 60.0
# Contrast beyond this window would only cut slivers off air and bone.
WINDOW_HU = (-450, 200)
ITERATIONS = 3


@dataclass(frozen=True)
class Supervoxels:
    """`labels` numbers them from 1, with 0 outside; row i of the rest is label i + 1.

    A keypoint is the member voxel nearest to the centroid. `cells` are the starting places on
    the SLIC lattice, which tell who neighbours whom.
    """

    labels: np.ndarray
    keypoints: np.ndarray
    mean_hu: np.ndarray
    sizes: np.ndarray
    cells: np.ndarray

    def mean_of(self, image: np.ndarray) -> np.ndarray:
        """The mean of a float32 image in each supervoxel."""
        sums = np.zeros((len(self.sizes) + 1, 5), np.float32)
        _average(image, self.labels, sums)
        return sums[1:, 3]

    def paint(self, values: np.ndarray) -> np.ndarray:
        """One value a supervoxel, as a float32 image."""
        return _looked_up(np.concatenate([[0], values], dtype=np.float32), self.labels)


@kernel
def _average(image: np.ndarray, labels: np.ndarray, sums: np.ndarray) -> None:
    """Rows of `sums` become (z, y, x, value, size) of each label."""
    for z in range(labels.shape[0]):
        for y in range(labels.shape[1]):
            for x in range(labels.shape[2]):
                label = np.uint32(labels[z, y, x])
                if label:
                    sums[label, 0] += np.float32(z)
                    sums[label, 1] += np.float32(y)
                    sums[label, 2] += np.float32(x)
                    sums[label, 3] += image[z, y, x]
                    sums[label, 4] += np.float32(1)
    for row in range(len(sums)):
        for column in range(4):
            sums[row, column] /= max(sums[row, 4], 1)


@kernel
def _assign(
    start: int, stop: int, image: np.ndarray, centres: np.ndarray, step: int, labels: np.ndarray
) -> None:
    """Each voxel of the space goes to the nearest centre within a step, if there is one."""
    _, height, width = image.shape
    values, owners = image[start:stop].ravel(), labels[start:stop].ravel()
    # A distance's bits above a label's: the least of those needs no branch to find.
    best = np.empty(len(owners), np.int64)
    for i in range(len(best)):
        best[i] = (0x7F000000 << 32 | owners[i]) if owners[i] else 0
    for label in range(1, len(centres)):
        cz, cy, cx = centres[label, 0], centres[label, 1], centres[label, 2]
        if centres[label, 4] == 0 or cz + step + 1 < start or cz - step - 1 > stop:
            continue
        value = centres[label, 3]
        left, right = max(int(cx + 0.5) - step, 0), min(int(cx + 0.5) + step + 1, width)
        for z in range(max(int(cz + 0.5) - step, start), min(int(cz + 0.5) + step + 1, stop)):
            for y in range(max(int(cy + 0.5) - step, 0), min(int(cy + 0.5) + step + 1, height)):
                across = (np.float32(z) - cz) ** 2 + (np.float32(y) - cy) ** 2
                if across > step * step + 1:
                    continue
                line, x = ((z - start) * height + y) * width, np.float32(left)
                for voxel in range(np.uint64(line + left), np.uint64(line + right)):
                    distance = np.float32(across + (x - cx) ** 2 + (values[voxel] - value) ** 2)
                    claim = np.int64(distance.view(np.int32)) << 32 | label
                    best[voxel] = min(best[voxel], claim)
                    x += np.float32(1)
    for i in range(len(best)):
        owners[i] = best[i] & 0xFFFFFFFF


@kernel
def _look_up(start: int, stop: int, table: np.ndarray, labels: np.ndarray, out: np.ndarray) -> None:
    for i in range(np.uint64(start), np.uint64(stop)):
        out[i] = table[np.uint32(labels[i])]


def _looked_up(table: np.ndarray, labels: np.ndarray) -> np.ndarray:
    """`table.take(labels)` for values of four bytes, without its copy of the labels."""
    out = np.empty(labels.shape, table.dtype)
    in_chunks(_look_up, out.size, table.view(np.int32), labels.ravel(), out.ravel().view(np.int32))
    return out


@kernel
def _nearest_members(
    image: np.ndarray, labels: np.ndarray, centres: np.ndarray, best: np.ndarray, out: np.ndarray
) -> None:
    for z in range(labels.shape[0]):
        for y in range(labels.shape[1]):
            for x in range(labels.shape[2]):
                label = labels[z, y, x]
                if label:
                    distance = (z - centres[label, 0]) ** 2 + (y - centres[label, 1]) ** 2
                    distance += (x - centres[label, 2]) ** 2
                    distance += (image[z, y, x] - centres[label, 3]) ** 2
                    if distance < best[label]:
                        best[label] = distance
                        out[label, 0], out[label, 1], out[label, 2] = z, y, x


def slic(hu: np.ndarray, space: np.ndarray, step_mm: float = STEP_MM) -> Supervoxels:
    """Cluster the voxels of `space` by position and HU, from a cubic lattice `step_mm` wide."""
    step = max(round(step_mm / VOXEL_MM), 1)
    scale = np.float32(step / COMPACTNESS_HU)
    lattice = tuple(-(-n // step) for n in hu.shape)
    z, y, x = np.ix_(*(np.arange(n, dtype=np.int32) // step for n in hu.shape))
    image, labels = concurrently(
        lambda: np.clip(hu, *WINDOW_HU).astype(np.float32, copy=False) * scale,
        lambda: ((z * lattice[1] + y) * lattice[2] + 1 + x) * space,
    )

    def average() -> np.ndarray:
        sums = np.zeros((np.prod(lattice) + 1, 5), np.float32)
        _average(image, labels, sums)
        return sums

    centres = average()
    for _ in range(ITERATIONS):
        in_chunks(_assign, len(hu), image, centres, step, labels)
        centres = average()
    keypoints = np.zeros((len(centres), 3), np.int64)
    _nearest_members(image, labels, centres, np.full(len(centres), np.inf), keypoints)
    used = centres[:, 4] > 0
    return Supervoxels(
        labels=_looked_up(used.cumsum(dtype=np.int32), labels),
        keypoints=keypoints[used],
        mean_hu=centres[used, 3] / scale,
        sizes=centres[used, 4],
        cells=np.stack(np.unravel_index(np.flatnonzero(used) - 1, lattice), axis=1),
    )
