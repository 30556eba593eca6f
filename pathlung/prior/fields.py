"""Where the right and the left lung field lie."""

import numpy as np

from pathlung.compute.networks import Layout, sigmoid
from pathlung.compute.shipped import network
from pathlung.imaging.components import Components
from pathlung.imaging.morphology import Box, dilate
from pathlung.imaging.sampling import rolled, rolled_shape
from pathlung.prior.posture import WINDOWS, Posture
from pathlung.stages.chest import Prior
from pathlung.volume import AIR_HU

LAYOUT = Layout((2, 2, 2), WINDOWS, ("lung", "left", "fluid", "airway"))
SURELY_NOT = -12.0


def _scores(hu: np.ndarray, roll: float) -> dict[str, np.ndarray]:
    if not roll:
        return network("fields").scores([hu], [AIR_HU])
    found = _scores(rolled(hu, roll, rolled_shape(hu.shape, roll), AIR_HU), 0)
    return {name: rolled(image, -roll, hu.shape, SURELY_NOT) for name, image in found.items()}


def _spills(lung: np.ndarray, box: Box, shape: tuple[int, ...]) -> bool:
    """Whether lung reaches a face of the box beyond which the scan goes on."""
    return any(
        cut and np.count_nonzero(lung.take(end, axis) > 0) > 4
        for axis, (part, n) in enumerate(zip(box, shape, strict=True))
        for end, cut in ((0, part.start > 0), (-1, part.stop < n))
    )


def _strays(hu: np.ndarray, lung: np.ndarray) -> np.ndarray:
    """Pieces of the field that are not level with the largest, or are small and airless."""
    pieces = Components(lung)
    (lowest, highest), largest = pieces.levels(), pieces.sizes.argmax()
    level = (lowest <= highest[largest]) & (highest >= lowest[largest] - 8)
    airy = pieces.overlap((hu > -970) & (hu < -400)) > 0.2 * pieces.sizes
    return dilate(
        pieces.paint(~level | (~airy & (pieces.sizes < 0.1 * pieces.sizes.max()))), 3
    ) & ~pieces.only(int(largest))


def find_fields(hu: np.ndarray, posture: Posture) -> tuple[Prior, Box]:
    """The prior, and the box of `hu` that it is for."""
    box = posture.box
    found = _scores(hu[box], posture.roll)
    while _spills(found["lung"], box, hu.shape):
        box = tuple(
            slice(max(b.start - 40, 0), min(b.stop + 40, n))
            for b, n in zip(box, hu.shape, strict=True)
        )
        found = _scores(hu[box], posture.roll)
    score = found["lung"]
    score[_strays(hu[box], score > 0)] = SURELY_NOT
    airways = (found["airway"] > 0) & (score < 0)
    return Prior(score, sigmoid(score), found["left"] > 0, sigmoid(found["fluid"]), airways), box
