"""Made-up CT from a lobe mask. It shares no code with the fissures that training draws: these lie
on the mask's own borders, in synthetic lung."""

import numpy as np
from scipy import ndimage

from pathlung.volume import Volume, even_edges

MISSING_SHARE = 1 / 3


def smooth_field(shape, sigma, random):
    coarse = ndimage.gaussian_filter(
        random.standard_normal([n // 3 + 2 for n in shape], np.float32), sigma / 3
    )
    fine = ndimage.uniform_filter(coarse.repeat(3, 0).repeat(3, 1).repeat(3, 2), 3)[
        *map(slice, shape)
    ]
    return fine / fine.std()


def made_up_ct(lobes, spacing_mm, seed):
    """On voxels of the mask's own size. A fissure is 80 HU above the lung, with noise of 25 HU."""
    random = np.random.default_rng(seed)
    border = np.zeros(lobes.shape, bool)
    for axis in range(3):
        ahead = np.roll(lobes, -1, axis)
        border |= (lobes != ahead) & (lobes > 0) & (ahead > 0) & ((lobes < 3) == (ahead < 3))
    gaps = smooth_field(lobes.shape, 9, random)
    shown = border & (gaps > np.quantile(gaps[border], MISSING_SHARE))
    first, second = (smooth_field(lobes.shape, 4, random) for _ in range(2))
    vessels = (np.hypot(first, second) < 0.16) & ~ndimage.binary_dilation(border)
    hu = np.where(lobes > 0, -860 + 15 * first + 500 * vessels + 120 * shown, 40).astype(np.float32)
    hu = ndimage.gaussian_filter(hu, 0.5) + 25 * random.standard_normal(hu.shape, np.float32)
    return Volume(np.rint(hu), even_edges(hu.shape, spacing_mm))
