"""Binary morphology on 3D masks, in voxels. It spares `segment` the import of scipy.ndimage."""

import numpy as np

from pathlung.compute import kernel

IN_PLANE = (1, 2)
Box = tuple[slice, ...]

# Directions (y, x) in an axial slice, none of them along an axis.
ANGLES = (np.arange(32) + 0.5) * (2 * np.pi / 32)
NORMALS = np.stack([np.cos(ANGLES), np.sin(ANGLES)], axis=1).astype(np.float32)


def dilate(mask: np.ndarray, steps: int = 1, axes: tuple[int, ...] = (0, 1, 2)) -> np.ndarray:
    """Add face neighbours along `axes`, `steps` times."""
    for _ in range(steps):
        grown = mask.copy()
        for axis in axes:
            source, target = mask.swapaxes(0, axis), grown.swapaxes(0, axis)
            target[1:] |= source[:-1]
            target[:-1] |= source[1:]
        mask = grown
    return mask


def erode(mask: np.ndarray, steps: int = 1, axes: tuple[int, ...] = (0, 1, 2)) -> np.ndarray:
    """The border of the array does not erode."""
    return ~dilate(~mask, steps, axes)


def bounding_box(mask: np.ndarray, margin: int = 0) -> Box:
    """The smallest box round the non-zero voxels; the whole array if there are none."""
    footprint = mask.max(axis=0)
    profiles = (mask.max(axis=(1, 2)), footprint.max(axis=1), footprint.max(axis=0))
    return tuple(
        slice(
            max(int((profile > 0).argmax()) - margin, 0),
            min(len(profile) - int((profile[::-1] > 0).argmax()) + margin, len(profile)),
        )
        for profile in profiles
    )


@kernel
def _root(parent: np.ndarray, run: int) -> int:
    while parent[run] != run:
        parent[run] = parent[parent[run]]
        run = parent[run]
    return run


@kernel
def _label_runs(
    rows: np.ndarray, height: int, planar: bool, runs: np.ndarray, labels: np.ndarray
) -> int:
    """Union-find over runs of voxels. Columns of `runs`: begin, end, parent, then size by label."""
    begin, end, parent, sizes = runs[0], runs[1], runs[2], runs[3]
    count, width = rows.shape
    first = np.empty(count + 1, np.int64)
    total = 0
    for row in range(count):
        first[row] = total
        line = rows[row]
        x = 0
        while x < width:
            if not line[x]:
                x += 1
                continue
            begin[total] = x
            while x < width and line[x]:
                x += 1
            end[total] = x
            parent[total] = total
            total += 1
        for other in (row - 1 if row % height else -1, -1 if planar else row - height):
            if other < 0:
                continue
            a, b = first[row], first[other]
            while a < total and b < first[other + 1]:
                if begin[a] < end[b] and begin[b] < end[a]:
                    root_a, root_b = _root(parent, a), _root(parent, b)
                    parent[max(root_a, root_b)] = min(root_a, root_b)
                if end[a] < end[b]:
                    a += 1
                else:
                    b += 1
    first[count] = total
    found = 0
    for row in range(count):
        for run in range(first[row], first[row + 1]):
            # A parent comes before its children, and by then holds its label.
            if parent[run] == run:
                found += 1
                parent[run] = found
            else:
                parent[run] = parent[parent[run]]
            sizes[parent[run]] += end[run] - begin[run]
            for x in range(begin[run], end[run]):
                labels[row, x] = parent[run]
    return found


def components(mask: np.ndarray, *, planar: bool = False) -> tuple[np.ndarray, np.ndarray]:
    """Face-connected components numbered from 1, and their sizes (0 for the background).

    With `planar`, each axial slice stands alone.
    """
    rows = np.ascontiguousarray(mask, dtype=bool).reshape(-1, mask.shape[2])
    most_runs = np.count_nonzero(rows[:, 1:] > rows[:, :-1]) + len(rows) + 1
    runs, labels = np.zeros((4, most_runs), np.int64), np.zeros(rows.shape, np.int32)
    found = _label_runs(rows, mask.shape[1], planar, runs, labels)
    return labels.reshape(mask.shape), runs[3, : found + 1]


def connected_to(mask: np.ndarray, seeds: np.ndarray, *, planar: bool = False) -> np.ndarray:
    """The components of `mask` that hold a seed."""
    labels, sizes = components(mask, planar=planar)
    keep = np.zeros(len(sizes), bool)
    keep[labels[seeds]] = True
    keep[0] = False
    return keep.take(labels)


def fill_holes(mask: np.ndarray) -> np.ndarray:
    """Add what the mask encloses within each axial slice."""
    border = np.ones(mask.shape, bool)
    border[:, 1:-1, 1:-1] = False
    return ~connected_to(~mask, border, planar=True)


def support(mask: np.ndarray) -> np.ndarray:
    """How far each axial slice's voxels reach along each of NORMALS; very negative if empty."""
    used = mask.any(axis=2, keepdims=True)
    left = mask.argmax(axis=2).astype(np.float32)[..., None]
    right = mask.shape[2] - 1 - mask[:, :, ::-1].argmax(axis=2).astype(np.float32)[..., None]
    rows = np.arange(mask.shape[1], dtype=np.float32)[:, None] * NORMALS[:, 0]
    reach = np.where(NORMALS[:, 1] > 0, right, left) * NORMALS[:, 1] + rows
    return np.where(used, reach, np.float32(-1e6)).max(axis=1)


def polygons(reach: np.ndarray, shape: tuple[int, ...]) -> np.ndarray:
    """The convex region of each slice that stays within its `support`."""
    rows = np.arange(shape[1], dtype=np.float32)[:, None] * NORMALS[:, 0]
    limit = (reach[:, None].astype(np.float32) + 1e-3 - rows) / NORMALS[:, 1]
    rightwards = NORMALS[:, 1] > 0
    left, right = limit[..., ~rightwards].max(axis=2), limit[..., rightwards].min(axis=2)
    columns = np.arange(shape[2], dtype=np.float32)
    return (columns >= left[..., None]) & (columns <= right[..., None])


def convex_slices(mask: np.ndarray) -> np.ndarray:
    """Each axial slice's convex hull, as a polygon of 32 sides."""
    return polygons(support(mask), mask.shape)


@kernel
def _spread(squared: np.ndarray, reach: int, out: np.ndarray) -> None:
    """One axis, the middle one, of the separable squared distance transform."""
    blocks, length, width = squared.shape
    for block in range(blocks):
        for i in range(length):
            target = out[block, i]
            for j in range(max(i - reach, 0), min(i + reach + 1, length)):
                source = squared[block, j]
                cost = np.int16((i - j) * (i - j))
                for x in range(width):
                    target[x] = min(target[x], np.int16(source[x] + cost))


def distance_to(mask: np.ndarray, reach: int) -> np.ndarray:
    """Euclidean distance to the nearest voxel of `mask`, exact up to `reach` and capped there."""
    squared = (~mask).astype(np.int16) * np.int16(reach * reach)
    for _ in range(3):
        squared = np.ascontiguousarray(squared.transpose(2, 0, 1))
        out = squared.copy()
        _spread(squared, reach, out)
        squared = out
    return np.sqrt(squared, dtype=np.float32)
