"""Merge the aerated and the diseased lung, and draw the boundary at the scan's own resolution."""

import numpy as np

from pathlung.compute import in_chunks, kernel
from pathlung.stages.chest import Chest
from pathlung.stages.filters import blur, halve
from pathlung.stages.grid import VOXEL_ML, VOXEL_MM, cell_at
from pathlung.stages.morphology import components, dilate, fill_holes
from pathlung.volume import Volume, centres

# Where aerated lung meets the chest wall, the boundary lies at this density.
EDGE_HU = -270
# How strongly a voxel's own density counts against the smooth shape, and the most it can.
EDGE_SLOPE_HU = 900
AIR_PULL, TISSUE_PUSH = 0.4, 0.12
SMOOTHING_VOXELS = 1.2
# Dense tissue that touches no aerated lung is believed only in bulk.
DETACHED_ML = 150
BULK_MM = 20


def weigh_votes(
    probability: np.ndarray,
    space: np.ndarray,
    threshold: float,
    support_mm: float,
    bulk_gain: float,
) -> np.ndarray:
    """Diseased lung from 0 to 1, with its surface at one half. See `model.Settings`."""
    if support_mm:
        sigma = support_mm / VOXEL_MM
        probability = np.minimum(
            probability, blur(probability, sigma) / (blur(space, sigma) + 1e-3)
        )
    excess = probability - np.float32(threshold)
    if bulk_gain:
        # A lone lesion gets too few votes. The edge of a large one does not, and would spill over.
        nearby = blur(halve(probability), BULK_MM / VOXEL_MM / 2)
        rise = np.minimum(bulk_gain * nearby, max(0.5 - threshold, 0), dtype=np.float32)
        excess -= rise.repeat(2, 2).repeat(2, 1).repeat(2, 0)[*map(slice, excess.shape)]
    return np.clip(excess * np.float32(max(2.5, 0.5 / threshold)) + 0.5, 0, 1)


def attached(mask: np.ndarray, aerated: np.ndarray) -> np.ndarray:
    """The pieces of `mask` that hold aerated lung, or are large."""
    labels, sizes = components(mask)
    keep = sizes * VOXEL_ML > DETACHED_ML
    keep[labels[aerated & mask]] = True
    return keep.take(labels)


def merge(chest: Chest, diseased: np.ndarray | float = 0.0) -> np.ndarray:
    """The lung field on the working grid, from 0 to 1 with its surface at one half."""
    field = np.maximum(diseased, chest.aerated, dtype=np.float32)
    solid = blur(field, SMOOTHING_VOXELS) > 0.5
    kept = attached(solid | chest.aerated, chest.aerated)
    field *= dilate(kept)
    return np.maximum(field, _enclosed(kept, chest))


def _enclosed(mask: np.ndarray, chest: Chest) -> np.ndarray:
    """Vessels and nodules that lung surrounds. The dome of the diaphragm is surrounded too, in
    axial slices, but opens downwards into far more tissue than a vessel does."""
    holes = fill_holes(mask) & ~mask
    labels, sizes = components(holes, planar=True)
    small = (sizes * VOXEL_MM**2 < 250).take(labels) & holes
    labels, sizes = components(~mask)
    return (small | (~mask & (labels != sizes.argmax()) & holes)) & ~chest.airways


@kernel
def _draw(
    start: int, stop: int, hu: np.ndarray, fields: np.ndarray, sides: np.ndarray,
    lower: tuple[np.ndarray, ...], share: tuple[np.ndarray, ...], cell: tuple[np.ndarray, ...],
    reach: int, constants: np.ndarray, out: np.ndarray,
) -> None:  # fmt: skip
    """`fields` is (lung or air, z, y, x); `lower` and `share` interpolate it, -1 being outside."""
    edge_hu, slope_hu, pull, push = constants[0], constants[1], constants[2], constants[3]
    _, height, width = hu.shape
    plane = np.empty((2, fields.shape[2], fields.shape[3]), np.float32)
    row = np.empty((2, fields.shape[3]), np.float32)
    for z in range(start, stop):
        z0, fz = lower[0][z], share[0][z]
        if z0 < 0:
            continue
        for c in range(2):
            for y in range(plane.shape[1]):
                for x in range(plane.shape[2]):
                    below = fields[c, z0, y, x]
                    plane[c, y, x] = below + fz * (fields[c, z0 + 1, y, x] - below)
        for y in range(height):
            y0, fy = lower[1][y], share[1][y]
            if y0 < 0:
                continue
            possible = False
            for x in range(row.shape[1]):
                row[0, x] = plane[0, y0, x] + fy * (plane[0, y0 + 1, x] - plane[0, y0, x])
                row[1, x] = plane[1, y0, x] + fy * (plane[1, y0 + 1, x] - plane[1, y0, x])
                possible |= row[0, x] > 0.5 - pull
            if not possible:
                continue
            side_row = sides[cell[0][z], cell[1][y]]
            for x in range(width):
                x0, fx = lower[2][x], share[2][x]
                if x0 < 0:
                    continue
                lung = row[0, x0] + fx * (row[0, x0 + 1] - row[0, x0])
                if lung <= 0.5 - pull:
                    continue
                if lung <= 0.5 + push:
                    total = count = 0
                    for j in range(max(y - reach, 0), min(y + reach + 1, height)):
                        for i in range(max(x - reach, 0), min(x + reach + 1, width)):
                            total += max(hu[z, j, i], -1024)
                            count += 1
                    darker = min(max((edge_hu - total / count) / slope_hu, -push), pull)
                    air = row[1, x0] + fx * (row[1, x0 + 1] - row[1, x0])
                    # Where the lung is dense up to its surface, density says nothing.
                    if lung + darker * min(max(air / lung * 1.3, 0), 1) <= 0.5:
                        continue
                out[z, y, x] = side_row[cell[2][x]]


def smooth_fields(chest: Chest, field: np.ndarray) -> np.ndarray:
    """The lung field and the aerated lung, blurred."""
    lung, air = (blur(image, SMOOTHING_VOXELS) for image in (field, chest.aerated))
    lung[chest.airways] = np.minimum(lung[chest.airways], 0.5 - AIR_PULL)
    return np.stack([lung, air])


def draw_boundary(volume: Volume, chest: Chest, field: np.ndarray, sides: np.ndarray) -> np.ndarray:
    """Labels on the scan's grid. Near the surface of `field`, the scan's own voxels decide."""
    fields = np.pad(smooth_fields(chest, field), ((0, 0), (0, 1), (0, 1), (0, 1)), mode="edge")
    lower, share, cell = [], [], []
    for own, working in zip(volume.edges_mm, chest.edges_mm, strict=True):
        position = (centres(own) - working[0]) / VOXEL_MM - 0.5
        outside = (position < -1.5) | (position > len(working) - 0.5)
        position = np.clip(position, 0, len(working) - 2)
        lower.append(np.where(outside, -1, position.astype(np.int64)))
        share.append((position % 1).astype(np.float32))
        cell.append(cell_at(working, centres(own)))
    # Fine pixels are noisy, so their neighbours vote with them.
    reach = int(max(volume.spacing_mm[1:]) < 1.2)
    constants = np.array([EDGE_HU, EDGE_SLOPE_HU, AIR_PULL, TISSUE_PUSH], np.float32)
    out = np.zeros(volume.hu.shape, np.uint8)
    arguments = (tuple(lower), tuple(share), tuple(cell), reach, constants, out)
    in_chunks(_draw, len(out), volume.hu, fields, np.ascontiguousarray(sides), *arguments)
    return out
