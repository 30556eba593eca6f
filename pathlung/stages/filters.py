"""Separable linear filters: resampling and blurring are one kernel with different weights."""

from functools import lru_cache

import numpy as np

from pathlung.compute import in_chunks, kernel
from pathlung.volume import AIR_HU, MAX_HU, Edges

# For each output index: its first input index, how many inputs it reads, and their weights.
Taps = tuple[np.ndarray, np.ndarray, np.ndarray]


def _taps(matrix: np.ndarray) -> Taps:
    used = matrix > 0
    first = used.argmax(axis=1)
    count = matrix.shape[1] - used[:, ::-1].argmax(axis=1) - first
    columns = np.minimum(first[:, None] + np.arange(count.max()), matrix.shape[1] - 1)
    weights = np.take_along_axis(matrix / matrix.sum(axis=1, keepdims=True), columns, axis=1)
    return first, count, np.ascontiguousarray(weights, dtype=np.float32)


def _overlap_taps(source: np.ndarray, target: np.ndarray) -> Taps:
    """Each target cell averages the source cells that it overlaps; the end cells reach outwards."""
    source = np.concatenate([[-np.inf], source[1:-1], [np.inf]])
    overlap = np.minimum(target[1:, None], source[1:]) - np.maximum(target[:-1, None], source[:-1])
    return _taps(np.where(overlap > 1e-6, overlap, 0))


@lru_cache(maxsize=64)
def _gaussian_taps(length: int, sigma: float) -> Taps:
    offset = np.subtract.outer(np.arange(length), np.arange(length)) / max(sigma, 1e-3)
    return _taps(np.where(np.abs(offset) <= 2.5, np.exp(-0.5 * offset**2), 0))


@kernel
def _filter(
    start: int, stop: int, image: np.ndarray, along_z: Taps, along_y: Taps, along_x: Taps,
    low: np.float32, high: np.float32, out: np.ndarray,
) -> None:  # fmt: skip
    _, height, width = image.shape
    plane = np.empty((height, width), np.float32)
    row = np.empty(width, np.float32)
    for z in range(start, stop):
        for y in range(height):
            line = plane[y]
            for x in range(width):
                line[x] = 0
            for tap in range(along_z[1][z]):
                weight = along_z[2][z, tap]
                source = image[along_z[0][z] + tap, y]
                for x in range(width):
                    line[x] += weight * min(max(np.float32(source[x]), low), high)
        for y in range(out.shape[1]):
            for x in range(width):
                row[x] = 0
            for tap in range(along_y[1][y]):
                weight = along_y[2][y, tap]
                line = plane[along_y[0][y] + tap]
                for x in range(width):
                    row[x] += weight * line[x]
            first, count, weights = along_x
            for x in range(out.shape[2]):
                total = np.float32(0)
                for tap in range(count[x]):
                    total += weights[x, tap] * row[np.uint64(first[x] + tap)]
                out[z, y, x] = total


def _apply(image: np.ndarray, taps: list[Taps]) -> np.ndarray:
    low, high = AIR_HU, MAX_HU
    if image.dtype != np.int16:
        image, low, high = np.ascontiguousarray(image, dtype=np.float32), -(10**9), 10**9
    image = image.view()
    image.flags.writeable = False
    out = np.empty([len(first) for first, _, _ in taps], np.float32)
    in_chunks(_filter, len(out), image, *taps, np.float32(low), np.float32(high), out)
    return out


def resample(image: np.ndarray, source: Edges, target: Edges) -> np.ndarray:
    """The mean of `image` in each cell of the target grid. int16 is HU, and is clipped as such."""
    return _apply(image, [_overlap_taps(*pair) for pair in zip(source, target, strict=True)])


def blur(image: np.ndarray, sigma: float | tuple[float, float, float]) -> np.ndarray:
    """Gaussian blur, with `sigma` in voxels. Weights beyond the border are left out."""
    sigmas = sigma if isinstance(sigma, tuple) else (sigma,) * 3
    return _apply(image, [_gaussian_taps(*pair) for pair in zip(image.shape, sigmas, strict=True)])


def halve(image: np.ndarray) -> np.ndarray:
    """Means of 2x2x2 blocks."""
    source = tuple(np.arange(n + 1.0) for n in image.shape)
    return resample(image, source, tuple(np.arange(0.0, n + 2, 2) for n in image.shape))
