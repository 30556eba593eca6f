"""Separable linear filters: resampling and blurring are one kernel with different weights."""

from functools import lru_cache

import numpy as np

from pathlung.compute.kernels import kernel
from pathlung.compute.threads import in_chunks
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


@lru_cache(maxsize=64)
def _gaussian_band(length: int, sigma: float) -> np.ndarray:
    """The same weights as (offset, output index), which lets a whole row be summed at once."""
    first, count, weights = _gaussian_taps(length, sigma)
    index, tap = np.nonzero(np.arange(weights.shape[1]) < count[:, None])
    offset = first[index] + tap - index
    band = np.zeros((2 * np.abs(offset).max() + 1, length), np.float32)
    band[offset + len(band) // 2, index] = weights[index, tap]
    return band


@kernel
def _filter(
    start: int, stop: int, image: np.ndarray, columns: int, along_z: Taps, along_y: Taps,
    along_x: Taps, band: np.ndarray, low: np.float32, high: np.float32, out: np.ndarray,
) -> None:  # fmt: skip
    """`image` is (z, pixels). Unsigned indices spare numba the test for negative ones."""
    area, width = np.uint64(image.shape[1]), np.uint64(columns)
    margin = np.uint64(len(band) // 2)
    plane = np.empty(area, np.float32)
    row = np.zeros(width + margin + margin, np.float32)
    first, count, weights = along_x
    for z in range(start, stop):
        for block in range(0, image.shape[1], 2048):
            begin, end = np.uint64(block), min(np.uint64(block + 2048), area)
            for i in range(begin, end):
                plane[i] = 0
            for tap in range(along_z[1][z]):
                weight, level = along_z[2][z, tap], np.uint64(along_z[0][z] + tap)
                for i in range(begin, end):
                    plane[i] += weight * min(max(np.float32(image[level, i]), low), high)
        for y in range(out.shape[1]):
            for x in range(width):
                row[margin + x] = 0
            for tap in range(along_y[1][y]):
                weight, line = along_y[2][y, tap], np.uint64(along_y[0][y] + tap) * width
                for x in range(width):
                    row[margin + x] += weight * plane[line + x]
            target = out[z, y]
            if len(band):
                for x in range(width):
                    target[x] = 0
                for offset in range(np.uint64(len(band))):
                    for x in range(width):
                        target[x] += band[offset, x] * row[offset + x]
                continue
            for x in range(np.uint64(len(target))):
                total = np.float32(0)
                for tap in range(count[x]):
                    total += weights[x, tap] * row[np.uint64(first[x] + tap)]
                target[x] = total


def _apply(image: np.ndarray, taps: list[Taps], band: np.ndarray, least: int = 1) -> np.ndarray:
    low, high = AIR_HU, MAX_HU
    if image.dtype in (bool, np.uint8):
        image, low, high = image.view(np.uint8), least - 1, least
    elif image.dtype != np.int16:
        image, low, high = np.ascontiguousarray(image, np.float32), -(10**9), 10**9
    planes = np.ascontiguousarray(image).reshape(len(image), -1)
    planes.flags.writeable = False
    out = np.empty([len(first) for first, _, _ in taps], np.float32)
    limits = np.float32(low), np.float32(high)
    in_chunks(_filter, len(out), planes, image.shape[2], *taps, band, *limits, out)
    return out - (least - 1) if least > 1 else out


def resample(image: np.ndarray, source: Edges, target: Edges, least: int = 1) -> np.ndarray:
    """The mean of `image` in each cell of the target grid. int16 is HU, and is clipped as such.

    uint8 is a mask, in which every label from `least` up counts as 1.
    """
    taps = [_overlap_taps(*pair) for pair in zip(source, target, strict=True)]
    return _apply(image, taps, np.zeros((0, 0), np.float32), least)


def blur(image: np.ndarray, sigma: float | tuple[float, float, float]) -> np.ndarray:
    """Gaussian blur, with `sigma` in voxels. Weights beyond the border are left out."""
    sigmas = sigma if isinstance(sigma, tuple) else (sigma,) * 3
    taps = [_gaussian_taps(*pair) for pair in zip(image.shape, sigmas, strict=True)]
    return _apply(image, taps, _gaussian_band(image.shape[2], sigmas[2]))


def shrink(image: np.ndarray, factor: int = 2) -> np.ndarray:
    """Means of cubes of this many voxels a side."""
    source = tuple(np.arange(n + 1.0) for n in image.shape)
    return resample(image, source, tuple(np.arange(0.0, n + factor, factor) for n in image.shape))
