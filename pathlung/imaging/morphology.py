"""Binary morphology on 3D masks, in voxels. It spares `segment` the import of scipy.ndimage."""

import numpy as np

from pathlung.compute.kernels import kernel

IN_PLANE = (1, 2)
Box = tuple[slice, ...]

# Directions (y, x) in an axial slice, none of them along an axis.
ANGLES = (np.arange(32) + 0.5) * (2 * np.pi / 32)
NORMALS = np.stack([np.cos(ANGLES), np.sin(ANGLES)], axis=1).astype(np.float32)


@kernel
def _grow(mask: np.ndarray, dz: int, dy: int, dx: int, flip: np.uint8, out: np.ndarray) -> None:
    """One step along the axes whose `d` is 1. With `flip`, it is the background that grows."""
    depth, height, width = mask.shape
    area, flat, target = height * width, mask.ravel(), out.ravel()
    for z in range(depth):
        here = np.uint64(z * area)
        below, above = np.uint64(max(z - dz, 0) * area), np.uint64(min(z + dz, depth - 1) * area)
        row, step = np.uint64(dy * width), np.uint64(dx)
        # The inside of a slice as one line; its rim, where that would wrap round, comes after.
        for i in range(np.uint64(width), np.uint64(max(area - width, 0))):
            at = here + i
            found = (flat[at] ^ flip) | (flat[below + i] ^ flip) | (flat[above + i] ^ flip)
            found |= (flat[at - row] ^ flip) | (flat[at + row] ^ flip)
            target[at] = (found | (flat[at - step] ^ flip) | (flat[at + step] ^ flip)) ^ flip
        for y in range(height):
            for x in range(0, width, max(width - 1, 1) if 0 < y < height - 1 else 1):
                total = mask[max(z - dz, 0), y, x] + mask[min(z + dz, depth - 1), y, x]
                total += mask[z, max(y - dy, 0), x] + mask[z, min(y + dy, height - 1), x]
                total += mask[z, y, max(x - dx, 0)] + mask[z, y, min(x + dx, width - 1)]
                total += mask[z, y, x]
                out[z, y, x] = total == 7 if flip else total > 0


def _grown(mask: np.ndarray, steps: int, axes: tuple[int, ...], flip: int) -> np.ndarray:
    values = np.require(mask, bool, ["C", "W"]).view(np.uint8)
    for _ in range(steps):
        source, values = values, np.empty_like(values)
        _grow(source, int(0 in axes), int(1 in axes), int(2 in axes), np.uint8(flip), values)
    return values.view(bool)


def dilate(mask: np.ndarray, steps: int = 1, axes: tuple[int, ...] = (0, 1, 2)) -> np.ndarray:
    """Add face neighbours along `axes`, `steps` times."""
    return _grown(mask, steps, axes, 0)


def erode(mask: np.ndarray, steps: int = 1, axes: tuple[int, ...] = (0, 1, 2)) -> np.ndarray:
    """The border of the array does not erode."""
    return _grown(mask, steps, axes, 1)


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
    # Row n of this table is true from column n on.
    onwards = ~np.tri(shape[2] + 1, shape[2], -1, dtype=bool)
    first, beyond = (
        np.clip(x, 0, shape[2]).astype(int) for x in (np.ceil(left), np.floor(right) + 1)
    )
    return onwards[first] > onwards[beyond]


def convex_slices(mask: np.ndarray) -> np.ndarray:
    """Each axial slice's convex hull, as a polygon of 32 sides."""
    return polygons(support(mask), mask.shape)


@kernel
def _spread(squared: np.ndarray, reach: int, out: np.ndarray) -> None:
    """One axis, the middle one, of the separable squared distance transform."""
    blocks, length, width = squared.shape
    source, target = squared.ravel(), out.ravel()
    for block in range(blocks):
        first = np.uint64(block * length * width)
        for offset in range(1, min(reach + 1, length)):
            cost, ahead = np.int16(offset * offset), first + np.uint64(offset * width)
            count = np.uint64((length - offset) * width)
            for i in range(count):
                target[first + i] = min(target[first + i], np.int16(source[ahead + i] + cost))
            for i in range(count):
                target[ahead + i] = min(target[ahead + i], np.int16(source[first + i] + cost))


def distance_to(mask: np.ndarray, reach: int) -> np.ndarray:
    """Euclidean distance to the nearest voxel of `mask`, exact up to `reach` and capped there."""
    squared = (~mask).astype(np.int16) * np.int16(reach * reach)
    for _ in range(3):
        squared = np.ascontiguousarray(squared.transpose(2, 0, 1))
        out = squared.copy()
        _spread(squared, reach, out)
        squared = out
    return np.sqrt(squared, dtype=np.float32)
