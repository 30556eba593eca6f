"""Images that are already in memory: SimpleITK, nibabel, TorchIO, MONAI, or a bare array."""

import sys
from collections.abc import Sequence
from dataclasses import dataclass
from typing import Any

import numpy as np

from pathlung.errors import PathlungError
from pathlung.io.grid import RAS_TO_LPS, Grid, three_dimensional
from pathlung.io.raster import Raster


@dataclass(frozen=True)
class Form:
    """How an input came, and so how its results go back. `transposed` arrays are (i, j, k)."""

    kind: str
    transposed: bool = False


def _is(image: Any, module: str, *path: str) -> bool:
    """Without importing the library: whoever holds such an image has done that."""
    found: Any = sys.modules.get(module)
    for name in path:
        found = getattr(found, name, None)
    return found is not None and isinstance(image, found)


def from_memory(
    image: Any, spacing: Sequence[float] | None = None, affine: np.ndarray | None = None
) -> tuple[Raster, Form]:
    """The voxels may be a view of the caller's."""
    if isinstance(image, np.ndarray):
        return _from_array(image, spacing, affine), Form("array", affine is not None)
    if spacing is not None or affine is not None:
        raise PathlungError("spacing and affine are for arrays; a file or an image has its own")
    if _is(image, "SimpleITK", "Image"):
        from pathlung.io.itk import from_image

        return from_image(image), Form("sitk")
    if _is(image, "nibabel", "spatialimages", "SpatialImage"):
        from pathlung.io.nifti import from_image as from_nibabel

        return from_nibabel(image), Form("nibabel", True)
    if hasattr(image, "affine") and hasattr(image, "numpy"):
        return _from_tensor(image), Form("array", True)
    raise PathlungError(
        f"cannot read a {type(image).__name__}; give a path, a SimpleITK, nibabel or TorchIO "
        "image, a MONAI tensor, or a numpy array"
    )


def _from_tensor(image: Any) -> Raster:
    """TorchIO and MONAI both keep channels first, and an affine as nibabel does."""

    def on_cpu(tensor: Any) -> np.ndarray:
        tensor = tensor.detach().cpu() if hasattr(tensor, "detach") else tensor
        return np.asarray(tensor.numpy() if hasattr(tensor, "numpy") else tensor)

    voxels, affine = on_cpu(image), on_cpu(image.affine)
    if any(n != 1 for n in voxels.shape[:-3]) or affine.size != 16:
        raise PathlungError(f"its shape is {voxels.shape}; give one channel of one 3D scan")
    space = str(getattr(image, "meta", {}).get("space", "RAS"))
    affine = affine.reshape(4, 4) if space.endswith("RAS") else RAS_TO_LPS @ affine.reshape(4, 4)
    return _from_array(voxels.reshape(voxels.shape[-3:]), None, affine)


def _from_array(
    array: np.ndarray, spacing: Sequence[float] | None, affine: np.ndarray | None
) -> Raster:
    if array.ndim < 3:
        raise PathlungError(f"the array has {array.ndim} axes; 3 are needed, also for one slice")
    array = array.reshape(three_dimensional(array.shape))
    if spacing is None and affine is not None and np.shape(affine) == (4, 4):
        return Raster(array.T, Grid(three_dimensional(array.shape), RAS_TO_LPS @ affine))
    if affine is None and spacing is not None and np.shape(spacing) == (3,):
        matrix = np.diag([*np.array(spacing, float)[::-1], 1.0])
        return Raster(array, Grid(three_dimensional(array.shape[::-1]), matrix))
    raise PathlungError(
        "an array needs its geometry: either spacing=(z, y, x) in mm for one indexed (slice, row, "
        "column), or a 4x4 nibabel-style affine for one indexed (i, j, k)"
    )
