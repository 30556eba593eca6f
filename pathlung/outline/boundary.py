"""Draw the lung's boundary at the scan's own resolution."""

import numpy as np

from pathlung.compute.kernels import kernel
from pathlung.compute.threads import concurrently, in_chunks
from pathlung.imaging.filters import blur
from pathlung.imaging.grid import VOXEL_MM, cell_at
from pathlung.labels import RIGHT
from pathlung.stages.chest import Chest, Decision
from pathlung.volume import PADDING_HU, Volume, centres

# Where aerated lung meets the chest wall, the boundary lies at this density.
EDGE_HU = -300
# How strongly a voxel's own density counts against the smooth shape, and the most it can.
EDGE_SLOPE_HU = 900
AIR_PULL, TISSUE_PUSH = 0.4, 0.22
AIR_VOXELS = 1.2
# Where the prior expects fluid, a voxel of its density is drawn in: a thin layer is lost at 2.5 mm.
FLUID_HU, FLUID_WIDTH_HU, FLUID_PULL = 12, 70, 3.0


@kernel
def _draw(
    start: int, stop: int, hu: np.ndarray, lung: np.ndarray, air: np.ndarray, wet: np.ndarray,
    sides: np.ndarray, padding: np.ndarray,
    lower: tuple[np.ndarray, ...], share: tuple[np.ndarray, ...], cell: tuple[np.ndarray, ...],
    columns: np.ndarray, reach: int, padding_hu: np.int16, constants: np.ndarray, out: np.ndarray,
) -> None:  # fmt: skip
    """`lower` and `share` interpolate the fields, -1 being outside. The scan's columns from
    `columns[n]` to `columns[n + 1]` lie between the fields' columns n and n + 1."""
    edge_hu, per_hu, pull, push = constants[0], constants[1], constants[2], constants[3]
    fluid_hu, per_fluid_hu, fluid_pull = constants[4], constants[5], constants[6]
    _, height, width = hu.shape
    depth, rows, count = lung.shape
    half, one, across, column_cell = np.float32(0.5), np.uint64(1), share[2], cell[2]
    summed, per_column = np.zeros(width + 2, np.int32), np.empty(width, np.float32)
    for x in range(width):
        per_column[x] = 1 / (min(x + reach + 1, width) - max(x - reach, 0))
    plane = np.empty((3, rows + 1, count + 1), np.float32)
    row = np.empty((3, count + 1), np.float32)
    # The columns of each row of `plane` within which there can be lung.
    spans = np.empty((rows + 1, 2), np.int64)
    for z in range(start, stop):
        z0, fz = lower[0][z], share[0][z]
        if z0 < 0:
            continue
        z1 = min(z0 + 1, depth - 1)
        for y in range(rows + 1):
            j = min(y, rows - 1)
            for x in range(count):
                plane[0, y, x] = lung[z0, j, x] + fz * (lung[z1, j, x] - lung[z0, j, x])
                plane[1, y, x] = air[z0, j, x] + fz * (air[z1, j, x] - air[z0, j, x])
                plane[2, y, x] = wet[z0, j, x] + fz * (wet[z1, j, x] - wet[z0, j, x])
            for c in range(3):
                plane[c, y, count] = plane[c, y, count - 1]
            spans[y, 0], spans[y, 1] = count, 0
            for x in range(count):
                if plane[0, y, x] > half - pull:
                    spans[y, 0], spans[y, 1] = min(spans[y, 0], max(x - 1, 0)), x + 1
        for y in range(height):
            y0, fy = lower[1][y], share[1][y]
            if y0 < 0:
                continue
            left, right = min(spans[y0, 0], spans[y0 + 1, 0]), max(spans[y0, 1], spans[y0 + 1, 1])
            if left >= right:
                continue
            for c in range(3):
                for k in range(np.uint64(left), np.uint64(right + 1)):
                    row[c, k] = plane[c, y0, k] + fy * (plane[c, y0 + 1, k] - plane[c, y0, k])
            # Each pixel with those above and below it, one place to the right.
            top, bottom = max(y - reach, 0), min(y + reach + 1, height)
            begin, end = max(columns[left] - reach, 0), min(columns[right] + reach, width)
            for k in range(np.uint64(begin), np.uint64(end)):
                summed[k + one] = 0
            for j in range(top, bottom):
                for k in range(np.uint64(begin), np.uint64(end)):
                    summed[k + one] += max(hu[z, j, k], np.int16(-1024))
            side_row, target = sides[cell[0][z], cell[1][y]], out[z, y]
            per_row = np.float32(1 / (bottom - top))
            for x0 in range(left, right):
                near, far = row[0, x0], row[0, x0 + 1]
                if max(near, far) <= half - pull:
                    continue
                pixels = range(np.uint64(columns[x0]), np.uint64(columns[x0 + 1]))
                if min(near, far) > half + push:
                    for k in pixels:
                        target[k] = side_row[np.uint64(column_cell[k])]
                    continue
                for k in pixels:
                    inside = near + across[k] * (far - near)
                    aerated = row[1, x0] + across[k] * (row[1, x0 + 1] - row[1, x0])
                    total = summed[k + one] + reach * (summed[k] + summed[k + one + one])
                    mean = np.float32(total) * per_row * per_column[k]
                    darker = min(max((edge_hu - mean) * per_hu, -push), pull)
                    # Where the lung is dense up to its surface, density says nothing.
                    weight = min(aerated * np.float32(1.3), inside)
                    fluid = row[2, x0] + across[k] * (row[2, x0 + 1] - row[2, x0])
                    alike = max(np.float32(1) - abs(mean - fluid_hu) * per_fluid_hu, np.float32(0))
                    drawn = min(fluid * fluid_pull * alike, pull)
                    lung_here = (inside - half + drawn) * inside + darker * weight > 0
                    target[k] = side_row[np.uint64(column_cell[k])] * lung_here
            outside, own = padding[y], hu[z, y]
            for k in range(np.uint64(columns[left]), np.uint64(columns[right])):
                target[k] *= (own[k] > padding_hu) & (outside[k] == 0)


def smooth_fields(chest: Chest, decision: Decision) -> tuple[np.ndarray, ...]:
    """The lung field, the aerated lung and the prior's fluid, blurred."""
    lung, air, wet = concurrently(
        lambda: blur(decision.field, decision.smoothing),
        lambda: blur(decision.aerated, AIR_VOXELS),
        lambda: blur(chest.prior.fluid, AIR_VOXELS),
    )
    tubes = chest.prior.airways & (decision.field < 0.5)
    lung[tubes] = np.minimum(lung[tubes], 0.5 - AIR_PULL)
    return lung, air, wet


def draw_boundary(volume: Volume, chest: Chest, decision: Decision) -> np.ndarray:
    """Labels on the scan's grid. Near the surface of the field, the scan's own voxels decide."""
    lung, air, wet = smooth_fields(chest, decision)
    sides = np.uint8(RIGHT) + chest.prior.left
    lower, share, cell = [], [], []
    for own, working in zip(volume.edges_mm, chest.edges_mm, strict=True):
        position = (centres(own) - working[0]) / VOXEL_MM - 0.5
        outside = (position < -1.5) | (position > len(working) - 0.5)
        position = np.clip(position, 0, len(working) - 2)
        lower.append(np.where(outside, -1, position.astype(np.int64)))
        share.append((position % 1).astype(np.float32))
        cell.append(cell_at(working, centres(own)))
    within = lower[2] >= 0
    columns = within.argmax() + np.searchsorted(lower[2][within], np.arange(lung.shape[2] + 1))
    # Fine pixels are noisy, so their neighbours vote with them.
    reach = int(max(volume.spacing_mm[1:]) < 1.2)
    edge, fluid = (
        (EDGE_HU, 1 / EDGE_SLOPE_HU, AIR_PULL, TISSUE_PUSH),
        (FLUID_HU, 1 / FLUID_WIDTH_HU, FLUID_PULL),
    )
    constants = np.array([*edge, *fluid], np.float32)
    padding = np.zeros(volume.hu.shape[1:], np.uint8)
    padding[:] = 0 if volume.padding is None else volume.padding
    out = np.zeros(volume.hu.shape, np.uint8)
    arguments = (
        tuple(lower),
        tuple(share),
        tuple(cell),
        columns,
        reach,
        np.int16(PADDING_HU),
        constants,
        out,
    )
    in_chunks(_draw, len(out), volume.hu, lung, air, wet, sides, padding, *arguments)
    return out
