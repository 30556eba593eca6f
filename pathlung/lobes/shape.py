"""Where the borders between the lobes usually lie in lungs of this shape."""

import numpy as np

from pathlung.compute.networks import Layout
from pathlung.compute.shipped import network
from pathlung.imaging.morphology import bounding_box
from pathlung.imaging.sampling import rolled, rolled_shape
from pathlung.labels import LEFT, RIGHT
from pathlung.lobes.surface import Surface
from pathlung.volume import Edges, centres

VOXEL_MM = 5.0
LAYOUT = Layout(
    (2, 2, 2), ((0, -1.0, 1.0), (1, 0.0, 1.0), (2, 0.0, 1.0), (3, 0.0, 1.0)), ("lower", "middle")
)
# For each border: its side, the output that parts it, and roughly where the lobe that it cuts
# off lies.
BORDERS = {
    "left_oblique": (LEFT, "lower", (-0.6, 0.8, 0)),
    "right_oblique": (RIGHT, "lower", (-0.7, 0.7, 0)),
    "right_horizontal": (RIGHT, "middle", (-1, 0, 0)),
}
FEWEST_POINTS = 12


def network_images(right: np.ndarray, left: np.ndarray) -> list[np.ndarray]:
    """From shares of lung: the side, and each voxel's place in its own lung's box."""
    places = np.full((3, *right.shape), 0.5, np.float32)
    for lung, outwards in ((right > 0.3, -1), (left > 0.3, 1)):
        voxels = np.nonzero(lung)
        for axis, part in enumerate(bounding_box(lung)):
            share = (voxels[axis] + 0.5 - part.start) / (part.stop - part.start) - 0.5
            places[axis][voxels] += share * (outwards if axis == 2 else 1)
    return [left - right, *places]


def _scores(right: np.ndarray, left: np.ndarray, roll: float) -> dict[str, np.ndarray]:
    if not roll:
        return network("lobes").scores(network_images(right, left), [0, 0.5, 0.5, 0.5])
    upright = (rolled(lung, roll, rolled_shape(lung.shape, roll), 0) for lung in (right, left))
    found = _scores(next(upright), next(upright), 0)
    return {name: rolled(image, -roll, right.shape, 0) for name, image in found.items()}


def _crossings(score: np.ndarray, within: np.ndarray) -> np.ndarray:
    """Fractional voxel indices at which the score changes sign."""
    found = []
    for axis in range(3):
        here, inside = np.moveaxis(score, axis, 0), np.moveaxis(within, axis, 0)
        at = np.nonzero((here[:-1] * here[1:] < 0) & inside[:-1] & inside[1:])
        share = here[:-1][at] / (here[:-1][at] - here[1:][at])
        found.append(np.insert(np.stack(at[1:], 1).astype(float), axis, at[0] + share, axis=1))
    return np.concatenate(found)


def expected_borders(
    right: np.ndarray, left: np.ndarray, edges: Edges, roll: float
) -> dict[str, Surface | bool]:
    """By name. Where a cut-off lung holds no such border: whether it all lies beyond it."""
    scores, start = _scores(right, left, roll), np.array([centres(e)[0] for e in edges])
    borders: dict[str, Surface | bool] = {}
    for name, (side, output, (z, y, _)) in BORDERS.items():
        lung = (left if side == LEFT else right) > 0.3
        within = lung & (scores["lower"] < 0) if output == "middle" else lung
        if len(points := _crossings(scores[output], within)) < FEWEST_POINTS:
            borders[name] = bool(within.any() and np.median(scores[output][within]) > 0)
            continue
        up = np.array([z, y * np.cos(roll), y * np.sin(roll)])
        borders[name] = Surface.through(
            start + points * VOXEL_MM, up, start + np.argwhere(lung) * VOXEL_MM
        )
    return borders
