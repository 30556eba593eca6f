"""How the patient lies, and roughly where the lungs are, from the whole scan at 7.5 mm."""

from dataclasses import dataclass, replace

import numpy as np

from pathlung.compute.networks import Layout, sigmoid
from pathlung.compute.shipped import network
from pathlung.imaging.filters import shrink
from pathlung.imaging.grid import VOXEL_MM
from pathlung.imaging.morphology import Box, bounding_box
from pathlung.notices import Notice
from pathlung.volume import AIR_HU

WINDOWS = ((0, -1024.0, 200.0), (0, -160.0, 240.0), (0, 150.0, 800.0))
LAYOUT = Layout((2, 2, 2), WINDOWS, ("lung", "back_y", "back_x", "upright", "unmirrored"))
CELL_VOXELS = 3
MARGIN_MM = 30
# Only a clear contradiction overrules the header.
SURE = 0.85
SHORTEST_CHEST_MM = 90
# The network of the fields has seen patients rolled by this much.
FREE_ROLL, PRONE_ROLL = np.radians(14), np.radians(135)


@dataclass(frozen=True)
class Posture:
    """`flips` turn the patient face up and head first, and are never a mirror image. After them
    the back points `roll` radians from y towards x, and the lungs lie within `box`."""

    box: Box
    flips: tuple[int, ...] = ()
    roll: float = 0.0
    notices: tuple[Notice, ...] = ()

    def turned(
        self, axes: tuple[int, int], shape: tuple[int, ...], roll: float, flag: str
    ) -> "Posture":
        box = tuple(
            slice(n - part.stop, n - part.start) if axis in axes else part
            for axis, (part, n) in enumerate(zip(self.box, shape, strict=True))
        )
        message = f"the header has the chest {flag.replace('_', ' ')}, so the patient was turned"
        notice = Notice(f"{message}; --orientation overrides this", flag)
        return Posture(box, tuple(sorted({*self.flips} ^ {*axes})), roll, (*self.notices, notice))


def find_posture(hu: np.ndarray, *, trust_header: bool) -> Posture:
    """Each cell of lung has its say on the directions."""
    found = network("posture").scores([shrink(hu, CELL_VOXELS)], [AIR_HU])
    cell_mm, lung = CELL_VOXELS * VOXEL_MM, found["lung"] > 0
    cells = bounding_box(found["lung"] > -1.5, round(MARGIN_MM / cell_mm))
    box = (
        slice(CELL_VOXELS * c.start, min(CELL_VOXELS * c.stop, n))
        for c, n in zip(cells, hu.shape, strict=True)
    )
    posture = Posture(tuple(box))
    if not lung.any():
        return posture
    y, x, upright, unmirrored = (
        float(sigmoid(found[name][lung]).mean()) for name in LAYOUT.outputs[1:]
    )
    back = complex(2 * y - 1, 2 * x - 1)
    posture = replace(posture, roll=float(np.angle(back)) if abs(back) > 0.5 else 0.0)
    if not trust_header:
        tall = np.count_nonzero(lung.any(axis=(1, 2))) * cell_mm >= SHORTEST_CHEST_MM
        if tall and upright < 1 - SURE:
            posture = posture.turned((0, 2), hu.shape, -posture.roll, "upside_down")
        if abs(posture.roll) > PRONE_ROLL:
            roll = posture.roll - np.copysign(np.pi, posture.roll)
            posture = posture.turned((1, 2), hu.shape, roll, "back_to_front")
        if tall and unmirrored < 1 - SURE:
            message = "the heart seems to lie on the right; right and left follow the header, which --orientation overrides"
            posture = replace(posture, notices=(*posture.notices, Notice(message, "mirrored")))
    if not FREE_ROLL < abs(posture.roll) <= PRONE_ROLL:
        return replace(posture, roll=0.0)
    notice = Notice(f"the patient is rolled by {abs(np.degrees(posture.roll)):.0f} degrees")
    return replace(posture, notices=(*posture.notices, notice))
