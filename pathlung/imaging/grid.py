"""The working grid: cubic voxels, coarse enough to be quick, on which anatomy is found."""

import numpy as np

from pathlung.imaging.filters import resample
from pathlung.imaging.morphology import Box, bounding_box
from pathlung.volume import Edges, Volume, centres

VOXEL_MM = 2.5
VOXEL_ML = VOXEL_MM**3 / 1000


def working_grid(volume: Volume) -> tuple[np.ndarray, Edges]:
    """The scan's mean HU (float32) in each working voxel, and the grid's edges."""
    edges = tuple(
        e[0] + VOXEL_MM * np.arange(max(round((e[-1] - e[0]) / VOXEL_MM), 1) + 1)
        for e in volume.edges_mm
    )
    return resample(volume.hu, volume.edges_mm, edges), edges


def crop_edges(edges: Edges, box: Box) -> Edges:
    return tuple(e[part.start : part.stop + 1] for e, part in zip(edges, box, strict=True))


def cell_at(edges: np.ndarray, position_mm: np.ndarray) -> np.ndarray:
    """The index of the cell that holds each position, or of the nearest one."""
    return np.clip(np.searchsorted(edges, position_mm, side="right") - 1, 0, len(edges) - 2)


def convert_points(points: np.ndarray, source: Edges, target: Edges) -> np.ndarray:
    """Voxel indices (n, 3) of one grid as those of another."""
    columns = zip(source, target, points.T, strict=True)
    return np.stack([cell_at(to, centres(of)[index]) for of, to, index in columns], axis=1)


def nearest(image: np.ndarray, source: Edges, target: Edges) -> np.ndarray:
    """`image` on another grid by nearest neighbour, and zero beyond its own."""
    image = np.pad(image, 1)
    for axis in (2, 1, 0):
        edges, positions = source[axis], centres(target[axis])
        beyond = (positions < edges[0] - VOXEL_MM) | (positions > edges[-1] + VOXEL_MM)
        image = image.take(np.where(beyond, 0, cell_at(edges, positions) + 1), axis=axis)
    return image


def edges_round(
    volume: Volume, mask: np.ndarray, voxel_mm: tuple[float, ...], margin_mm: float
) -> Edges:
    """A grid of such voxels that holds the mask."""
    spans = (
        (e[part.start], e[part.stop])
        for e, part in zip(volume.edges_mm, bounding_box(mask), strict=True)
    )
    return tuple(
        np.arange(
            float(max(low - margin_mm, e[0])), float(min(high + margin_mm, e[-1])) + step, step
        )
        for (low, high), e, step in zip(spans, volume.edges_mm, voxel_mm, strict=True)
    )
