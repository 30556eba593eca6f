"""How the patient lies, and roughly where the lungs are, from the whole scan at 7.5 mm."""

from dataclasses import dataclass, replace

import numpy as np

from pathlung.compute.networks import Layout
from pathlung.compute.shipped import network
from pathlung.imaging.components import Components
from pathlung.imaging.filters import shrink
from pathlung.imaging.grid import VOXEL_MM
from pathlung.imaging.morphology import Box, bounding_box, dilate
from pathlung.imaging.sampling import rolled, rolled_shape
from pathlung.notices import Notice
from pathlung.volume import AIR_HU

WINDOWS = ((0, -1024.0, 200.0), (0, -160.0, 240.0), (0, 150.0, 800.0))
LAYOUT = Layout((2, 2, 2), WINDOWS, ("lung", "back_y", "back_x", "upright"))
CELL_VOXELS = 3
MARGIN_MM = 30
# A narrower box may have missed a lung, so the whole slice is searched.
NARROWEST_BOX_MM = 270
# Only a clear contradiction overrules the header.
SURE = 0.6
SHORTEST_CHEST_MM = 90
# The network of the fields has seen patients rolled by this much.
FREE_ROLL, PRONE_ROLL = np.radians(14), np.radians(135)


@dataclass(frozen=True)
class Posture:
    """`flips` turn the patient face up and head first, and are never a mirror image. After them
    the back points `roll` radians from y towards x, and the lungs lie within `box`. `chest_like`
    says that the network could tell where the back is."""

    box: Box
    chest_like: bool
    flips: tuple[int, ...] = ()
    roll: float = 0.0
    notices: tuple[Notice, ...] = ()

    def turned(self, axes: tuple[int, int], shape: tuple[int, ...], flag: str) -> "Posture":
        box = tuple(
            slice(n - part.stop, n - part.start) if axis in axes else part
            for axis, (part, n) in enumerate(zip(self.box, shape, strict=True))
        )
        message = f"the header has the chest {flag.replace('_', ' ')}, so the patient was turned"
        notice = Notice(f"{message}; --orientation overrides this", flag)
        flips = tuple(sorted({*self.flips} ^ {*axes}))
        return replace(self, box=box, flips=flips, notices=(*self.notices, notice))


@dataclass(frozen=True)
class _Sight:
    """`back` points to the spine as y + ix, and `upright` runs from -1 to 1.
    Each is the mean over the cells of lung, and shrinks as they disagree."""

    score: np.ndarray
    back: complex
    upright: float

    @classmethod
    def of(cls, cells: np.ndarray) -> "_Sight":
        found = network("posture").scores([cells], [AIR_HU])
        lung = found["lung"] > 0
        y, x, upright = (
            float(np.tanh(found[name][lung] / 2).mean()) if lung.any() else 0.0
            for name in LAYOUT.outputs[1:]
        )
        return cls(found["lung"], complex(y, x), upright)


def _maybe_lung(score: np.ndarray) -> np.ndarray:
    """Level with the large pieces only: a long scan has bowel gas that looks faintly like lung."""
    pieces = Components(score > 0)
    large = pieces.paint(pieces.sizes > 0.1 * pieces.sizes.max())
    levels = large.max(axis=(1, 2), keepdims=True)
    return (score > -1.5) & (dilate(levels, 2) if levels.any() else True)


def find_posture(hu: np.ndarray, *, trust_header: bool) -> Posture:
    """A patient is turned or rolled only if a second look, from there, finds them lying right."""
    cells, cell_mm = shrink(hu, CELL_VOXELS), CELL_VOXELS * VOXEL_MM
    first = _Sight.of(cells)
    near = bounding_box(_maybe_lung(first.score), round(MARGIN_MM / cell_mm))
    if max(part.stop - part.start for part in near[1:]) * cell_mm < NARROWEST_BOX_MM:
        near = (near[0], *(slice(0, n) for n in cells.shape[1:]))
    box = (
        slice(CELL_VOXELS * c.start, min(CELL_VOXELS * c.stop, n))
        for c, n in zip(near, hu.shape, strict=True)
    )
    posture = Posture(tuple(box), abs(first.back) > SURE)
    roll = float(np.angle(first.back)) if posture.chest_like else 0.0
    if abs(roll) > FREE_ROLL:
        second = _Sight.of(rolled(cells, roll, rolled_shape(cells.shape, roll), AIR_HU))
        left_over = abs(np.angle(second.back))
        confirmed = abs(second.back) > SURE and left_over < max(1.5 * FREE_ROLL, abs(roll) / 3)
        roll = float(np.angle(first.back * second.back)) if confirmed else 0.0
    tall = np.count_nonzero((first.score > 0).any(axis=(1, 2))) * cell_mm >= SHORTEST_CHEST_MM
    if not trust_header:
        if (
            tall
            and first.upright < 0
            and _Sight.of(cells[::-1, :, ::-1]).upright - first.upright > 2 * SURE
        ):
            posture, roll = posture.turned((0, 2), hu.shape, "upside_down"), -roll
        if abs(roll) > PRONE_ROLL:
            posture, roll = (
                posture.turned((1, 2), hu.shape, "back_to_front"),
                roll - np.copysign(np.pi, roll),
            )
    if not FREE_ROLL < abs(roll) <= PRONE_ROLL:
        return posture
    notice = Notice(f"the patient is rolled by {abs(np.degrees(roll)):.0f} degrees")
    return replace(posture, roll=roll, notices=(*posture.notices, notice))
