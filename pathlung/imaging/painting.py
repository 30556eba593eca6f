"""Carry labels from a coarse grid to the voxels of a mask on a fine one."""

import numpy as np

from pathlung.compute.kernels import kernel
from pathlung.compute.threads import in_chunks
from pathlung.imaging.grid import cell_at
from pathlung.volume import Edges, centres


@kernel
def _paint(
    start: int, stop: int, coarse: np.ndarray, cells: tuple[np.ndarray, ...], mask: np.ndarray,
    out: np.ndarray,
) -> None:  # fmt: skip
    for z in range(start, stop):
        for y in range(mask.shape[1]):
            row, source, inside, found = mask[z, y], coarse[cells[0][z], cells[1][y]], 0, 0
            for x in range(np.uint64(len(row))):
                inside |= row[x]
            for x in range(np.uint64(len(source) if inside else 0)):
                found |= source[x]
            # Most rows stay untouched, and so take no memory.
            for x in range(np.uint64(len(row) if found else 0)):
                out[z, y, x] = source[np.uint64(cells[2][x])] if row[x] else 0


def paint_inside(coarse: np.ndarray, source: Edges, mask: np.ndarray, target: Edges) -> np.ndarray:
    """uint8 labels by nearest neighbour, and zero outside the uint8 `mask`."""
    cells = tuple(cell_at(a, centres(b)) for a, b in zip(source, target, strict=True))
    out = np.zeros(mask.shape, np.uint8)
    in_chunks(_paint, len(out), np.ascontiguousarray(coarse), cells, mask, out)
    return out
