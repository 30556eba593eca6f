"""The simulated test diseases. They share no code and no fill with the training simulator:
they are cut at the scan's own resolution and filled with the inside of a real tumour."""

import numpy as np
from scipy import ndimage

DISEASES = ("mass", "upper third", "dependent third", "whole lung")
MASS_RADIUS_MM = 45


def tumour_block(hu, lesion, spacing_mm):
    """A box of voxels from the middle of a tumour."""
    box = ndimage.find_objects(lesion.astype(np.uint8))[0]
    solid = np.pad(lesion[box] & (hu[box] > -80), 1)
    depth = ndimage.distance_transform_edt(solid, sampling=spacing_mm)[1:-1, 1:-1, 1:-1]
    centre = np.unravel_index(depth.argmax(), depth.shape)
    reach = (depth.max() / np.sqrt(3) / np.array(spacing_mm)).astype(int)
    return hu[box][tuple(slice(c - r, c + r + 1) for c, r in zip(centre, reach, strict=True))]


def make_solid(hu, sides, spacing_mm, disease, block, *, side, seed):
    """The scan with the disease in it, and the lesion. `sides` is 1 for right lung, 2 for left."""
    random = np.random.default_rng(seed)
    lung = sides > 0 if disease == "dependent third" else sides == side
    z, y, x = (a * s for a, s in zip(np.indices(hu.shape, sparse=True), spacing_mm, strict=True))
    voxels = np.argwhere(lung[:, ::2, ::2]) * (1, 2, 2) * spacing_mm
    if disease == "mass":
        # Where a ray from the lung's middle, in any direction, last leaves it.
        direction = random.normal(size=3)
        offsets = voxels - voxels.mean(axis=0)
        along = offsets @ direction / np.linalg.norm(direction)
        on_ray = (offsets**2).sum(axis=1) - along**2 < 3**2
        centre = voxels[np.where(on_ray, along, -np.inf).argmax()]
        squared = (z - centre[0]) ** 2 + (y - centre[1]) ** 2 + (x - centre[2]) ** 2
        region = squared < MASS_RADIUS_MM**2
    elif disease == "upper third":
        region = z > np.quantile(voxels[:, 0], 2 / 3)
    elif disease == "dependent third":
        region = y > np.quantile(voxels[:, 1], 2 / 3)
    else:
        region = np.True_
    lesion = lung & region
    # The dark line at the pleura goes too, or it would give the outline away.
    near = ndimage.maximum_filter(lesion, (3, 7, 7)) & ((sides == 0) | lesion) & region
    padding = [(0, n - have) for n, have in zip(hu.shape, block.shape, strict=True)]
    fill = np.pad(block, padding, mode="symmetric")
    return np.where(lesion | (near & (hu < -100)), fill, hu), lesion
