"""Read a mask, in any format and orientation, onto its scan."""

from dataclasses import dataclass
from pathlib import Path

import numpy as np

from pathlung.errors import PathlungError
from pathlung.io.formats import is_volume_file, read_raster, reading
from pathlung.io.scan import Scan


@dataclass(frozen=True)
class MaskFile:
    """`structures` names what to take from an RTSTRUCT or a SEG, joined by "+"."""

    path: Path
    structures: str | None = None

    def read(self, scan: Scan, *, lesion: bool = False) -> np.ndarray:
        """uint8 labels in the orientation of `scan.volume`."""
        raster = read_raster(self.path) if is_volume_file(self.path) else None
        with reading(self.path):
            if raster:
                return scan.from_source(scan.grid.align(_as_labels(raster.voxels), raster.grid))
            from pathlung.io.dicom.structures import read_mask_folder, read_structures

            if self.path.is_dir():
                return scan.from_source(read_mask_folder(self.path, scan.grid, scan.source))
            return scan.from_source(
                read_structures(self.path, scan.grid, self.structures, lesion=lesion)
            )


def _as_labels(voxels: np.ndarray) -> np.ndarray:
    if voxels.dtype == np.uint8:
        return voxels
    # Scaled storage leaves whole numbers slightly off.
    whole = np.rint(voxels) if voxels.dtype.kind == "f" else voxels
    if not voxels.min() > -0.01 or (whole is not voxels and np.abs(whole - voxels).max() > 0.01):
        raise PathlungError("it is no mask: its values are not all whole numbers from 0 up")
    return np.where(whole > 255, 254, whole).astype(np.uint8)
