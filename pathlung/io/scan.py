"""A CT in our orientation, with the way back to its source."""

from dataclasses import dataclass, replace
from typing import Any

import numpy as np

from pathlung.errors import PathlungError
from pathlung.io.grid import Axes, Grid, parse_orientation, reorder, restore
from pathlung.io.hounsfield import as_hounsfield, find_padding, to_int16
from pathlung.io.raster import Raster
from pathlung.notices import Notice
from pathlung.volume import AIR_HU, PADDING_HU, Volume

SMALLEST_FIELD_MM = 30
SCANNER_MATRICES = ((512, 512), (768, 768), (1024, 1024))


def _spacing_notices(raster: Raster) -> tuple[Notice, ...]:
    """A scanner's own matrix at exactly 1 mm is an array that was saved without its geometry."""
    grid = raster.grid
    unit = np.allclose(grid.spacing_mm, 1, atol=1e-6, rtol=0)
    matrix = grid.shape[:2] in SCANNER_MATRICES or grid.shape[1:] in SCANNER_MATRICES
    unplaced = np.abs(grid.affine[:3, 3]).max() <= 1 and grid.shape[:2] == (256, 256)
    if (
        not unit
        or not (matrix or unplaced)
        or any(n.flag == "spacing_doubtful" for n in raster.notices)
    ):
        return ()
    message = "its voxels are exactly 1 x 1 x 1 mm, as when the true size was lost"
    return (Notice(f"{message}; volumes may be wrong", "spacing_doubtful"),)


@dataclass(frozen=True)
class Scan:
    volume: Volume
    grid: Grid
    axes: Axes
    notices: tuple[Notice, ...]
    source: Any
    oriented_by_user: bool
    acquisition: dict[str, Any]

    @classmethod
    def of(cls, raster: Raster, orientation: str | None = None) -> "Scan":
        """`orientation` overrides the header's."""
        hu, notices = as_hounsfield(raster.voxels)
        grid = raster.grid
        if np.median(grid.spacing_mm * grid.shape) < SMALLEST_FIELD_MM:
            raise PathlungError(f"it is too small for a chest ({grid}); check the voxel size")
        notices = raster.notices + notices + _spacing_notices(raster)
        scan = cls.unchecked(replace(raster, voxels=hu, notices=notices), orientation)
        hu = scan.volume.hu
        if (padding := find_padding(hu)) is not None and hu[0][padding][0] > AIR_HU + 24:
            hu = np.where(padding, np.int16(PADDING_HU), hu)
        return replace(scan, volume=Volume(hu, scan.volume.edges_mm, padding))

    @classmethod
    def unchecked(cls, raster: Raster, orientation: str | None = None) -> "Scan":
        """For an image that only lends its grid and a background to masks."""
        grid, axes, notices = raster.grid, raster.grid.axes, raster.notices
        if orientation is not None:
            axes = parse_orientation(orientation)
            notices = tuple(n for n in notices if n.flag != "orientation_unknown")
        volume = Volume(reorder(to_int16(raster.voxels), axes), grid.edges_mm(axes))
        return cls(
            volume, grid, axes, notices, raster.source, orientation is not None, raster.acquisition
        )

    def flipped(self, flips: tuple[int, ...]) -> "Scan":
        """With these axes of the volume reversed."""
        axes = tuple((axis, back != (2 - axis in flips)) for axis, back in self.axes)
        return replace(self, volume=self.volume.flipped(flips), axes=axes) if flips else self

    def from_source(self, array: np.ndarray) -> np.ndarray:
        """An array (k, j, i) on the source's grid, in the volume's orientation."""
        return np.ascontiguousarray(reorder(array, self.axes))

    def to_source(self, array: np.ndarray) -> np.ndarray:
        return restore(array, self.axes)

    def points_from_source(self, indices: np.ndarray) -> np.ndarray:
        """Voxel indices (n, 3: i, j, k) as the volume's (z, y, x)."""
        points = np.empty_like(indices)
        for i, (axis, backwards) in enumerate(self.axes):
            points[:, 2 - axis] = self._along(i, indices[:, i], backwards)
        return points

    def points_to_source(self, points: np.ndarray) -> np.ndarray:
        columns = [self._along(i, points[:, 2 - a], back) for i, (a, back) in enumerate(self.axes)]
        return np.stack(columns, axis=1)

    def _along(self, file_axis: int, index: np.ndarray, backwards: bool) -> np.ndarray:
        return self.grid.shape[file_axis] - 1 - index if backwards else index
