"""The patient's body, without the table and the air around it."""

import numpy as np

from pathlung.stages.grid import VOXEL_MM
from pathlung.stages.morphology import (
    IN_PLANE,
    components,
    connected_to,
    convex_slices,
    dilate,
    erode,
    fill_holes,
)

TISSUE_HU = -400
PARENCHYMA_HU = -960
# Vessels make lung vary by more than this; foam and bedding of the same density vary less.
VESSEL_SPREAD_HU = 45
SMALLEST_CUT_LUNG_MM2 = 600


def find_body(hu: np.ndarray) -> np.ndarray:
    """The body on the working grid, with its lungs, also where the field of view cuts them."""
    tissue = dilate(erode(hu > TISSUE_HU, 1, IN_PLANE), 1, IN_PLANE)
    labels, sizes = components(tissue)
    # A tight crop can part the chest wall from the mediastinum, so large pieces all count.
    body = fill_holes((sizes > 0.2 * sizes.max()).take(labels))
    opened = _opened_lung(hu, body)
    return fill_holes(body | opened) if opened.any() else body


def _opened_lung(hu: np.ndarray, body: np.ndarray) -> np.ndarray:
    """Lung that a cut joins to the outside: it has lung's texture and lies in the body's hull."""
    lung_like = (hu > PARENCHYMA_HU) & ~body
    hollow = convex_slices(body) & ~body
    cores = erode(lung_like, 2, IN_PLANE)
    found = np.zeros(hu.shape, bool)
    if np.count_nonzero(cores & hollow, axis=IN_PLANE).max() * VOXEL_MM**2 < SMALLEST_CUT_LUNG_MM2:
        return found
    labels, sizes = components(cores)
    inside = np.bincount(labels[hollow], minlength=len(sizes))
    for label in np.flatnonzero((inside > 0.4 * sizes) & (sizes > 100)):
        core = labels == label
        values = hu[core]
        if values.std() > VESSEL_SPREAD_HU and np.median(values) < TISSUE_HU:
            found |= dilate(core, 4, IN_PLANE) & lung_like
    return connected_to(found | hollow, found, planar=True)
