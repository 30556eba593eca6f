"""The 24 descriptors of the paper's Table I, on axial patches, as pyradiomics defines them."""

from dataclasses import dataclass

import numpy as np

from pathlung.compute.kernels import kernel
from pathlung.compute.threads import in_chunks

GLCM_NAMES = (
    "energy", "entropy", "correlation", "idm", "inertia", "cluster_shade", "cluster_prominence",
)  # fmt: skip
GLRLM_NAMES = (
    "sre", "lre", "gln", "rln", "rp", "lgre", "hgre", "srlge", "srhge", "lrlge", "lrhge",
)  # fmt: skip
HISTOGRAM_NAMES = ("mean", "variance", "skewness", "kurtosis", "minimum", "maximum")
NAMES = GLCM_NAMES + GLRLM_NAMES + HISTOGRAM_NAMES

DIRECTIONS = ((0, 1), (1, 1), (1, 0), (1, -1))


@dataclass(frozen=True)
class TextureSettings:
    """Table II. The paper gives no HU window for the bins; this one runs from air to bone."""

    window: int = 7
    glcm_bins: int = 16
    glcm_offset: int = 2
    glrlm_levels: int = 8
    low_hu: int = -1024
    high_hu: int = 256


def patches_at(hu: np.ndarray, points: np.ndarray, window: int) -> np.ndarray:
    """Axial squares (n, window, window) round the points; the image's edge is repeated."""
    offsets = np.arange(window) - window // 2
    rows = np.clip(points[:, 1:2] + offsets, 0, hu.shape[1] - 1) + points[:, :1] * hu.shape[1]
    columns = np.clip(points[:, 2:] + offsets, 0, hu.shape[2] - 1)
    return hu.take(rows[:, :, None] * hu.shape[2] + columns[:, None]).astype(np.float32)


def grey_levels(hu: np.ndarray, count: int, settings: TextureSettings) -> np.ndarray:
    """Levels 1..count of equal width over the HU window."""
    width = (settings.high_hu - settings.low_hu) / count
    return np.clip((hu - settings.low_hu) / width, 0, count - 1).astype(np.uint8) + np.uint8(1)


@kernel
def co_occurring_pairs(patch: np.ndarray, dy: int, dx: int, pairs: np.ndarray) -> int:
    """List the level pairs at offset (dy, dx) in `pairs`, and return how many there are.

    A small patch has far fewer pairs than its matrix has cells, so features are sums over pairs.
    """
    count = 0
    for y in range(patch.shape[0] - dy):
        for x in range(max(-dx, 0), patch.shape[1] - max(dx, 0)):
            pairs[count, 0], pairs[count, 1] = patch[y, x], patch[y + dy, x + dx]
            count += 1
    return count


@kernel
def _glcm(levels: np.ndarray, bins: int, offset: int, out: np.ndarray) -> None:
    area = levels.shape[1] * levels.shape[2]
    pairs = np.empty((area, 2), np.uint8)
    matrix = np.empty((bins + 1, bins + 1), np.int64)
    log2 = np.empty(2 * area + 1)
    for value in range(1, len(log2)):
        log2[value] = np.log2(value)
    closeness = np.empty(bins)
    for gap in range(bins):
        closeness[gap] = 1 / (1 + gap * gap)
    for point in range(len(out)):
        for dy, dx in DIRECTIONS:
            count = co_occurring_pairs(levels[point], dy * offset, dx * offset, pairs)
            total = squares = products = np.int64(0)
            for k in range(count):
                matrix[pairs[k, 0], pairs[k, 1]] = matrix[pairs[k, 1], pairs[k, 0]] = 0
            for k in range(count):
                matrix[pairs[k, 0], pairs[k, 1]] += 1
                matrix[pairs[k, 1], pairs[k, 0]] += 1
                i, j = np.int64(pairs[k, 0]), np.int64(pairs[k, 1])
                total += i + j
                squares += i * i + j * j
                products += i * j
            mean_sum = total / count
            energy = entropy = idm = shade = prominence = 0.0
            for k in range(count):
                i, j = np.int64(pairs[k, 0]), np.int64(pairs[k, 1])
                energy += matrix[i, j]
                entropy += log2[2 * count] - log2[matrix[i, j]]
                idm += closeness[abs(i - j)]
                centred = i + j - mean_sum
                shade += centred**3
                prominence += centred**4
            variance = 2 * count * squares - total * total
            share = 0.25 / count
            out[point, 0] += share * energy / (2 * count)
            out[point, 1] += share * entropy
            out[point, 2] += 0.25 * (
                (4 * count * products - total**2) / variance if variance else 1
            )
            out[point, 3] += share * idm
            out[point, 4] += share * (squares - 2 * products)
            out[point, 5] += share * shade
            out[point, 6] += share * prominence


@kernel
def _glrlm(levels: np.ndarray, count: int, out: np.ndarray) -> None:
    size = levels.shape[1]
    lengths = np.empty((size, size), np.int64)
    by_level, by_length = np.empty(count + 1, np.int64), np.empty(size + 1, np.int64)
    inverse = np.empty(max(count, size) + 1)
    for value in range(1, len(inverse)):
        inverse[value] = 1 / value**2
    for point in range(len(out)):
        patch = levels[point]
        for dy, dx in DIRECTIONS:
            by_level.fill(0)
            by_length.fill(0)
            short_low = short_high = long_low = long_high = 0.0
            for y in range(size):
                for x in range(size):
                    level, length = int(patch[y, x]), 1
                    if y >= dy and 0 <= x - dx < size and patch[y - dy, x - dx] == level:
                        length += lengths[y - dy, x - dx]
                    lengths[y, x] = length
                    if y + dy < size and 0 <= x + dx < size and patch[y + dy, x + dx] == level:
                        continue
                    by_level[level] += 1
                    by_length[length] += 1
                    short_low += inverse[length] * inverse[level]
                    short_high += inverse[length] * level**2
                    long_low += length**2 * inverse[level]
                    long_high += length**2 * level**2
            runs = np.int64(0)
            for length in range(1, size + 1):
                runs += by_length[length]
            share = 0.25 / runs
            for length in range(1, size + 1):
                out[point, 7] += share * by_length[length] * inverse[length]
                out[point, 8] += share * by_length[length] * length**2
                out[point, 10] += share * by_length[length] ** 2
            for level in range(1, count + 1):
                out[point, 9] += share * by_level[level] ** 2
                out[point, 12] += share * by_level[level] * inverse[level]
                out[point, 13] += share * by_level[level] * level**2
            out[point, 11] += 0.25 * runs / size**2
            out[point, 14] += share * short_low
            out[point, 15] += share * short_high
            out[point, 16] += share * long_low
            out[point, 17] += share * long_high


@kernel
def _histogram(values: np.ndarray, out: np.ndarray) -> None:
    count = values.shape[1]
    for point in range(len(out)):
        total, low, high = 0.0, np.inf, -np.inf
        for value in values[point]:
            total, low, high = total + value, min(low, value), max(high, value)
        mean = total / count
        second = third = fourth = 0.0
        for value in values[point]:
            second += (value - mean) ** 2
            third += (value - mean) ** 3
            fourth += (value - mean) ** 4
        variance = second / count
        out[point, 18], out[point, 19], out[point, 22], out[point, 23] = mean, variance, low, high
        if high > low:
            out[point, 20] = third / count / (variance * np.sqrt(variance))
            out[point, 21] = fourth / count / variance**2


def describe_patches(patches: np.ndarray, settings: TextureSettings) -> np.ndarray:
    """The descriptors (n, 24), in the order of NAMES, of float32 patches of HU."""
    out = np.zeros((len(patches), len(NAMES)))
    bins, levels = settings.glcm_bins, settings.glrlm_levels

    def describe(start: int, stop: int) -> None:
        part, rows = patches[start:stop], out[start:stop]
        _glcm(grey_levels(part, bins, settings), bins, settings.glcm_offset, rows)
        _glrlm(grey_levels(part, levels, settings), levels, rows)
        _histogram(part.reshape(len(part), settings.window**2), rows)

    in_chunks(describe, len(patches))
    return out
