"""Random fields."""

import numpy as np

from pathlung.imaging.filters import blur, resample
from pathlung.imaging.grid import VOXEL_MM

Random = np.random.Generator


def smooth_noise(shape: tuple[int, ...], scale_mm: float, random: Random) -> np.ndarray:
    """A random field of unit spread whose features are about `scale_mm` wide."""
    step = max(scale_mm / VOXEL_MM / 2, 1)
    fine = tuple(np.arange(n + 1.0) for n in shape)
    coarse = tuple(np.arange(0, n + step, step) for n in shape)
    noise = blur(random.standard_normal([len(e) - 1 for e in coarse], np.float32), 0.8)
    if step > 1:
        noise = blur(resample(noise, coarse, fine), min(step / 2, 3.0))
    return (noise - noise.mean()) / (noise.std() + 1e-6)


def ellipsoid(shape: tuple[int, ...], centre: np.ndarray, radii: np.ndarray) -> np.ndarray:
    """Each voxel's distance from `centre`, which is 1 on the surface."""
    z, y, x = (
        np.square((a - np.float32(c)) / np.float32(r))
        for a, c, r in zip(np.indices(shape, np.float32, sparse=True), centre, radii, strict=True)
    )
    return np.sqrt(z + y + x)


def any_voxel(mask: np.ndarray, random: Random) -> np.ndarray | None:
    found = np.flatnonzero(mask)
    return np.array(np.unravel_index(random.choice(found), mask.shape)) if len(found) else None
