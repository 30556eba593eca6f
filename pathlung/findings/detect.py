"""A network says what is diseased, the prior what is fluid, and density parts the rest."""

import numpy as np

from pathlung.compute.networks import Layout, sigmoid
from pathlung.compute.shipped import network
from pathlung.imaging.components import Components, fill_holes
from pathlung.imaging.filters import blur, resample
from pathlung.imaging.grid import edges_round
from pathlung.imaging.morphology import IN_PLANE, dilate, erode
from pathlung.imaging.painting import paint_inside
from pathlung.labels import CAVITY, FLUID, GROUND_GLASS, SOLID
from pathlung.stages.chest import Chest
from pathlung.volume import AIR_HU, Volume

VOXEL_MM = (2.4, 1.6, 1.6)
LAYOUT = Layout(
    (2, 2, 2),
    ((0, -1024.0, 200.0), (2, -100.0, 350.0), (0, -160.0, 240.0), (1, 0.0, 1.0)),
    ("lesion",),
)
LESION_PROBABILITY = 0.35
FLUID_PROBABILITY = 0.4
# Beyond these, the darkest quarter of a lung is emphysema or itself diseased.
HEALTHY_HU = (-930, -700)
SOLID_HU = -300
CAVITY_HU = -800
SMALLEST_LESION_ML, SMALLEST_FLUID_ML, SMALLEST_CAVITY_ML = 0.1, 3, 0.25
# A cavity's wall is solid for at least this share of the way round.
WALL_SHARE = 0.6
_VOXEL_ML = float(np.prod(VOXEL_MM)) / 1000


def lung_level(hu: np.ndarray, lung: np.ndarray) -> float:
    """The HU of this patient's healthy lung, in this breath. Faint disease shows only against
    it."""
    values = hu[::2, ::2, ::2][lung[::2, ::2, ::2]]
    return float(np.clip(np.percentile(values, 25) if len(values) else AIR_HU, *HEALTHY_HU))


def _without_specks(mask: np.ndarray, smallest_ml: float) -> np.ndarray:
    pieces = Components(mask)
    return pieces.paint(pieces.sizes * _VOXEL_ML >= smallest_ml)


def _cavities(hu: np.ndarray, lesion: np.ndarray, solid: np.ndarray) -> np.ndarray:
    """Air wider than a small bronchus, which lesion encloses and whose wall is mostly solid."""
    cores = erode((hu < CAVITY_HU) & fill_holes(lesion), 1, IN_PLANE)
    if not cores.any():
        return cores
    air = dilate(cores, 2, IN_PLANE) & ~solid
    pockets, rim = Components(air), air & ~erode(air, 1, IN_PLANE)
    walled = pockets.overlap(rim & dilate(solid, 1, IN_PLANE)) > WALL_SHARE * pockets.overlap(rim)
    return pockets.paint(walled & (pockets.sizes * _VOXEL_ML >= SMALLEST_CAVITY_ML))


def find_findings(volume: Volume, labels: np.ndarray, chest: Chest) -> np.ndarray:
    """FINDINGS on the scan's own voxels, inside `labels`."""
    edges = edges_round(volume, labels, VOXEL_MM, 8)
    hu, inside = (resample(image, volume.edges_mm, edges) for image in (volume.hu, labels))
    lung = inside > 0.1
    level = lung_level(hu, inside > 0.5)
    scores = network("findings").scores(
        [hu, inside > 0.5, hu - level], [AIR_HU, 0, AIR_HU - level]
    )["lesion"]
    lesion = _without_specks((sigmoid(scores) > LESION_PROBABILITY) & lung, SMALLEST_LESION_ML)
    wet = resample(chest.prior.fluid, chest.edges_mm, edges) > FLUID_PROBABILITY
    fluid = _without_specks(wet & lung & (hu > -500), SMALLEST_FLUID_ML)
    # Smoothed, so that a vessel in ground glass is not solid.
    dense = lesion & (blur(np.minimum(hu, 0), (0.4, 0.8, 0.8)) > SOLID_HU)
    # The rim of something solid is a mix of it and air, and not ground glass.
    solid = dense | (dilate(dense) & lesion & (hu > CAVITY_HU))
    found = lesion * np.uint8(GROUND_GLASS)
    found[solid], found[fluid] = SOLID, FLUID
    found[_cavities(hu, lesion & ~fluid, dense)] = CAVITY
    return paint_inside(found, edges, labels, volume.edges_mm)
