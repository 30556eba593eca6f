"""Move a border onto its fissure. The scan is read in a slab that follows the border, in which a
fissure is a faint and nearly level sheet."""

import numpy as np

from pathlung.compute.kernels import kernel
from pathlung.compute.networks import Layout, sigmoid
from pathlung.compute.shipped import network
from pathlung.compute.threads import in_chunks
from pathlung.imaging.filters import blur
from pathlung.imaging.morphology import bounding_box
from pathlung.lobes.surface import Surface, bridge
from pathlung.volume import Volume, centres

PER_CELL = 2
STEP_MM = 1.0
DEPTHS_MM = (np.arange(72) - 35.5) * STEP_MM
LAYOUT = Layout((2, 2, 2), ((0, -130.0, 270.0), (0, -150.0, 900.0)), ("fissure",))
# What a slab holds outside the lung, in HU above the lung's own level.
OUTSIDE_HU = 900.0
# A border is about this far from its fissure.
EXPECTED_MM = 16
# What a step of 1 mm from one cell to the next costs, in cells of sure fissure.
STEP_COST, JUMP_COST = 0.035, 2.5
SEEN = 0.35
# Positions are turned into voxel indices through tables this fine.
_TABLE_MM = 0.1


@kernel
def _sample(
    start: int, stop: int, hu: np.ndarray, labels: np.ndarray, side: int,
    tables: tuple[np.ndarray, ...], points: np.ndarray, steps: np.ndarray, out: np.ndarray,
) -> None:  # fmt: skip
    """Trilinear HU at each of `points` plus each of `steps`, where the nearest label is `side`."""
    for u in range(start, stop):
        for v in range(points.shape[1]):
            for w in range(len(steps)):
                a, b = int(points[u, v, 0] + steps[w, 0]), int(points[u, v, 1] + steps[w, 1])
                c = int(points[u, v, 2] + steps[w, 2])
                if not (
                    0 <= a < len(tables[0]) and 0 <= b < len(tables[1]) and 0 <= c < len(tables[2])
                ):
                    continue
                z, y, x = tables[0][a], tables[1][b], tables[2][c]
                if labels[int(z + 0.5), int(y + 0.5), int(x + 0.5)] != side:
                    continue
                z0, y0, x0, total = int(z), int(y), int(x), 0.0
                y1, x1 = min(y0 + 1, hu.shape[1] - 1), min(x0 + 1, hu.shape[2] - 1)
                for level, share in ((z0, z0 + 1 - z), (min(z0 + 1, len(hu) - 1), z - z0)):
                    near = hu[level, y0, x0] * (x0 + 1 - x) + hu[level, y0, x1] * (x - x0)
                    far = hu[level, y1, x0] * (x0 + 1 - x) + hu[level, y1, x1] * (x - x0)
                    total += share * (near + (far - near) * (y - y0))
                out[u, v, w] = total


def read_slab(
    volume: Volume, labels: np.ndarray, side: int, points: np.ndarray, up: np.ndarray,
    depths_mm: np.ndarray = DEPTHS_MM,
) -> np.ndarray:  # fmt: skip
    """HU above the lung's own level at `points` (u, v, 3) and `depths_mm` along `up` from them."""
    tables = tuple(
        np.interp(
            np.arange(e[0], e[-1], _TABLE_MM) + _TABLE_MM / 2, centres(e), np.arange(len(e) - 1)
        )
        for e in volume.edges_mm
    )
    places = (points - [e[0] for e in volume.edges_mm]) / _TABLE_MM
    slab = np.full((*points.shape[:2], len(depths_mm)), np.nan, np.float32)
    in_chunks(
        _sample,
        len(slab),
        volume.hu,
        labels,
        side,
        tables,
        places,
        np.outer(depths_mm, up) / _TABLE_MM,
        slab,
    )
    inside = ~np.isnan(slab)
    level = np.median(slab[inside][::11]) if inside.any() else 0
    return np.where(inside, np.minimum(slab - level, OUTSIDE_HU - 1), np.float32(OUTSIDE_HU))


def best_depths(gain: np.ndarray) -> np.ndarray:
    """For each cell (u, v) the depth that gains most along the rows and columns through it, less
    the cost of their steps."""
    steps = np.abs(np.subtract.outer(*(np.arange(gain.shape[2]),) * 2))
    cost = np.minimum(STEP_COST * (steps + 0.25 * steps**2), JUMP_COST).astype(np.float32)
    total = -3 * gain
    for order in ((0, 1, 2), (1, 0, 2)):
        for direction in (1, -1):
            reached = np.array(gain.transpose(order)[::direction], np.float32, order="C")
            _accumulate(reached, cost)
            total.transpose(order)[::direction] += reached
    return total.argmax(axis=2)


@kernel
def _accumulate(gain: np.ndarray, cost: np.ndarray) -> None:
    """Add to each depth the best way to it from the row before."""
    best = np.empty(gain.shape[2], np.float32)
    for u in range(1, len(gain)):
        for v in range(gain.shape[1]):
            before = gain[u - 1, v]
            for w in range(np.uint64(len(best))):
                best[w] = before[0] - cost[0, w]
            for source in range(1, len(best)):
                for w in range(np.uint64(len(best))):
                    offer = before[source] - cost[source, w]
                    best[w] = offer if offer > best[w] else best[w]
            for w in range(np.uint64(len(best))):
                gain[u, v, w] += best[w]


def follow_fissure(
    volume: Volume, labels: np.ndarray, side: int, border: Surface, ahead: Surface | None = None
) -> tuple[Surface, float]:
    """The moved border, and the share of it that rests on a fissure that was seen.

    Only what lies before the border `ahead` counts.
    """
    points, up = border.points(PER_CELL), border.axes[2]
    slab = read_slab(volume, labels, side, points, up)
    if ahead is not None:
        beyond = ahead.above(points)[..., None] + DEPTHS_MM * (up @ ahead.axes[2])
        slab[beyond > -3] = OUTSIDE_HU
    inside = slab < OUTSIDE_HU
    if not inside.any():
        return border, 0.0
    box, sheet = bounding_box(inside), np.zeros(slab.shape, np.float32)
    sheet[box] = (
        sigmoid(network("fissures").scores([slab[box]], [OUTSIDE_HU])["fissure"]) * inside[box]
    )
    sheet = np.mean(
        [sheet[a::PER_CELL, b::PER_CELL] for a, b in np.ndindex(PER_CELL, PER_CELL)], axis=0
    )
    inside = inside[::PER_CELL, ::PER_CELL]
    gain = blur(sheet, (0.8, 0.8, 0.6)) - 0.01 * (DEPTHS_MM / EXPECTED_MM).astype(np.float32) ** 2
    depth = best_depths(gain)
    for reach, stiffness in ((2, 12), (3, 3), (2, 0.6)):
        near = np.clip(
            np.rint(depth).astype(int)[..., None] + np.arange(-reach, reach + 1),
            0,
            len(DEPTHS_MM) - 1,
        )
        strength = np.take_along_axis(sheet, near, 2)
        found = (strength**2 * DEPTHS_MM[near]).sum(axis=2) / ((strength**2).sum(axis=2) + 1e-9)
        # A lone speck is a vessel or noise, and a fissure has company.
        support = blur((strength.max(axis=2) > SEEN)[None], (0, 2, 2))[0]
        weights = strength.max(axis=2) ** 2 * np.clip(4 * support - 0.6, 0, 1)
        moved = bridge(found, weights, stiffness, 0.004).clip(DEPTHS_MM[0], DEPTHS_MM[-1])
        depth = (moved - DEPTHS_MM[0]) / STEP_MM
    in_lung = np.take_along_axis(inside, np.rint(depth).astype(int)[..., None], 2)[..., 0]
    seen = np.count_nonzero(in_lung & (weights > SEEN**2 / 2))
    return border.raised(moved), seen / max(int(in_lung.sum()), 1)
