"""The rib cage, its convex hull and the search space (paper, section II-C)."""

from dataclasses import dataclass

import numpy as np
from numpy.lib.stride_tricks import sliding_window_view

from pathlung.imaging.components import Components, fill_holes
from pathlung.imaging.filters import blur
from pathlung.imaging.grid import VOXEL_MM
from pathlung.imaging.morphology import IN_PLANE, NORMALS, dilate, erode, polygons, support
from pathlung.volume import slice_areas

RIB_HU = 130
TISSUE_HU = -400
RAY_MM = 230
# A rib crosses any given direction about every 30 mm of height.
SLAB_VOXELS = round(15 / VOXEL_MM)
MARGIN_MM = 10


@dataclass(frozen=True)
class RibCage:
    """On the working grid: the body, the ribs' inner faces, and the convex `cavity` through them.

    `hull` is that with a margin, so that it holds all of the lung.
    """

    body: np.ndarray
    ribs: np.ndarray
    cavity: np.ndarray
    hull: np.ndarray
    search_space: np.ndarray


def _window(values: np.ndarray, reach: int) -> np.ndarray:
    """Each slice with `reach` slices on either side, on a new last axis."""
    padded = np.pad(values, ((reach, reach), (0, 0)), mode="edge")
    return sliding_window_view(padded, 2 * reach + 1, axis=0)


def _body(hu: np.ndarray, field: np.ndarray) -> np.ndarray:
    """The lung field with the tissue that hangs together with it, and all that they enclose."""
    pieces = Components(dilate(erode(hu > TISSUE_HU, 1, IN_PLANE), 1, IN_PLANE) | dilate(field))
    return fill_holes(pieces.paint(pieces.overlap(field) > 0))


def _centres(lung: np.ndarray) -> np.ndarray:
    """The middle (y, x) of each slice of the chest, from where the whole wall is in view."""
    profiles = lung.max(axis=2), lung.max(axis=1)
    ends = np.array(
        [[p.argmax(axis=1), p.shape[1] - 1 - p[:, ::-1].argmax(axis=1)] for p in profiles]
    )
    weight = np.square(slice_areas(lung), dtype=np.float32) + 1e-3 * lung.any(axis=(1, 2))
    sums = blur(np.vstack([ends.mean(axis=1) * weight, weight])[None], (0, 0, 20))[0]
    overall = ends.mean(axis=1) @ weight / weight.sum()
    return (sums[:2] + overall[:, None]) / (sums[2] + 1)


def find_rib_cage(hu: np.ndarray, field: np.ndarray, *, settled: np.ndarray) -> RibCage:
    """Rays from the middle of the lung `field` stop at the first bone, short of scapulae and arms.

    The search space is the hull less the `settled` air.
    """
    z = np.arange(len(hu))[:, None, None]
    radii = np.arange(RAY_MM / VOXEL_MM, dtype=np.float32)
    centres, body = _centres(field)[..., None, None], _body(hu, field)

    def along_rays(radius: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
        return centres[0] + radius * NORMALS[:, :1], centres[1] + radius * NORMALS[:, 1:]

    y, x = np.rint(along_rays(radii)).astype(np.int32)
    inside = (y >= 0) & (y < hu.shape[1]) & (x >= 0) & (x < hu.shape[2])
    voxels = np.ravel_multi_index((z, y, x), hu.shape, mode="clip")
    skin = ((body.take(voxels) & inside) * radii).max(axis=2)
    lung = ((field.take(voxels) & inside) * radii).max(axis=2)
    # Contrast lights up the heart and vessels; ribs lie beyond both them and the lung.
    start = np.maximum(lung, np.minimum(0.62 * skin, skin - 45 / VOXEL_MM))
    start = np.where(lung > 0, np.minimum(start, lung + 25 / VOXEL_MM), start)
    bone = (hu.take(voxels) > RIB_HU) & inside & (radii > start[..., None])
    bone &= radii < skin[..., None]
    hit = np.where(bone.any(axis=2), bone.argmax(axis=2), np.inf)

    wall = _window(hit, SLAB_VOXELS).min(axis=2)
    # Cartilage and the belly have no bone: there the wall is taken at a usual depth.
    wall = np.where(np.isfinite(wall), wall, np.maximum(skin - 25 / VOXEL_MM, 0))
    wall = np.median([np.roll(wall, shift, axis=1) for shift in (-1, 0, 1)], axis=0)
    wall = blur(np.maximum(wall, lung)[None], (0, 8 / VOXEL_MM, 0))[0]
    # The cage only narrows towards the neck; what widens there is the shoulders.
    waist = int(np.searchsorted(lung.sum(axis=1).cumsum(), 0.7 * lung.sum()))
    narrowing = np.minimum.accumulate(wall[waist:], axis=0) + 5 / VOXEL_MM
    wall[waist:] = np.maximum(np.minimum(wall[waist:], narrowing), lung[waist:])
    ribs = np.zeros(hu.shape, bool)
    first = bone & (radii == hit[..., None]) & (hit < wall + 12 / VOXEL_MM)[..., None]
    ribs.ravel()[voxels[first]] = True

    def reach(radius: np.ndarray) -> np.ndarray:
        y, x = along_rays(radius[..., None])
        return np.maximum((y * NORMALS[:, 0] + x * NORMALS[:, 1]).max(axis=1), own_reach)

    own_reach = support(field)
    generous = _window(reach(wall), SLAB_VOXELS).max(axis=2)
    hull = polygons(generous + MARGIN_MM / VOXEL_MM, hu.shape) & erode(body, 2, IN_PLANE)
    hull |= dilate(field)
    return RibCage(body, ribs, polygons(reach(wall), hu.shape), hull, hull & ~settled)
