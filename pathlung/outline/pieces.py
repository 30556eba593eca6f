"""A lung is one piece, unless the anatomy or the scan's edge says otherwise."""

import numpy as np

from pathlung.imaging.components import Components
from pathlung.labels import SIDES
from pathlung.volume import Volume

SEPARATE_ML = 25
# The rest of a piece at the first or last slice may lie outside the scan.
CUT_PIECE_ML = 1
SPARSE_MM = 6


def drop_strays(volume: Volume, labels: np.ndarray, keep: np.ndarray | None = None) -> None:
    """In place. Pieces that hold one of the voxels in `keep` (n, 3) stay."""
    spacing = volume.spacing_mm
    for side in SIDES.values():
        pieces = Components(labels, value=side)
        sizes_ml = pieces.sizes * np.prod(spacing) / 1000
        lowest, highest = pieces.levels()
        cut = (lowest == 0) | (highest == len(labels) - 1) | (max(spacing) > SPARSE_MM)
        kept = sizes_ml >= np.where(cut, CUT_PIECE_ML, SEPARATE_ML)
        voxels, members = pieces.voxels(~kept)
        if keep is not None:
            wanted = members[np.isin(voxels, np.ravel_multi_index(tuple(keep.T), labels.shape))]
            voxels = voxels[~np.isin(members, wanted)]
        labels.ravel()[voxels] = 0
