"""The trachea and main bronchi."""

import numpy as np

from pathlung.anatomy.spine import Spine
from pathlung.imaging.components import Components
from pathlung.imaging.filters import blur
from pathlung.imaging.grid import VOXEL_ML, VOXEL_MM
from pathlung.imaging.morphology import bounding_box, dilate
from pathlung.stages.connectedness import AERATED_HU, compete, darkness

LUMEN_HU = -750
BRONCHUS_HU = -820
BRONCHI_ML = 20
TRACHEA_AREA_MM2 = (30, 900)
TRACHEA_OFFSET_MM = 35
SHORTEST_TUBE_MM = 25
# Air this far from the trachea's midline is lung.
LUNG_OFFSET_MM = 55
# So is air with this much more air round it.
OPEN_AIR_SHARE = 0.7


def find_trachea(hu: np.ndarray, body: np.ndarray, spine: Spine) -> np.ndarray:
    """The large stacks of small, dark cross-sections in front of the spine. May be empty."""
    sections = Components((hu < LUMEN_HU) & body, planar=True)
    areas = sections.sizes * VOXEL_MM**2
    tubular = (areas >= TRACHEA_AREA_MM2[0]) & (areas <= TRACHEA_AREA_MM2[1])
    tubular &= sections.overlap(hu < -900) > 0
    voxels, members = sections.voxels(tubular)
    back, left = spine.offsets(*np.unravel_index(voxels, hu.shape))
    misplaced = (np.abs(left) > TRACHEA_OFFSET_MM / VOXEL_MM) | (back > 0) | (back < -90 / VOXEL_MM)
    tubular[members[misplaced]] = False
    tubes = Components(sections.paint(tubular))
    # A tumour can break the trachea in two, and air in the oesophagus is no lung either.
    lowest, highest = tubes.levels()
    long = (highest - lowest + 1) * VOXEL_MM >= SHORTEST_TUBE_MM
    return tubes.paint(long | (tubes.sizes > 0.25 * tubes.sizes.max()))


def find_airways(hu: np.ndarray, body: np.ndarray, spine: Spine) -> np.ndarray:
    """The trachea competes with the lungs for air; it loses where bronchi narrow. With walls."""
    trachea = find_trachea(hu, body, spine)
    if not trachea.any():
        return trachea
    middle = np.median(np.flatnonzero(trachea) % hu.shape[2])
    lateral = np.abs(np.arange(hu.shape[2]) - middle) > LUNG_OFFSET_MM / VOXEL_MM
    box = bounding_box(trachea, round(75 / VOXEL_MM))
    air = (hu[box] <= AERATED_HU) & body[box]
    open_air = (blur(air, 10 / VOXEL_MM) > OPEN_AIR_SHARE) & ~dilate(trachea[box], 3)
    seeds = np.where(trachea[box], np.uint8(1), np.uint8(2) * (air & (open_air | lateral[box[2]])))
    # Air that leaves the box is lung too: the main bronchi end well inside it.
    for axis in (0, 1):
        for end, cut in ((0, box[axis].start > 0), (-1, box[axis].stop < hu.shape[axis])):
            if cut:
                seeds.swapaxes(0, axis)[end] = 2 * air.swapaxes(0, axis)[end]
    strength, winner = compete(darkness(hu[box]) * air, seeds)
    lumen = (winner == 1) & (strength >= darkness(np.array(BRONCHUS_HU)))
    # Thick slices blur the walls away. A leak then shows as more air than bronchi can hold.
    most = np.count_nonzero(trachea) + round(BRONCHI_ML / VOXEL_ML)
    if np.count_nonzero(lumen) > most:
        lumen = trachea[box] | (lumen & (strength > np.sort(strength[lumen])[-most]))
    airways = np.zeros(hu.shape, bool)
    airways[box] = dilate(lumen, 1) | (dilate(lumen, 2) & (winner == 1))
    return airways
