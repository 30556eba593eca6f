"""Haralick's 14 features of a symmetric co-occurrence matrix, in each of four directions."""

import numpy as np

from pathlung.compute.kernels import kernel
from pathlung.stages.texture import DIRECTIONS, TextureSettings, co_occurring_pairs, grey_levels

NAMES = (
    "angular_second_moment", "contrast", "correlation", "variance", "inverse_difference_moment",
    "sum_average", "sum_variance", "sum_entropy", "entropy", "difference_variance",
    "difference_entropy", "information_1", "information_2", "maximal_correlation",
)  # fmt: skip


@kernel
def _spectral_radius(matrix: np.ndarray, size: np.int64) -> float:
    """Of a symmetric matrix, by Jacobi rotations: at this size LAPACK's overhead is the cost."""
    turned = True
    while turned:
        turned = False
        for p in range(size):
            for q in range(p):
                shared = matrix[p, q]
                if abs(shared) < 1e-4:
                    continue
                turned = True
                half = (matrix[q, q] - matrix[p, p]) / 2
                tan = shared / (half + np.copysign(np.sqrt(half * half + shared * shared), half))
                cos = 1 / np.sqrt(tan * tan + 1)
                first, second = matrix[p, p] - tan * shared, matrix[q, q] + tan * shared
                for k in range(size):
                    a, b = matrix[p, k], matrix[q, k]
                    matrix[p, k] = matrix[k, p] = cos * (a - tan * b)
                    matrix[q, k] = matrix[k, q] = cos * (b + tan * a)
                matrix[p, p], matrix[q, q] = first, second
                matrix[p, q] = matrix[q, p] = 0
    largest = 0.0
    for p in range(size):
        largest = max(largest, abs(matrix[p, p]))
    return largest


@kernel
def _moments(counts: np.ndarray, total: int, log2: np.ndarray) -> tuple[float, float, float]:
    """The mean, variance and entropy of a histogram over 0, 1, 2..."""
    first = second = 0
    entropy = 0.0
    for value in range(len(counts)):
        first += counts[value] * value
        second += counts[value] * value * value
        entropy += counts[value] * (log2[total] - log2[counts[value]])
    return first / total, (second * total - first * first) / total**2, entropy / total


@kernel
def _haralick(levels: np.ndarray, bins: int, offset: int, out: np.ndarray) -> None:
    area = levels.shape[1] * levels.shape[2]
    pairs = np.empty((area, 2), np.uint8)
    margin, sums = np.empty(bins + 1, np.int64), np.empty(2 * bins + 1, np.int64)
    gaps, place = np.empty(bins, np.int64), np.empty(bins + 1, np.int64)
    # Only the levels that a window holds get a row.
    matrix, root = np.empty((bins, bins)), np.empty(bins)
    log2 = np.zeros(2 * area + 1)
    for value in range(1, len(log2)):
        log2[value] = np.log2(value)
    for point in range(len(out)):
        for direction, (dy, dx) in enumerate(DIRECTIONS):
            count = co_occurring_pairs(levels[point], dy * offset, dx * offset, pairs)
            total = 2 * count
            margin.fill(0)
            sums.fill(0)
            gaps.fill(0)
            for k in range(count):
                one, other = np.int64(pairs[k, 0]), np.int64(pairs[k, 1])
                margin[one] += 1
                margin[other] += 1
                sums[one + other] += 1
                gaps[abs(one - other)] += 1
            size = np.int64(0)
            for level in range(bins + 1):
                if margin[level]:
                    place[level], root[size] = size, np.sqrt(margin[level])
                    size += 1
            for i in range(size):
                for j in range(size):
                    matrix[i, j] = 0
            for k in range(count):
                matrix[place[pairs[k, 0]], place[pairs[k, 1]]] += 1
                matrix[place[pairs[k, 1]], place[pairs[k, 0]]] += 1
            energy = entropy = closeness = 0.0
            for i in range(size):
                for j in range(size):
                    cell = matrix[i, j]
                    energy += cell * cell
                    entropy += cell * (log2[total] - log2[int(cell)])
                    # Haralick's Q has the squares of this matrix's eigenvalues, and a 1.
                    matrix[i, j] = cell / (root[i] * root[j]) - root[i] * root[j] / total
            for gap in range(bins):
                if gaps[gap]:
                    closeness += gaps[gap] / (1 + gap * gap)
            _, variance, margin_entropy = _moments(margin, total, log2)
            gap_mean, gap_variance, gap_entropy = _moments(gaps, count, log2)
            contrast = gap_variance + gap_mean * gap_mean
            information = max(2 * margin_entropy - entropy / total, 0.0)
            row = out[point, direction]
            row[0], row[1], row[3] = energy / total**2, contrast, variance
            row[4], row[8] = closeness / count, entropy / total
            row[5], row[6], row[7] = _moments(sums, count, log2)
            row[9], row[10] = gap_variance, gap_entropy
            if size == 1:
                row[2], row[11], row[12], row[13] = 1, 0, 0, 1
            else:
                row[2], row[11] = 1 - contrast / (2 * variance), -information / margin_entropy
                row[12] = np.sqrt(1 - np.exp(-2 * information))
                row[13] = _spectral_radius(matrix, size)


def haralick(patches: np.ndarray, settings: TextureSettings) -> np.ndarray:
    """Features (n, directions, NAMES) of float32 patches of HU."""
    out = np.empty((len(patches), len(DIRECTIONS), len(NAMES)), np.float32)
    levels = grey_levels(patches, settings.glcm_bins, settings)
    _haralick(levels, settings.glcm_bins, settings.glcm_offset, out)
    return out
