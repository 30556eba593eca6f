"""Voxels as a file holds them, before anything is assumed about their meaning."""

from dataclasses import dataclass, field
from typing import Any

import numpy as np

from pathlung.io.grid import Grid
from pathlung.notices import Notice

# Deflate cannot shrink anything further, so a smaller file cannot hold what its header says.
BEST_COMPRESSION = 1040


@dataclass(frozen=True)
class Raster:
    """`voxels` is indexed (k, j, i). `source` is what a writer of the same format can reuse:
    a nibabel header, or a DICOM series. A label map may have `names` for its values."""

    voxels: np.ndarray
    grid: Grid
    notices: tuple[Notice, ...] = ()
    source: Any = None
    names: dict[int, str] = field(default_factory=dict)
    # How the scanner was set, where the file says.
    acquisition: dict[str, Any] = field(default_factory=dict)
