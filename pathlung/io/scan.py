"""A CT in our orientation, with the way back to its source."""

from dataclasses import dataclass, replace
from typing import TYPE_CHECKING, Any

import numpy as np

from pathlung.errors import PathlungError
from pathlung.io.grid import Axes, Grid, parse_orientation, reorder, restore
from pathlung.io.hounsfield import as_hounsfield, to_int16
from pathlung.io.raster import Raster
from pathlung.notice import Notice
from pathlung.volume import Volume

if TYPE_CHECKING:
    from pathlung.stages.chest import Chest

SMALLEST_FIELD_MM = 30
_ADVICE = "right and left follow the header and may be swapped; --orientation overrides it"
_CONTRADICTIONS = (
    Notice(f"the header has the chest upside down; {_ADVICE}", "upside_down"),
    Notice(f"the header has the chest back to front; {_ADVICE}", "back_to_front"),
)


@dataclass(frozen=True)
class Scan:
    volume: Volume
    grid: Grid
    axes: Axes
    notices: tuple[Notice, ...]
    source: Any
    oriented_by_user: bool

    @classmethod
    def of(cls, raster: Raster, orientation: str | None = None) -> "Scan":
        """`orientation` overrides the header's."""
        hu, notices = as_hounsfield(raster.voxels)
        grid = raster.grid
        if np.median(grid.spacing_mm * grid.shape) < SMALLEST_FIELD_MM:
            raise PathlungError(f"it is too small for a chest ({grid}); check the voxel size")
        return cls.unchecked(
            replace(raster, voxels=hu, notices=raster.notices + notices), orientation
        )

    @classmethod
    def unchecked(cls, raster: Raster, orientation: str | None = None) -> "Scan":
        """For an image that only lends its grid and a background to masks."""
        grid, axes, notices = raster.grid, raster.grid.axes, raster.notices
        if orientation is not None:
            axes = parse_orientation(orientation)
            notices = tuple(n for n in notices if n.flag != "orientation_unknown")
        volume = Volume(reorder(to_int16(raster.voxels), axes), grid.edges_mm(axes))
        return cls(volume, grid, axes, notices, raster.source, orientation is not None)

    def surveyed(self) -> tuple["Scan", "Chest"]:
        """The chest, and this scan turned the way that its anatomy really lies."""
        from pathlung.pipeline import survey_upright

        volume, chest, flips = survey_upright(self.volume, trust_header=self.oriented_by_user)
        axes = tuple((axis, back != (2 - axis in flips)) for axis, back in self.axes)
        notices = self.notices + tuple(_CONTRADICTIONS[axis] for axis in flips)
        return replace(self, volume=volume, axes=axes, notices=notices), chest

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
