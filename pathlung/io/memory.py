"""Images that are already in memory: SimpleITK, nibabel, or an array with its geometry."""

import sys
from collections.abc import Sequence
from typing import Any

import numpy as np

from pathlung.errors import PathlungError
from pathlung.io.grid import RAS_TO_LPS, Grid, three_dimensional
from pathlung.io.raster import Raster


def is_sitk(image: Any) -> bool:
    """Without importing SimpleITK: whoever holds such an image has done that."""
    return "SimpleITK" in sys.modules and isinstance(image, sys.modules["SimpleITK"].Image)


def is_nibabel(image: Any) -> bool:
    return "nibabel" in sys.modules and isinstance(
        image, sys.modules["nibabel"].spatialimages.SpatialImage
    )


def from_memory(image: Any, spacing: Sequence[float] | None, affine: np.ndarray | None) -> Raster:
    if isinstance(image, np.ndarray):
        return _from_array(image, spacing, affine)
    if is_sitk(image):
        from pathlung.io.itk import from_image

        return from_image(image)
    if is_nibabel(image):
        from pathlung.io.nifti import from_image as from_nibabel

        return from_nibabel(image)
    raise PathlungError(
        f"cannot segment a {type(image).__name__}; give a path, a SimpleITK or nibabel image, "
        "or a numpy array"
    )


def _from_array(
    array: np.ndarray, spacing: Sequence[float] | None, affine: np.ndarray | None
) -> Raster:
    if array.ndim < 3:
        raise PathlungError(f"the array has {array.ndim} axes; 3 are needed, also for one slice")
    array = array.reshape(three_dimensional(array.shape))
    if spacing is None and affine is not None and np.shape(affine) == (4, 4):
        return Raster(array.T, Grid(three_dimensional(array.shape), RAS_TO_LPS @ affine))
    if affine is None and spacing is not None and np.shape(spacing) == (3,) and min(spacing) > 0:
        matrix = np.diag([*np.array(spacing, float)[::-1], 1.0])
        return Raster(array, Grid(three_dimensional(array.shape[::-1]), matrix))
    raise PathlungError(
        "an array needs its geometry: either spacing=(z, y, x) in mm for one indexed (slice, row, "
        "column), or a 4x4 nibabel-style affine for one indexed (i, j, k)"
    )
