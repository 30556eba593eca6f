"""The rib cage, its convex hull and the search space (paper, section II-C)."""

from dataclasses import dataclass

import numpy as np
from numpy.lib.stride_tricks import sliding_window_view

from pathlung.anatomy.spine import Spine
from pathlung.imaging.filters import blur
from pathlung.imaging.grid import VOXEL_MM
from pathlung.imaging.morphology import IN_PLANE, NORMALS, erode, polygons, support

RIB_HU = 130
# Rays start this far in front of the spine, from where the whole chest wall is in view.
CENTRE_MM = 45
RAY_MM = 230
# A rib crosses any given direction about every 30 mm of height.
SLAB_VOXELS = round(15 / VOXEL_MM)
MARGIN_MM = 10


@dataclass(frozen=True)
class RibCage:
    """On the working grid: the ribs' inner faces, and the tight convex `cavity` through them.

    `hull` is that with a margin, so that it holds all of the lung.
    """

    ribs: np.ndarray
    cavity: np.ndarray
    hull: np.ndarray
    search_space: np.ndarray


def _window(values: np.ndarray, reach: int) -> np.ndarray:
    """Each slice with `reach` slices on either side, on a new last axis."""
    padded = np.pad(values, ((reach, reach), (0, 0)), mode="edge")
    return sliding_window_view(padded, 2 * reach + 1, axis=0)


def find_rib_cage(
    hu: np.ndarray, body: np.ndarray, aerated: np.ndarray, spine: Spine, *, settled: np.ndarray
) -> RibCage:
    """Rays from the middle of the chest stop at the first bone, short of scapulae and arms.

    The search space is the hull less the `settled` air.
    """
    z = np.arange(len(hu))[:, None, None]
    radii = np.arange(RAY_MM / VOXEL_MM, dtype=np.float32)

    def along_rays(radius: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
        back = radius * NORMALS[:, :1] - CENTRE_MM / VOXEL_MM
        return spine.position(z, back, radius * NORMALS[:, 1:])

    y, x = np.rint(along_rays(radii)).astype(np.int32)
    inside = (y >= 0) & (y < hu.shape[1]) & (x >= 0) & (x < hu.shape[2])
    voxels = np.ravel_multi_index((z, y, x), hu.shape, mode="clip")
    skin = ((body.take(voxels) & inside) * radii).max(axis=2)
    lung = ((aerated.take(voxels) & inside) * radii).max(axis=2)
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
        return np.maximum((y * NORMALS[:, 0] + x * NORMALS[:, 1]).max(axis=1), air_reach)

    air_reach = support(aerated)
    # The rays are symmetric about the midline, so reversed they are the mirror image.
    generous = _window(reach(np.maximum(wall, wall[:, ::-1])), SLAB_VOXELS).max(axis=2)
    hull = polygons(generous + MARGIN_MM / VOXEL_MM, hu.shape) & erode(body, 2, IN_PLANE)
    return RibCage(ribs, polygons(reach(wall), hu.shape), hull, hull & ~settled)
