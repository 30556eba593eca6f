"""The patient's body, without the table and the air around it."""

import numpy as np

from pathlung.imaging.components import Components, connected_to, fill_holes
from pathlung.imaging.grid import VOXEL_MM
from pathlung.imaging.morphology import IN_PLANE, convex_slices, dilate, erode
from pathlung.volume import slice_areas

TISSUE_HU = -400
PARENCHYMA_HU = -960
# Vessels make lung vary by more than this; foam and bedding of the same density vary less.
VESSEL_SPREAD_HU = 45
SMALLEST_CUT_LUNG_MM2 = 600


def find_body(hu: np.ndarray) -> np.ndarray:
    """The body on the working grid, with its lungs, also where the field of view cuts them."""
    tissue = dilate(erode(hu > TISSUE_HU, 1, IN_PLANE), 1, IN_PLANE)
    pieces = Components(tissue)
    # A tight crop can part the chest wall from the mediastinum, so large pieces all count.
    body = fill_holes(pieces.paint(pieces.sizes > 0.2 * pieces.sizes.max()))
    opened = _opened_lung(hu, body)
    return fill_holes(body | opened) if opened.any() else body


def _opened_lung(hu: np.ndarray, body: np.ndarray) -> np.ndarray:
    """Lung that a cut joins to the outside: it has lung's texture and lies in the body's hull."""
    lung_like = (hu > PARENCHYMA_HU) & ~body
    hollow = convex_slices(body) & ~body
    cores = erode(lung_like, 2, IN_PLANE)
    found = np.zeros(hu.shape, bool)
    if slice_areas(cores & hollow).max() * VOXEL_MM**2 < SMALLEST_CUT_LUNG_MM2:
        return found
    pieces = Components(cores)
    for label in np.flatnonzero(
        (pieces.overlap(hollow) > 0.4 * pieces.sizes) & (pieces.sizes > 100)
    ):
        core = pieces.only(int(label))
        values = hu[core]
        if values.std() > VESSEL_SPREAD_HU and np.median(values) < TISSUE_HU:
            found |= dilate(core, 4, IN_PLANE) & lung_like
    return connected_to(found | hollow, found, planar=True) if found.any() else found
