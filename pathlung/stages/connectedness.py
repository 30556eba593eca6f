"""3D fuzzy connectedness (paper, section II-A).

Two face neighbours have the affinity of the less lung-like of them. A path is as strong as its
weakest link, and a voxel's connectedness is the strength of its best path to a seed.
"""

import numpy as np

from pathlung.compute.kernels import kernel
from pathlung.imaging.components import connected_to

MEAN_HU = -550
SIGMA_HU = 150
THRESHOLD = 0.5
# The HU at which the affinity falls to the threshold.
AERATED_HU = float(MEAN_HU + SIGMA_HU * np.sqrt(-2 * np.log(THRESHOLD)))


def affinity(hu: np.ndarray) -> np.ndarray:
    """One-sided: a symmetric Gaussian would score healthy lung at -900 HU like tissue at -200."""
    return np.exp(-0.5 * (np.maximum(hu - MEAN_HU, 0) / SIGMA_HU) ** 2)


def connected_mask(hu: np.ndarray, seeds: np.ndarray, within: np.ndarray) -> np.ndarray:
    """Voxels whose connectedness to the seeds (n, 3) reaches the threshold, in linear time."""
    return connected_to((hu <= AERATED_HU) & within, _marked(seeds, hu.shape))


def _marked(seeds: np.ndarray, shape: tuple[int, ...]) -> np.ndarray:
    mask = np.zeros(shape, bool)
    mask[*seeds.T] = True
    return mask


def strength_map(hu: np.ndarray, seeds: np.ndarray, within: np.ndarray) -> np.ndarray:
    """Every voxel's connectedness to the seeds, from 0 to 1 in steps of 1/255."""
    levels = np.rint(255 * affinity(hu) * within)
    return compete(levels, _marked(seeds, hu.shape))[0] / np.float32(255)


def compete(levels: np.ndarray, seeds: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
    """Each voxel's best path strength, and the label of the seed that gives it.

    `levels` are affinities from 0 (impassable) to 255. Ties go to the nearer seed.
    """
    padded = np.pad(levels.astype(np.uint8, copy=False), 1)
    labels = np.pad(seeds.astype(np.uint8, copy=False), 1)
    strength = np.zeros(padded.shape, np.uint8)
    _, height, width = padded.shape
    steps = np.array([-1, 1, -width, width, -width * height, width * height])
    following = np.empty(padded.size, np.int32)
    _flood(padded.ravel(), steps, labels.ravel(), strength.ravel(), following)
    return strength[1:-1, 1:-1, 1:-1], labels[1:-1, 1:-1, 1:-1]


@kernel
def _flood(
    levels: np.ndarray, steps: np.ndarray, labels: np.ndarray, strength: np.ndarray,
    following: np.ndarray,
) -> None:  # fmt: skip
    """A bucket queue of linked lists. Strengths only fall, so a voxel's first offer is its best."""
    head = np.empty(256, np.int64)
    tail = np.empty(256, np.int64)
    for level in range(256):
        head[level] = -1
    for voxel in range(len(levels)):
        if labels[voxel] and levels[voxel]:
            strength[voxel] = levels[voxel]
            # Most seeds lie among others, and have nothing to offer.
            for step in steps:
                if levels[voxel + step] and not labels[voxel + step]:
                    _enqueue(voxel, levels[voxel], head, tail, following)
                    break
    for level in range(255, 0, -1):
        voxel = head[level]
        while voxel >= 0:
            for step in steps:
                other = voxel + step
                if levels[other] and not labels[other]:
                    labels[other] = labels[voxel]
                    strength[other] = min(level, levels[other])
                    _enqueue(other, strength[other], head, tail, following)
            voxel = following[voxel]


@kernel
def _enqueue(
    voxel: int, level: int, head: np.ndarray, tail: np.ndarray, following: np.ndarray
) -> None:
    following[voxel] = -1
    if head[level] < 0:
        head[level] = voxel
    else:
        following[tail[level]] = voxel
    tail[level] = voxel
